"""Find kept jobs by name, and start one only if none of that name is alive."""

import os
import pickle
import re
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import asdict, replace
from typing import NamedTuple

from truffle_magic.core.errors import TruffleError
from truffle_magic.process import backends, landlock, spawn
from truffle_magic.process.exit import INTERRUPTED
from truffle_magic.process.folders import data_folder, folder_id, working_folder
from truffle_magic.process.kept import files, stored
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import CommandSpec, cannot_start, digest
from truffle_magic.process.trees import MARK
from truffle_magic.secrets.masking import Secrets

_NAME = re.compile(r"\w[\w.-]{0,63}")
_STRAGGLER_SECONDS = 0.5
_ATTEMPTS = 5
# A stop finds what Python code started by its mark, which Popen is made to set. So sh replaces it.
_MARKED = ("/bin/sh", "-c", f'export {MARK}="$0"; exec "$@"')
# A kernel ends its descendants as it exits, and may be in a job object that ends with Jupyter.
_MARKED_ON_WINDOWS = f"""
import os, subprocess, sys
os.environ[{MARK!r}], argv = sys.argv[1], sys.argv[2:]
streams = dict(stdin=sys.stdin, stdout=sys.stdout, stderr=sys.stderr)
flags = subprocess.DETACHED_PROCESS
try:
    subprocess.Popen(argv, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **streams)
except PermissionError:
    subprocess.Popen(argv, creationflags=flags, **streams)
"""

_followed: weakref.WeakValueDictionary[str, KeptCommand] = weakref.WeakValueDictionary()
_following = threading.RLock()


class Found(NamedTuple):
    command: KeptCommand
    started: bool
    changed: bool = False
    """It was there already, with another script or other options than those asked for."""


def start_or_attach(spec: CommandSpec, replacing: KeptCommand | None = None) -> Found:
    """Starts nothing while a job named ``spec.keep`` has processes, or an end that nobody saw.

    The end of `replacing` need not have been seen.
    """
    name = spec.keep or ""
    check_name(name)
    spec = backends.prepare(spec)
    if not spec.folder:
        raise TruffleError("The current folder no longer exists. Move to another, and retry.")
    root = data_folder("kept")
    for _ in range(_ATTEMPTS):
        number, _ = stored.latest(root, spec.folder, name)
        old = find_settled(name, spec.folder)
        if old and not (old.is_past or old is replacing):
            return Found(old, started=False, changed=differs(spec, old))
        check_needs(spec)
        needs = files.stamps(spec.folder, spec.needs, own_files(spec))
        record = _record(spec, needs, old.record.first_run if old else None)
        stored.note_folder(root, record.folder_id, spec.folder)
        path = stored.path_of(root, spec.folder, name, number + 1)
        if _start(path, record, spec) and (new := _follow(path)):
            return Found(new, started=True)
    raise TruffleError(f"Others keep starting and removing the job {name}. Run it again.")


def note_stopped_in_queue(spec: CommandSpec) -> None:
    """So that its cell can say that it starts again. An earlier run is worth more, and stays."""
    name = str(spec.keep)
    if not find(name, spec.folder):
        ending = replace(INTERRUPTED, reason="never started")
        state = stored.State(exit=asdict(ending), ended=time.time(), size=0)
        path = stored.path_of(data_folder("kept"), spec.folder, name, 1)
        stored.write_ended(path, _record(spec, {}, None), state)


def find(name: str, folder: str | None = None) -> KeptCommand | None:
    """The latest job of that name in `folder`, which is the current one unless it is given."""
    root, found = data_folder("kept"), []
    for home, required_id in _homes(folder).items():
        number, path = stored.latest(root, home, name)
        if number and (job := _follow(path)) and required_id in (None, job.record.folder_id):
            found.append(job)
    return max(found, key=_currency, default=None)


def find_settled(name: str, folder: str) -> KeptCommand | None:
    """One that is just ending is given a moment to go."""
    job = find(name, folder)
    if job and not job.gone.reached and (job.ended.reached or job.is_ending()):
        job.gone.join(_STRAGGLER_SECONDS)
    return job


def all_kept(
    folder: str | None = None, *, everywhere: bool = False, problems: list[str] | None = None
) -> list[KeptCommand]:
    """The latest job of each name in `folder` or the current one, or in all, oldest first.

    One that cannot be read is left out, with a line in `problems`.
    """
    root, found = data_folder("kept"), []
    for home, required_id in [(None, None)] if everywhere else _homes(folder).items():
        for path in stored.all_latest(root, home):
            try:
                if (job := _follow(path)) and required_id in (None, job.record.folder_id):
                    found.append(job)
            except TruffleError as error:
                if problems is not None:
                    problems.append(str(error))
    if not everywhere:
        found = list({job.name: job for job in sorted(found, key=_currency)}.values())
    return sorted(found, key=lambda job: job.started)


def listing() -> object:
    """The same object for as long as no kept job is added or removed."""
    return stored.listing(data_folder("kept"))


def differs(spec: CommandSpec, job: KeptCommand) -> bool:
    """Once it has ended, options such as a timeout no longer matter."""
    record = job.record
    if job.gone.reached and record.work:
        return digest(_work(spec), record.id) != record.work
    return digest(_identity(spec, record.folder), record.id) != record.digest


def check_needs(spec: CommandSpec) -> None:
    for path in spec.needs:
        if not os.path.exists(os.path.join(spec.folder, path)):
            raise TruffleError(
                f"Job {spec.keep} needs {path}, which is missing, so nothing was started. "
                "Run the cell that makes it, or correct the path."
            )


def own_files(spec: CommandSpec) -> set[str]:
    """What it writes, which is no change to a folder that holds it."""
    return {*spec.makes, within(spec.folder, spec.log)} if spec.log else {*spec.makes}


def within(folder: str, path: str) -> str:
    """Relative to `folder` if it is inside it."""
    return os.path.relpath(path, folder) if folder and files.contains(folder, path) else path


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name) or name.isdigit():
        raise TruffleError(
            f"{name[:80]!r} cannot name a kept job. Use up to 64 letters, digits, dots, dashes and "
            "underscores, not only digits, as in train-2."
        )


def _homes(folder: str | None) -> dict[str, str | None]:
    """Its path, and those before a rename, whose jobs count only if they have its id."""
    folder = os.path.realpath(folder) if folder else working_folder()
    identity = folder_id(folder)
    earlier = stored.paths_of_folder(data_folder("kept"), identity)
    return {**dict.fromkeys(earlier, identity), folder: None}


def _currency(job: KeptCommand) -> tuple[bool, float]:
    return not job.gone.reached, job.started


def _record(spec: CommandSpec, needs: files.Stamps, first_started: float | None) -> stored.Record:
    salt = os.urandom(16).hex()
    return stored.Record(
        id=salt,
        name=str(spec.keep),
        folder=spec.folder,
        script=Secrets.from_environment(spec.env).mask(spec.script),
        digest=digest(_identity(spec, spec.folder), salt),
        log=spec.log,
        stdin=spec.stdin,
        apart=spec.apart,
        grace=spec.limits.grace,
        head=spec.limits.max_log_bytes,
        tail=spec.limits.max_log_tail_bytes,
        on=spec.on,
        work=digest(_work(spec), salt),
        needs=needs,
        makes=[*spec.makes],
        files=spec.files,
        inputs=dict(spec.inputs),
        slot=spec.slot,
        folder_id=folder_id(spec.folder),
        notebook=spec.notebook,
        by_agent=bool(spec.agent_name),
        first_stage=spec.first_stage or spec.keep,
        first_started=first_started,
    )


def _work(spec: CommandSpec) -> list[object]:
    """What its result depends on."""
    assert spec.launch
    cwd = spec.cwd if spec.on else within(spec.folder, os.path.realpath(spec.launch.cwd))
    return [spec.script.strip(), cwd, dict(spec.env), [*spec.args], spec.on]


def _identity(spec: CommandSpec, home: str) -> list[object]:
    """What makes it another job, when its folder was at `home`.

    Stored digests depend on it, so add an option only where set.
    """

    def at_home(path: str) -> str:
        return os.path.normpath(os.path.join(home, within(spec.folder, path)))

    assert spec.launch
    timeout, cwd = spec.timeout and float(spec.timeout), at_home(os.path.realpath(spec.launch.cwd))
    options: list[object] = [spec.script.strip(), timeout, cwd, dict(spec.env), [*spec.args]]
    options += [spec.log and at_home(spec.log), spec.tty, spec.stdin]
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

    marked, flags = _MARKED, 0
    if sys.platform == "win32":
        marked, flags = (spawn.PYTHON, "-ISc", _MARKED_ON_WINDOWS), subprocess.CREATE_NO_WINDOW

    def run_holder() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*marked, record.id, *spawn.module_argv(f"{__package__}.holder")],
            input=pickle.dumps((path, record, spec, own_files(spec), spawn.SYSTEM)),
            capture_output=True,
            cwd=os.sep,
            start_new_session=True,
            creationflags=flags,
        )

    try:
        done = run_holder() if spec.on else landlock.fenced(run_holder)
    except OSError as error:
        raise cannot_start(error) from None
    if done.stdout not in (stored.STARTED, stored.TAKEN):
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TruffleError(last_words or f"The job {record.name} was killed as it began. Retry.")
    return done.stdout == stored.STARTED
