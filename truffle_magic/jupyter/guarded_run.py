"""What every agent's work in the kernel has round it: tools, approval, the guard and undo."""

import math
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import fields

from truffle_magic.agent.run import Answer, Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import CallStarted, Event, Notice
from truffle_magic.core.text import clean
from truffle_magic.core.tool import AnyTool
from truffle_magic.files.change import open_notebooks
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.registry import all_jobs
from truffle_magic.jobs.tool import AgentsJobs, still_running
from truffle_magic.jupyter.notebook_name import notebook_name
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.tools.notebook.tool import NotebookTool
from truffle_magic.jupyter.tools.python.tool import python_tool
from truffle_magic.jupyter.views.approval import Approval
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.process.command import Command
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.guard import Guard, Rules, Surroundings


class GuardedRun(CellRun):
    """`flags` are those of ``%%agent``. With ``--bg``, the cell that shows it has ended."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        super().__init__(session.shell, scope)
        self._session, self._flags, self._chat = session, flags, session.chat
        self.cell_id = view.publisher.cell_id
        self.changes = self._chat.undo.begin()
        self._approval = Approval(view, self, busy=not flags.bg)
        self._commands: list[Command] = []
        self._run = self._make_run()
        self._guard = self._make_guard()
        self._run.guard = self._guard.watching
        self._of_kernel = self._make_kernels_tools()
        base = CommandSpec(on=flags.on, cell_id=self.cell_id, notebook=notebook_name(session.shell))
        self._jobs = AgentsJobs(scope, base, self._note_job).tool()

    def _make_run(self) -> Run:
        async def approve(call: CallStarted) -> Answer:
            return await self._approval.ask(call.name)

        settings, flags = self._session.settings, self._flags
        budget = {name: value for name, value in vars(flags).items() if name.startswith("max_")}
        return Run(
            limits=settings.limits(**budget),
            scope=self.scope,
            approve=approve if flags.ask or settings.ask else None,
            confirm=self._approval.confirm,
            on_adopt=self._note_work,
        )

    def _make_guard(self) -> Guard:
        settings = self._session.settings
        around = Surroundings(
            ledger=self._run.children,
            emit=self._emit,
            variables=self._session.shell.user_ns,
            notebook=self._session.notebook_path(),
            turn_id=self._turn_id,
            has_unseen_jobs=_has_unseen_jobs,
            on_danger=self._kill_all,
        )
        rules = Rules(**{each.name: getattr(settings, each.name) for each in fields(Rules)})
        guard = Guard(rules, self._chat.guard_memory, self.changes.files, around)
        guard.bystanders.update(*(client.own_pids for client in self._chat.acp_clients.values()))
        return guard

    def _make_kernels_tools(self) -> dict[str, AnyTool]:
        shell, settings = self._session.shell, self._session.settings
        children, carried, modules = self._run.children, self._chat.carried, self._chat.modules
        python = python_tool(
            shell, settings, children, self.capture, self.changes, carried, modules, self._reloads
        )
        self._notebook_tool = NotebookTool(self._session, self._run, self.changes, python)
        return {tool.name: tool for tool in (python, self._notebook_tool.as_tool())}

    def _lent_tools(self) -> dict[str, AnyTool]:
        """Another agent has its own for files and commands."""
        return {**self._of_kernel, self._jobs.name: self._jobs}

    def _turn_id(self) -> str:
        """Names its snapshot."""
        return self.changes.id

    def _reloads(self) -> bool:
        """Whether the user's edited modules are loaded again before its Python."""
        return True

    def _left_running(self) -> list[int]:
        running = [command.pid for command in self._commands if not command.gone.reached]
        return running + self._run.children.pids()

    def masked(self, text: str) -> str:
        return self._run.secrets.mask(clean(text))

    @asynccontextmanager
    async def _guarded(self, prompt: str) -> AsyncIterator[None]:
        """Keeps snapshots of the files, and says what changed however the work ends."""
        token = open_notebooks.set(self._notebook_tool.open_paths)
        files_are_known = False
        try:
            with self._guard:
                yield
        finally:
            open_notebooks.reset(token)
            self._chat.undo.share_kernel(self.changes.files)
            try:
                files_are_known = await self._guard.finish(self._left_running())
            finally:
                self._report(prompt, files_are_known)

    def _report(self, prompt: str, files_are_known: bool) -> None:
        if self.scope.signal.aborted:
            for line in still_running(self.changes.jobs):
                self._emit(Notice(line))
        if summary := self.changes.summary(by_title=True):
            self._emit(Notice(f"Changes: {'; '.join(summary)}."))
        if not files_are_known:
            self._emit(Notice("To see all that it did to files, run %truffle diff"))

    def _emit(self, event: Event) -> None:
        self.changes.follow(event)
        self.transcript.apply(event)

    def _note_job(self, job: Job) -> None:
        self.changes.jobs.append(job)
        self._note_work(job.command)

    def _note_work(self, work: object) -> None:
        if isinstance(work, Command):
            self._commands.append(work)
            self._guard.claim(work.pid)

    def _kill_all(self, error: TruffleError) -> None:
        """By force, since a writer that gets time to clean up would finish its write."""
        self._run.signal.abort(error)
        for scope in (self.scope, *(job.scope for job in self.changes.jobs)):
            scope.kill()

    def question(self) -> Question | None:
        return self._approval.question

    def answer(self, text: str) -> None:
        self._approval.answer(text)

    def refresh(self) -> None:
        super().refresh()
        for path, progress in self._run.running.copy().items():
            self.transcript.show_progress(path, progress())


def _has_unseen_jobs() -> bool:
    """One that is queued, or runs on another machine or in another folder, may write here too."""
    specs = (job.spec for job in all_jobs(math.inf) if not job.exit)
    return any(not each.agent_name and (each.on or each.slots or each.cwd) for each in specs)
