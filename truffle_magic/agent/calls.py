"""Runs the calls of one reply in order, and gives each exactly one result."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby

import anyio
from pydantic_ai.messages import ToolReturnPart

from truffle_magic.agent.consent import split_intent
from truffle_magic.agent.failures import Failure
from truffle_magic.agent.history import ToolCall, tool_return
from truffle_magic.agent.invoke import failure, invoke
from truffle_magic.agent.run import Answer, Refused, Run
from truffle_magic.agent.schema import checked_arguments
from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import CallEnded, CallStarted, Emit, Outcome
from truffle_magic.core.result import Result
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import INTERRUPTED, clean, map_strings, one_line, with_notes
from truffle_magic.core.tool import AnyTool, Call, Intent
from truffle_magic.core.traits import Traits
from truffle_magic.core.work import Work
from truffle_magic.process.command import Command
from truffle_magic.secrets.masking import MASK

_NOT_RUN = Result("Not run.")


class Execution:
    """One call, from being asked for to having a result."""

    def __init__(
        self,
        request: ToolCall,
        tools: Mapping[str, AnyTool],
        run: Run,
        emit: Emit,
        callers: tuple[str, ...],
        seen: SeenFiles,
        delegate: Callable[[str, Call], Awaitable[str]] | None = None,
    ) -> None:
        self._request, self._tools, self._run, self._emit = request, tools, run, emit
        self._call = Call(
            limits=run.limits,
            adopt=self._adopt,
            change_lock=run.change_lock,
            delegate=delegate,
            approve=self._approve if run.approve else None,
            confirm=self._confirm,
            guard=run.guard,
            seen=seen,
            is_steered=lambda: run.steering.is_urgent,
        )
        tool = tools.get(request.name)
        self._traits = tool.traits_for(request.arguments) if tool else Traits()
        self.finished = anyio.Event()
        self._path = (*callers, request.id)
        self._started: CallStarted | None = None
        self._held: Result | None = _NOT_RUN
        """What shows in place of the tool's own output, while the call may not go ahead."""
        self._work: list[Work] = []
        self._returned: ToolReturnPart | None = None
        self._is_malformed = False
        self.failure: Failure | None = None

    @property
    def runs_alone(self) -> bool:
        return self._traits.runs_alone

    @property
    def only_reads(self) -> bool:
        return self._traits.changes == "nothing"

    async def execute(self, signal: AbortSignal) -> None:
        try:
            if not signal.aborted:
                await self._execute(signal)
        finally:
            self.finished.set()

    async def _execute(self, signal: AbortSignal) -> None:
        self._announce()
        try:
            tool, arguments, intent = await self._admit()
            is_guarded = self._traits.changes not in ("nothing", "files")
            async with self._run.guard(intent, self._call) if is_guarded else nullcontext():
                signal.raise_if_aborted()
                self._held = None
                result = await invoke(tool, arguments, signal, self._call, self._run.children)
                self._call.report(lambda: result)  # For a stop while the guard is saving files.
        except TruffleError as error:
            result = failure(error)
        except Aborted as aborted:
            # Where a tool raised it unprompted, it still ends the turn.
            self._run.signal.abort(aborted.reason)
            return
        if signal.aborted:
            self._end(result, "interrupted")
        else:
            self._end(result, "failed" if result.failed else "success")
            self._note_leftovers()

    def _adopt(self, work: Work) -> None:
        self._work.append(work)
        self._run.scope.add(work)
        self._run.on_adopt(work)

    def _note_leftovers(self) -> None:
        assert self._started
        source = str(self._started.arguments.get(self._traits.look.source, self._started.name))
        commands = [work.gone for work in self._work if isinstance(work, Command)]
        self._run.children.note_call(one_line(source[:1_000], 80), commands)

    def settle(self) -> ToolReturnPart:
        """The result. A call that has none yet gets its output so far, marked as interrupted."""
        if self._returned is not None:
            return self._returned
        if not self._started:
            self._announce()
        return self._end(self._held or self._call.progress(), "interrupted")

    async def _admit(self) -> tuple[AnyTool, dict[str, object], Intent]:
        if self._run.before_call:
            await self._run.before_call(self._request.id)
        try:
            tool, arguments, intent = self._understand()
        except TruffleError:
            self._is_malformed = True
            raise
        if self._traits.changes == "files":
            if mask := MASK.search(repr({**arguments, "path": None})):
                raise TruffleError(
                    f"{mask[0]} stands for a secret, and writing it would destroy the real value. "
                    "Use edit on the text around it."
                )
        elif self._traits.changes != "nothing":
            await self._approve(Result())
            self._held = _NOT_RUN
        return tool, arguments, intent

    def _understand(self) -> tuple[AnyTool, dict[str, object], Intent]:
        request = self._request
        tool = self._tools.get(request.name)
        if tool is None:
            known = ", ".join(self._tools) or "none"
            raise TruffleError(f"There is no tool named {request.name}. The tools are: {known}.")
        if request.fault:
            raise TruffleError(request.fault)
        intent, arguments = split_intent(tool, request.arguments)
        return tool, checked_arguments(tool, arguments), intent

    async def _approve(self, preview: Result) -> None:
        if self._run.approve and self._started:
            await self._ask(partial(self._run.approve, self._started), preview)

    async def _confirm(self, question: str, cause: str, cure: str) -> None:
        async def ask() -> Answer:
            answer = await self._run.confirm(question) if self._run.confirm else None
            if answer is None:
                raise TruffleError(
                    f"Not run: {cause}, and there is no one to ask here. To run it, {cure}."
                )
            return answer

        held = self._held
        await self._ask(ask, Result())
        self._held = held

    async def _ask(self, ask: Callable[[], Awaitable[Answer]], preview: Result) -> None:
        self._held = _NOT_RUN
        async with self._run.asking_lock:
            self._held = replace(preview, asking=True)
            try:
                answer = await ask()
            finally:
                self._held = _NOT_RUN
        if isinstance(answer, str) or not answer:
            raise Refused(one_line(answer) if isinstance(answer, str) else "", preview.diff)
        self._held = None

    def _announce(self) -> None:
        request, mask = self._request, self._run.secrets.mask
        arguments = map_strings(lambda text: mask(clean(text)), request.arguments)
        self._started = CallStarted(request.id, request.name, arguments, self._traits)
        self._run.running[self._path] = self._progress
        self._emit(self._started)

    def _progress(self) -> Result:
        return (self._held or self._call.progress()).made_safe(self._run.secrets, unfinished=True)

    def _end(self, result: Result, outcome: Outcome) -> ToolReturnPart:
        stopped = outcome == "interrupted"
        result = replace(result, notes=(*result.notes, *self._call.notes))
        result = result.made_safe(self._run.secrets, unfinished=stopped)
        sent = result.text
        if result.notes:
            sent = with_notes(sent, *(f"[{note}]" for note in result.notes))
        if stopped:
            sent = f"{sent.rstrip()}\n{INTERRUPTED}".lstrip()
        request = self._request
        self._returned = tool_return(request.id, request.name, replace(result, text=sent), outcome)
        if outcome == "failed":
            self.failure = Failure(request, result.text, self._is_malformed)
        del self._run.running[self._path]
        self._emit(CallEnded(request.id, result, outcome, ran=self._held is None))
        return self._returned


async def execute_all(executions: Sequence[Execution], signal: AbortSignal) -> None:
    for batch in _batches(executions):
        async with anyio.create_task_group() as group:
            for execution in batch:
                group.start_soon(execution.execute, signal)
            try:
                for execution in batch:
                    await execution.finished.wait()
            except anyio.get_cancelled_exc_class():
                # The group is about to wait for its tasks, and only the signal reaches a thread.
                signal.abort()
                raise
        signal.raise_if_aborted()


def _batches(executions: Sequence[Execution]) -> Iterator[list[Execution]]:
    for alone, neighbours in groupby(executions, key=lambda execution: execution.runs_alone):
        if alone:
            yield from ([execution] for execution in neighbours)
        else:
            yield list(neighbours)
