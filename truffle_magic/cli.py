"""``truffle``: kept jobs from a terminal, and a shared kernel for an agent there."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.core.text import duration, one_line
from truffle_magic.process.exit import UNKNOWN
from truffle_magic.process.keeper.log import GAP
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.kept.directory import all_kept, find

_POLL_SECONDS = 0.05
_CHUNK = 1024 * KB
_INTERRUPTED = 128 + signal.SIGINT
_BROKEN_PIPE = 141  # As after SIGPIPE, which Windows lacks.


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        if arguments.action == "mcp":
            return _serve(arguments.notebook, arguments.connection_file)
        if arguments.action == "jobs":
            return _list()
        if arguments.action == "stop" and arguments.name == "all":
            return _stop_all(arguments.folder, now=arguments.now)
        job = _named(arguments.name, arguments.folder)
        return _attach(job) if arguments.action == "attach" else _stop([job], now=arguments.now)
    except TruffleError as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Python would complain of it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="truffle",
        description="Reach the jobs that %%shell --keep NAME has started, or a shared kernel.",
    )
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("jobs", help="list the kept jobs of every folder")
    attach = actions.add_parser("attach", help="follow a job's output; Ctrl-C leaves it running")
    stop = actions.add_parser("stop", help="interrupt a job, and wait until all of it has ended")
    attach.add_argument("name", metavar="NAME")
    stop.add_argument("name", metavar="NAME", help="or all, for every job of this folder")
    for action in (attach, stop):
        action.add_argument("--folder", help="the job's folder, if several have that name")
    stop.add_argument("--now", action="store_true", help="kill it, with no time to save")
    mcp = actions.add_parser("mcp", help="serve by MCP the kernel that has run %%truffle share")
    mcp.add_argument(
        "notebook", metavar="NOTEBOOK", nargs="?", default="", help="if this folder has several"
    )
    mcp.add_argument("--connection-file", type=Path, help=argparse.SUPPRESS)
    return parser


def _serve(notebook: str, connection_file: Path | None) -> int:
    from truffle_magic.bridge.tool_server import require_sdk

    require_sdk("truffle mcp")
    from truffle_magic.bridge.mcp_server import serve

    serve(notebook, connection_file)
    return 0


def _list() -> int:
    problems: list[str] = []
    rows = [
        (job.name, _state(job), duration(job.elapsed), job.folder, one_line(job.script, 50))
        for job in all_kept(everywhere=True, problems=problems)
    ]
    if rows:
        rows.insert(0, ("NAME", "STATE", "TIME", "FOLDER", "SCRIPT"))
    elif not problems:
        print("There are no kept jobs. Start one in a notebook with %%shell --keep NAME.")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(_printable("  ".join(map(str.ljust, row, widths)).rstrip()))
    for problem in problems:
        _say(problem)
    return 0


def _named(name: str, folder: str | None) -> KeptCommand:
    here = find(name, folder and os.path.expanduser(folder))
    found = [here] if here else []
    if not (here or folder):
        found = [job for job in all_kept(everywhere=True) if job.name == name]
    if not found:
        raise TruffleError(f"There is no kept job {name!r}. Run truffle jobs to list them.")
    if len(found) > 1:
        folders = ", ".join(job.folder for job in found)
        raise TruffleError(f"Several folders have a job {name}: {folders}. Choose with --folder.")
    return found[0]


def _attach(job: KeptCommand) -> int:
    if job.elsewhere:
        _say(f"{job.name} runs on {job.host}, so its output may come late.")
    shown, asked = 0, False
    try:
        while True:
            ended = job.ended.reached
            start, data = job.log.read(shown, min(job.size, shown + _CHUNK))
            sys.stdout.buffer.write((GAP if start > shown else b"") + data)
            sys.stdout.buffer.flush()
            if start + len(data) > shown:
                shown = start + len(data)
            elif ended:
                break
            else:
                job.ended.join(_POLL_SECONDS)
            if job.prompt().waiting and not asked:
                asked = True
                _say(f"[To answer, run %truffle attach {job.name} in a notebook.]")
    except KeyboardInterrupt:
        _say("")
        _say(f"Detached. {job.name} is {_state(job)}; truffle stop {job.name} ends it.")
        return _INTERRUPTED
    _report(job)
    ending = job.join()
    return ending.status or (_INTERRUPTED if ending.stopped else 124 if ending.timed_out else 0)


def _stop_all(folder: str | None, *, now: bool) -> int:
    here = all_kept(folder and os.path.expanduser(folder))
    running = [job for job in here if not job.gone.reached]
    if not running:
        _say("No kept job of this folder is running.")
    for job in all_kept(everywhere=True):
        if not job.gone.reached and job not in running:
            _say(f"{job.name} belongs to {job.folder}, and runs on.")
    return _stop(running, now=now)


def _stop(jobs: list[KeptCommand], *, now: bool) -> int:
    local = [job for job in jobs if not job.elsewhere]

    def kill(*_: object) -> None:
        for job in local:
            job.end(0)

    signal.signal(signal.SIGINT, kill)
    for job in local:
        job.end(0 if now else job.grace)
    for job in local:
        awaited: tuple[str, ...] = ()
        while not job.gone.join(_POLL_SECONDS):
            if (waiting := job.waiting) and waiting.names != awaited:
                awaited = waiting.names
                _say(f"{waiting}. Press Ctrl-C to kill it now.")
        _report(job)
    for job in jobs:
        if job not in local:
            _say(f"{job.name} runs on {job.host}. Run truffle stop {job.name} there.")
    return 0 if local == jobs else 1


def _report(job: KeptCommand) -> None:
    for note in filter(None, [*job.notes, job.join().problem]):
        _say(note)
    _say(f"{job.name} has ended after {duration(job.elapsed)}: {job.exit}.")


def _state(job: KeptCommand) -> str:
    if job.stopping:
        return job.status if job.status.startswith(UNKNOWN) else "stopping"
    if job.exit:
        return f"{job.exit}{'' if job.gone.reached else ', with processes left'}"
    if job.elsewhere:
        return f"running on {job.host}"
    return "waiting for input" if job.prompt().waiting else job.status or "running"


def _say(line: str) -> None:
    print(_printable(line), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


if __name__ == "__main__":
    sys.exit(main())
