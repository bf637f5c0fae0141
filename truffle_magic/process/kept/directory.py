"""Find kept jobs by name, and start one only if none of that name is alive."""

import os
import pickle
import re
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from truffle_magic.core.errors import TruffleError
from truffle_magic.process import backends, landlock, spawn
from truffle_magic.process.folders import data_folder, working_folder
from truffle_magic.process.kept import stored
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import CommandSpec, cannot_start, digest
from truffle_magic.process.trees import MARK
from truffle_magic.secrets.masking import Secrets

_NAME = re.compile(r"\w[\w.-]{0,63}")
_STRAGGLER_SECONDS = 0.5
_ATTEMPTS = 5
# A stop finds what Python code started by its mark, which Popen is made to set. So sh replaces it.
_MARKED = ("/bin/sh", "-c", f'export {MARK}="$0"; exec "$@"')

_followed: weakref.WeakValueDictionary[str, KeptCommand] = weakref.WeakValueDictionary()
_following = threading.RLock()


class Found(NamedTuple):
    command: KeptCommand
    started: bool
    changed: bool = False
    """It was there already, with another script or other options than those asked for."""


def start_or_attach(spec: CommandSpec) -> Found:
    """Starts nothing while a job named ``spec.keep`` has processes, or an end that nobody saw."""
    name = spec.keep or ""
    check_name(name)
    spec = backends.prepare(spec)
    if not spec.folder:
        raise TruffleError("The current folder no longer exists. Move to another, and retry.")
    root, identity = data_folder("kept"), _identity(spec)
    for _ in range(_ATTEMPTS):
        number, path = stored.latest(root, spec.folder, name)
        old = _follow(path) if number else None
        if old and not _makes_way(old):
            changed = digest(identity, old.record.id) != old.record.digest
            return Found(old, started=False, changed=changed)
        salt = os.urandom(16).hex()
        record = stored.Record(
            id=salt,
            name=name,
            folder=spec.folder,
            script=Secrets.from_environment(spec.env).mask(spec.script),
            digest=digest(identity, salt),
            log=spec.log,
            stdin=spec.stdin,
            apart=spec.apart,
            grace=spec.limits.grace,
            head=spec.limits.max_log_bytes,
            tail=spec.limits.max_log_tail_bytes,
            on=spec.on,
        )
        path = stored.path_of(root, spec.folder, name, number + 1)
        if _start(path, record, spec) and (new := _follow(path)):
            return Found(new, started=True)
    raise TruffleError(f"Others keep starting and removing the job {name}. Run it again.")


def find(name: str, folder: str | None = None) -> KeptCommand | None:
    """The latest job of that name in `folder`, which is the current one unless it is given."""
    folder = os.path.realpath(folder) if folder else working_folder()
    number, path = stored.latest(data_folder("kept"), folder, name)
    return _follow(path) if number else None


def all_kept(*, everywhere: bool = False, problems: list[str] | None = None) -> list[KeptCommand]:
    """The latest job of each name in the current folder, or in all, oldest first.

    One that cannot be read is left out, with a line in `problems`.
    """
    found = []
    for path in stored.all_latest(data_folder("kept"), None if everywhere else working_folder()):
        try:
            found.append(_follow(path))
        except TruffleError as error:
            if problems is not None:
                problems.append(str(error))
    return sorted(filter(None, found), key=lambda command: command.started)


def check_name(name: str) -> None:
    if sys.platform == "win32":
        raise TruffleError("Windows cannot keep a job. Leave out --keep, or run Jupyter in WSL.")
    if not _NAME.fullmatch(name) or name.isdigit():
        raise TruffleError(
            f"{name[:80]!r} cannot name a kept job. Use up to 64 letters, digits, dots, dashes and "
            "underscores, not only digits, as in train-2."
        )


def _makes_way(job: KeptCommand) -> bool:
    if job.ended.reached or job.is_ending():
        job.gone.join(_STRAGGLER_SECONDS)
    return job.is_past


def _identity(spec: CommandSpec) -> list[object]:
    """What makes it another job. Stored digests depend on it, so add an option only where set."""
    assert spec.launch
    timeout, cwd = spec.timeout and float(spec.timeout), os.path.realpath(spec.launch.cwd)
    options: list[object] = [spec.script.strip(), timeout, cwd, dict(spec.env), [*spec.args]]
    options += [spec.log, spec.tty, spec.stdin]
    if spec.on:
        options += [spec.on, spec.cwd]
    return options


def _follow(path: str) -> KeptCommand | None:
    """One reader for each job, however often it is looked up."""
    with _following, suppress(FileNotFoundError):  # It has just been pruned.
        record = stored.read_record(path)
        command = _followed.get(path + record.id) or KeptCommand(path, record)
        return _followed.setdefault(path + record.id, command)
    return None


def _start(path: str, record: stored.Record, spec: CommandSpec) -> bool:
    """False if another has started it first. Once the order is sent, it goes on without us."""
    assert spec.launch
    spec = replace(spec, launch=replace(spec.launch, env={**spec.launch.env, MARK: record.id}))

    def run_holder() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*_MARKED, record.id, *spawn.module_argv(f"{__package__}.holder")],
            input=pickle.dumps((path, record, spec, spawn.SYSTEM)),
            capture_output=True,
            cwd=os.sep,
            start_new_session=True,
        )

    try:
        done = run_holder() if spec.on else landlock.fenced(run_holder)
    except OSError as error:
        raise cannot_start(error) from None
    if done.stdout not in (stored.STARTED, stored.TAKEN):
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TruffleError(last_words or f"The job {record.name} was killed as it began. Retry.")
    return done.stdout == stored.STARTED
