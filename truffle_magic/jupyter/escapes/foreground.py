"""Runs one command as IPython would while the calling code waits, within that code's scope."""

import os
import queue
import shutil
import sys
from contextlib import suppress

from truffle_magic.core.limits import Limits
from truffle_magic.jupyter.escapes.outlet import Outlet
from truffle_magic.jupyter.escapes.waits import announcing_waits
from truffle_magic.process.backends.local import with_prelude
from truffle_magic.process.command import Command
from truffle_magic.process.spec import CommandSpec, Launch
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.owner import acting_for, current_ledger, current_owner
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.user_code import is_handling_a_stop

_TICK_SECONDS = 0.1
# IPython reads until the pipes close, so it waits for a background job that still holds them. So
# does `cat`. This shell's own errors are dropped, since it would remark on a program's signal.
_UNSEEN = "set -o pipefail; ((SHLVL--)); "
_ON_ONE_PIPE = _UNSEEN + 'exec 2>/dev/null; "$@" 2>&1 | {cat}'
_ON_TWO_PIPES = _UNSEEN + (
    'exec 4>&2 2>/dev/null; {{ "$@" 2>&1 >&3 3>&- 4>&- | {cat} >&4 3>&-; }} 3>&1 | {cat}'
)


def on_terminal(argv: list[str]) -> Launch:
    return Launch(argv, os.curdir, with_prelude(dict(os.environ)), ordinary_terminal=True)


def on_pipes(argv: list[str], stdin: bytes, *, apart: bool) -> Launch:
    code = (_ON_TWO_PIPES if apart else _ON_ONE_PIPE).format(cat=_tool("cat"))
    env = with_prelude(dict(os.environ))
    # With -p, bash reads no BASH_ENV, and passes exported functions on untouched.
    return Launch([_tool("bash"), "-pc", code, "bash", *argv], os.curdir, env, stdin)


def run_in_foreground(launch: Launch, limits: Limits, *outlets: Outlet, tty: bool = False) -> int:
    """Returns the exit status. One outlet gets all output, and two get a stream each."""
    spec = CommandSpec(
        launch=launch, limits=limits, tty=tty, stdin=tty, wants_result=len(outlets) > 1
    )
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    owner, ledger = current_owner(), current_ledger()
    # Also within a cell's scope, whose stop would otherwise raise in the midst of our printing.
    with Scope(limits.grace) as own, interruptible(own), announcing_waits(own):
        scope = ledger.scope if ledger else own
        # A command in a `finally` block shares the grace period, as any clean-up does.
        cleans_up = scope.signal.aborted and is_handling_a_stop()
        if scope.signal.aborted and not cleans_up:
            raise _interruption()
        run = _Run(spec, outlets)
        if not cleans_up:
            scope.add(run.command)
        with acting_for(owner):  # What it prints is the caller's output.
            run.follow(scope)
        ending = run.command.join()
        if tty:
            run.command.end(limits.grace)  # As the end of its terminal would.
        if ending.stopped or (scope.signal.aborted and not cleans_up):
            raise _interruption()
        return ending.status


class _Run:
    """The calling thread does the printing, since a kernel tells cells apart by thread."""

    def __init__(self, spec: CommandSpec, outlets: tuple[Outlet, ...]) -> None:
        self._outlets = outlets
        self._arrivals: queue.SimpleQueue[tuple[bytes, ...]] = queue.SimpleQueue()

        def take(both: bytes, out: bytes, err: bytes) -> None:
            self._arrivals.put((out, err) if spec.apart else (both,))

        self.command = Command(spec, on_output=take)
        self.command.ended.then(lambda: self._arrivals.put(()))

    def follow(self, scope: Scope) -> None:
        command = self.command
        try:
            while not (command.ended.reached and self._arrivals.empty()):
                self._pass_on()
                if scope.overdue:
                    command.end(0)
        except BaseException:
            command.end(command.grace)
            raise
        for outlet in self._outlets:
            outlet.finish()
        # The other notes are about a log, which nobody has asked for.
        for note in command.notes if scope.signal.aborted else ():
            print(f"[{note}]", file=sys.stderr, flush=True)
        if not any(outlet.was_cut for outlet in self._outlets):
            command.discard_log()

    def _pass_on(self) -> None:
        with suppress(queue.Empty):
            for _ in range(max(1, self._arrivals.qsize())):
                parts = self._arrivals.get(timeout=_TICK_SECONDS)
                for outlet, data in zip(self._outlets, parts, strict=False):
                    outlet.write(data, self.command.log_path)
        for outlet in self._outlets:
            outlet.flush()


def _interruption() -> KeyboardInterrupt:
    """Shows as one line, since the frames above it are ours and IPython's."""
    error = KeyboardInterrupt()
    error._render_traceback_ = lambda: ["KeyboardInterrupt"]  # type: ignore[attr-defined]
    return error


def _tool(name: str) -> str:
    """Even if the notebook has spoiled its PATH."""
    return shutil.which(name, path=os.defpath) or name
