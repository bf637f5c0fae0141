"""Stands round each call that can change files: it asks first, and snapshots before and after."""

import errno
import itertools
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePath

import anyio

from truffle_magic.agent.run import Refused
from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.filesystem import real_path, real_working_folder
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import listed
from truffle_magic.core.tool import Call, Intent
from truffle_magic.process import landlock
from truffle_magic.stop.owner import Ledger, current_ledger
from truffle_magic.undo import audit
from truffle_magic.undo.fence import ANYWHERE, Fence, project_of, resolved, with_variables
from truffle_magic.undo.files import Files, store_folder
from truffle_magic.undo.snapshots.client import Answer, Client
from truffle_magic.undo.snapshots.protection import Protection, pattern_of
from truffle_magic.undo.snapshots.snapshot import Options
from truffle_magic.undo.snapshots.store import Record
from truffle_magic.undo.snapshots.summary import shown_path

_SECONDS_AFTER_A_STOP = 2.0
_FILES_AFTER_A_STOP = 10_000  # In a larger project, the user would notice the wait for the list.
_SECONDS_UNTIL_SHOWN = 0.3
_DENIAL = re.compile(r"Permission denied|no new privileges")
# Asked of the code beforehand: libraries start harmless programs, and cannot wait for an answer.
_RUNS_A_COMMAND = re.compile(
    r"(?:^|=)[ \t]*(?:!(?!=)|%%?(?:!|bash|cmd|mv|cp|rm|sh|shell|script|sx|system)\b)"
    r"|\bsubprocess\b|\b(?:system|popen|Popen|getoutput|check_call|check_output|shell)\(",
    re.MULTILINE,
)
_HOW_TO_ASK = (
    "To ask the user, call bash or python with writes_outside set to the folder. "
    "They can also add it to Truffle.writable."
)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Each field is a setting of the same name."""

    writable: Sequence[str | PurePath]
    protect: Sequence[str | PurePath]
    allow_irreversible: bool
    require_fence: bool
    require_snapshots: bool
    max_snapshot_files: int
    max_snapshot_bytes: int


@dataclass
class Memory:
    """What lasts from turn to turn."""

    allowed: list[str] = field(default_factory=list)
    answers: dict[tuple[str, str], bool] = field(default_factory=dict)
    """Whether to go on without a safeguard, by project and safeguard."""
    too_large: set[tuple[str, int]] = field(default_factory=set)
    """The projects that have more than that many files."""
    homes: dict[str, str] = field(default_factory=dict)
    """Where the agent has changed the working folder, the one that the user was in."""


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """What a guard needs to know of the turn and its kernel."""

    ledger: Ledger
    emit: Emit
    variables: Mapping[str, object]
    notebook: str
    turn_id: Callable[[], str]
    has_unseen_jobs: Callable[[], bool]
    """Whether the user has a job whose writes cannot be followed from here."""
    on_danger: Callable[[TruffleError], object]


class Guard:
    """For one turn."""

    def __init__(self, rules: Rules, memory: Memory, files: Files, around: Surroundings) -> None:
        self._rules, self._memory, self._files, self._around = rules, memory, files, around
        start = real_working_folder() or os.path.dirname(around.notebook)
        here = self._home = memory.homes.get(start, start)
        project = project_of(here)
        # A notebook in a subfolder may mean either, and protecting too much loses nothing.
        named = [(each, folder) for each in rules.protect for folder in {here, project}]
        patterns = [pattern_of(with_variables(each), folder) for each, folder in named]
        protection = Protection([resolved(*each) for each in named], list(filter(None, patterns)))
        allowed = [*(resolved(path, here) for path in rules.writable), *memory.allowed]
        self.fence = Fence(project, allowed, protection)
        self.skipped = list(_jupyters_folders(project))
        """What the snapshot leaves out, even in the project."""
        self.bystanders: set[int] = set()
        """Other agents' own processes. They write all the time, but not to the project."""
        self._claimed: list[int] = []
        self._numbers, self._held = itertools.count(), ExitStack()
        self._wrote: set[str] = set()
        self._others_wrote: set[str] = set()
        self._asking = anyio.Lock()
        self._stopped_calls: list[int] = []
        self._listed: Answer | None = None
        """Reached once the latest call's changes are in the record."""
        self._unreported: list[Answer] = []
        """Each says which protected paths were put back."""
        self._is_small = True

    def __enter__(self) -> "Guard":
        self._held.enter_context(audit.listening(self._hear))
        self._around.ledger.writable = self.fence.writable
        for path in self._rules.protect:
            if not any(_may_exist(path, folder) for folder in (self._home, self.fence.project)):
                self._around.emit(Notice(f"Truffle.protect names {path}, which does not exist."))
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._held.close()

    async def finish(self, left_running: list[int]) -> bool:
        """The snapshot goes on round those processes. Returns whether the list is whole."""
        if not (client := self._files.client):
            return True
        for number in self._stopped_calls:
            self._order_end(number)
        client.order("compare", ignored=[])
        saved = self._order_save()
        client.order("close", pids=left_running)
        signal = self._around.ledger.scope.signal
        if not signal.aborted:
            with suppress(Aborted), cancel_on_abort(signal):
                await self._until(saved, "Looking for changed files")
        elif self._listed and self._is_small:
            # For the report alone. The snapshot's process saves the files by itself.
            with anyio.move_on_after(_SECONDS_AFTER_A_STOP, shield=True):
                await (saved if self._rules.protect else self._listed).wait()
        for answer in self._unreported.copy():
            self._report_put_back(answer)
        return self._listed is None or self._listed.reached

    def claim(self, pid: int) -> None:
        """Claim an old tree before the first call, or its first writes would be in doubt."""
        if client := self._files.client:
            client.order("claim", pid=pid)
        else:
            self._claimed.append(pid)

    async def disclaim(self, pid: int, followed: list[int]) -> None:
        """After `finish`: a later turn takes over that tree, and those processes in it."""
        if client := self._files.client:
            await client.order("disclaim", pid=pid, followed=followed).wait()

    @asynccontextmanager
    async def watching(self, intent: Intent, call: Call) -> AsyncIterator[None]:
        folder, number = real_working_folder(), next(self._numbers)

        def look() -> tuple[list[str], set[str]]:
            call.seen.note_named(intent.text, folder)
            return self._paths_of(intent, folder), call.seen.stale()

        async with self._asking:
            is_unfenced = await self._admit(intent, call, folder)
            paths, stale = await off_loop(look)
            await self._begin(number, intent, paths, call)
        token = landlock.writable.set(self.fence.writable)
        try:
            if is_unfenced:
                self.fence.allowed.append(ANYWHERE)
            yield
        finally:
            if is_unfenced:
                self.fence.allowed.remove(ANYWHERE)
            landlock.writable.reset(token)
            if not (intent.runs_command or intent.path) and real_working_folder() != folder:
                self._memory.homes = {real_working_folder(): self._home}
            await self._end(number, intent, stale, call)

    async def _admit(self, intent: Intent, call: Call, folder: str) -> bool:
        """Returns whether the user has lifted the fence for this one call."""
        if intent.irreversible and not self._rules.allow_irreversible:
            await call.confirm(
                "The agent says that this cannot be undone. Run it?",
                "it cannot be undone",
                "set Truffle.allow_irreversible = True",
            )
        if intent.path:
            if protected := self.fence.protection_of(intent.path):
                raise TruffleError(self._about_protection(protected))
            if not self.fence.allows(intent.path):
                await self._ask_to_write(intent.path, call)
            return False
        if self._rules.require_fence and not landlock.is_available():
            await self._ask_to_run_unfenced(intent, call)
        if not intent.outside:
            return False
        place = await off_loop(lambda: _existing_folder(resolved(intent.outside, folder)))
        if self.fence.allows(place) or self.fence.allows(resolved(intent.outside, folder)):
            return False
        await self._ask_to_write(place, call)
        if place == ANYWHERE:
            return True
        self.fence.allowed.append(place)
        self._memory.allowed.append(place)
        return False

    async def _ask_to_run_unfenced(self, intent: Intent, call: Call) -> None:
        if (intent.runs_command or _RUNS_A_COMMAND.search(intent.text)) and self.fence.writable():
            await self._ask_once(
                "fence",
                "This system cannot keep the agent's commands inside the project, and undo may "
                "miss what they change elsewhere. Allow commands until the kernel restarts?",
                "commands cannot be fenced on this system",
                "set Truffle.require_fence = False",
                call,
            )

    async def _ask_to_write(self, path: str, call: Call) -> None:
        what = "anywhere, and use sudo, in this call" if path == ANYWHERE else f"to {path}"
        await call.confirm(
            f"Let the agent write {what}? That is outside the project.",
            f"it would write {what}, outside the project",
            "add that path to Truffle.writable",
        )

    async def _ask_once(self, key: str, question: str, cause: str, cure: str, call: Call) -> None:
        answers = self._memory.answers
        if (answer := answers.get((self.fence.project, key))) is None:
            try:
                await call.confirm(question, cause, cure)
            except Refused:
                answers[self.fence.project, key] = False
                raise
            answers[self.fence.project, key] = True
        elif not answer:
            raise TruffleError(
                f"Not run: {cause}, and the user said no. To run it, they can {cure}."
            )

    def _paths_of(self, intent: Intent, folder: str) -> list[str]:
        if intent.path:
            missing = [p for p in map(str, PurePath(intent.path).parents) if not os.path.exists(p)]
            return [intent.path, *missing]
        variables = {} if intent.runs_command else self._around.variables
        paths, folders = self.fence.named_outside(intent.text, folder, variables)
        if intent.runs_command:
            return list(filter(self.fence.allows, paths)) if landlock.is_available() else paths
        # C code may write where it likes. But so may any job in a folder that is only being read.
        near = set(self.fence.files_in(folders, self._around.ledger.scope.signal)) - set(paths)
        self._others_wrote |= near
        return [*paths, *near, *self.fence.open_outside(self.skipped)]

    async def _begin(self, number: int, intent: Intent, paths: list[str], call: Call) -> None:
        rules, client, project = self._rules, self._client(), self.fence.project
        ready = client.order(
            "begin",
            call=number,
            paths=paths,
            folders=[] if intent.path else self.fence.allowed,
            whole=not intent.path,
            in_kernel=not intent.runs_command,
            unseen=self._around.has_unseen_jobs(),
        )
        try:
            await self._until(ready, "Taking a snapshot of the project")
            self._around.ledger.scope.signal.raise_if_aborted()
            self.fence.protection.add(ready.fields.get("matches", ()))
            self._is_small = ready.fields.get("files", 0) <= _FILES_AFTER_A_STOP
            if ready.fields.get("is_too_large"):
                self._memory.too_large.add((project, rules.max_snapshot_files))
            if ready.fields.get("used", 0) > rules.max_snapshot_bytes:
                await self._make_room(client, ready.fields["used"], call)
            problem = ready.fields.get("problem", client.failure)
            if problem and rules.require_snapshots:
                await self._ask_once(
                    "snapshot",
                    f"Undo cannot cover {project}: {problem}. Go on without it?",
                    f"undo cannot cover {project}: {problem}",
                    "mend that, or set Truffle.require_snapshots = False",
                    call,
                )
        except BaseException:
            client.order("cancel", call=number)
            raise

    async def _make_room(self, client: Client, used: int, call: Call) -> None:
        cause = f"the last day's snapshots take {used:,} bytes, over Truffle.max_snapshot_bytes"
        if self._rules.require_snapshots:
            question = f"{cause[0].upper()}{cause[1:]}. Delete the oldest, and so their undo?"
            await call.confirm(question, cause, "raise that setting")
        await client.order("make_room").wait()

    async def _end(self, number: int, intent: Intent, stale: set[str], call: Call) -> None:
        if self._around.ledger.scope.signal.aborted:
            self._stopped_calls.append(number)  # What it started may still be saving.
            return
        ended, saved = self._order_end(number), self._order_save()
        await self._until(saved, "Saving the files that the call replaced")
        if not intent.path:  # The tools that change one file say so themselves.
            if paths := ended.fields.get("paths"):
                await off_loop(lambda: call.seen.note_own_changes(paths, stale))
            if phrases := ended.fields.get("summary"):
                call.notes.append(f"Files: {'; '.join(phrases)}.")
            is_enforced = landlock.is_available() and self.fence.writable()
            if is_enforced and _DENIAL.search(call.progress().text):
                call.notes.append(f"Writing outside the project is refused. {_HOW_TO_ASK}")
        if line := self._report_put_back(saved):
            call.notes.append(f"{line} Do not change those again.")

    def _order_end(self, number: int) -> Answer:
        wrote, self._wrote = self._wrote, set()
        doubted, self._others_wrote = self._others_wrote, set()
        self._listed = self._client().order(
            "end",
            call=number,
            wrote=list(wrote),
            doubted=list(doubted),
            folder=real_working_folder(),
        )
        return self._listed

    def _order_save(self) -> Answer:
        self._unreported.append(self._client().order("saved"))
        return self._unreported[-1]

    def _report_put_back(self, saved: Answer) -> str:
        self._unreported.remove(saved)
        lines = []
        if paths := saved.fields.get("put_back"):
            names = listed([shown_path(path, real_working_folder()) for path in paths])
            lines.append(f"Put back {names}, which Truffle.protect covers.")
        for path, reason in saved.fields.get("left", ()):
            name = shown_path(path, real_working_folder())
            lines.append(
                f"Could not put back the protected {name}, {reason}. "
                f"To try again, run %truffle undo {name}"
            )
        for line in lines:
            self._around.emit(Notice(line))
        return " ".join(lines)

    async def _until(self, answer: Answer, status: str) -> None:
        with anyio.move_on_after(_SECONDS_UNTIL_SHOWN):
            await answer.wait()
        if not answer.reached:
            self._around.emit(Status(status))
            await answer.wait()
            self._around.emit(Status(""))

    def _client(self) -> Client:
        if self._files.client is None:
            rules, project = self._rules, self.fence.project
            name = f"{time.time_ns()}-{self._around.turn_id()}"
            is_too_large = (project, rules.max_snapshot_files) in self._memory.too_large
            options = Options(
                kernel=os.getpid(),
                project=project,
                record=os.path.join(store_folder(), "turns", name),
                store=store_folder(),
                protect=self.fence.protection.paths,
                protect_patterns=self.fence.protection.patterns,
                skipped=self.skipped,
                notebook=real_path(self._around.notebook),
                max_files=rules.max_snapshot_files,
                is_too_large=is_too_large,
                max_bytes=rules.max_snapshot_bytes,
                bystanders=list(self.bystanders),
                claimed=self._claimed,
            )
            self._files.record = Record(options.record, project)
            self._files.client = Client(options, self._stop_for)
            self._files.note_users_cell(self._files.users_cell_runs)
        return self._files.client

    def _stop_for(self, danger: str) -> None:
        error = TruffleError(
            f"Stopped before a file was lost: {danger}. Free some space and retry."
        )
        self._around.on_danger(error)

    def _hear(self, path: str, with_all_below: bool) -> None:
        is_agents = current_ledger() is self._around.ledger
        if is_agents:
            if protected := self.fence.protection_of(path, with_all_below=with_all_below):
                raise PermissionError(errno.EACCES, self._about_protection(protected), path)
            if not self.fence.allows(path):
                raise PermissionError(errno.EACCES, f"Outside the project. {_HOW_TO_ASK}", path)
        if self._files.client:
            heard = self._wrote if is_agents else self._others_wrote
            heard.add(os.path.join(path, "") if with_all_below else path)

    def _about_protection(self, protected: str) -> str:
        name = shown_path(protected, real_working_folder())
        return f"Truffle.protect covers {name}, so it must stay as it is. Write somewhere else."


def _may_exist(path: str | PurePath, folder: str) -> bool:
    """Of a glob, only the folder before its first wildcard is looked for."""
    pattern = pattern_of(with_variables(path), folder)
    return os.path.lexists(pattern[0] if pattern else resolved(path, folder))


def _existing_folder(path: str) -> str:
    """A process can be allowed to make a file only by being allowed its folder."""
    while not os.path.isdir(path) and path != os.path.dirname(path):  # A drive may be missing.
        path = os.path.dirname(path)
    return path


def _jupyters_folders(project: str) -> Iterable[str]:
    """They change with every cell, and are in the project if that is the home folder."""
    from jupyter_core.paths import jupyter_data_dir, jupyter_runtime_dir

    ipython = os.environ.get("IPYTHONDIR", "~/.ipython")
    for folder in (store_folder(), jupyter_data_dir(), jupyter_runtime_dir(), ipython):
        yield resolved(folder, project)
