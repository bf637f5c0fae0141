"""Plays a recorded turn's replies, in their recorded order, while the tools run for real."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NoReturn

import anyio
from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ToolCallPart

from truffle_magic.agent.run import Run, recorded_refusal
from truffle_magic.core import events
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import WAIT_CUT_SHORT
from truffle_magic.models.replier import Request
from truffle_magic.models.usage import Usage
from truffle_magic.store.steps import Message, RecordedTurn, Reply, Returned, digest, place_of


class Replay:
    def __init__(self, turn: RecordedTurn, run: Run, *, strict: bool) -> None:
        self._turn, self._run, self._strict = turn, run, strict
        self._results = {step.call: step for step in turn.steps if isinstance(step, Returned)}
        self._unplayed: dict[str, deque[tuple[int, Reply]]] = defaultdict(deque)
        self._pending: dict[int, None] = {}
        """The steps that had finished, by number. Each happens once all before it have."""
        self._within: dict[str, list[int]] = defaultdict(list)
        """By a call's place, its result and the steps of its sub-agents."""
        for n, step in enumerate(turn.steps):
            if isinstance(step, Reply):
                self._unplayed[step.agent].append((n, step))
            if not isinstance(step, Message) and getattr(step, "outcome", None) != "interrupted":
                self._pending[n] = None
                own = step.agent if isinstance(step, Reply) else step.call
                for place in accumulate(own.split("/"), "{}/{}".format):
                    self._within[place].append(n)
        self.differences: list[str] = []
        """What was not as recorded, as phrases such as ``the result of read``."""
        self.is_out_of_step = False
        """A cell has run sooner than it did for the author, so results cannot be compared."""
        self.changed_twice: list[str] = []
        """The files that had the turn's change already, and so were put back."""
        self._cut_short = digest(WAIT_CUT_SHORT)
        self._messages = _messages_by_reply(turn)
        run.steering.replay(self._messages[0])
        self._progress: anyio.Event | None = None
        self._calls: dict[str, tuple[str, str]] = {}
        self.replier = _Replier(self)
        run.is_replayed, run.before_call = True, self._before_call
        # The recording holds the order and the end, which narrower limits would get in the way of.
        plenty = len(turn.steps) + 1
        run.limits = replace(
            run.limits, max_parallel_agents=plenty, max_requests=plenty, max_cost=None
        )

    def check(self, event: events.Event) -> str | None:
        """Note a call's end. Returns a warning if its result is not the recorded one."""
        _, event = events.unwrap(event)
        if not isinstance(event, events.CallEnded):
            return None
        place, name = self._calls[event.id]
        self._settle(self._within[place])
        recorded = self._results.get(place)
        if self.is_out_of_step and name == "python":
            return None
        if event.outcome == "interrupted" or not (recorded and recorded.sha256):
            return None
        result = event.result
        texts = {result.text, result.plain or result.text}
        if result.skipped or recorded.sha256 in map(digest, texts):
            return None
        was = "" if recorded.text is None else f" It was: {one_line(recorded.text, 200)}"
        return self._differs(f"result of {name}", was)

    def check_attached(self, sha256: str | None) -> str | None:
        """Returns a warning if what the prompt attaches is not what the model was sent."""
        return None if self._turn.start.attached in (None, sha256) else self._differs("attachment")

    def note_other_values(self, names: str) -> None:
        """After the last reply, when an abort would come too late."""
        if self._strict:
            raise TruffleError(
                f"The value of {names} differs from the recording. "
                "Record it again, or drop --strict."
            )
        self.differences.append(f"the value of {names}")

    def _differs(self, what: str, more: str = "") -> str | None:
        warning = f"The {what} differs from the recording.{more}"
        if self._strict:
            self._run.signal.abort(TruffleError(f"{warning} Record it again, or drop --strict."))
            return None
        self.differences.append(f"the {what}")
        return warning

    async def next_reply(self, agent: str, number: int, emit: Emit) -> ModelResponse:
        if not self._unplayed[agent]:
            await self._break_off(agent)
        step, reply = self._unplayed[agent].popleft()
        while step in self._pending and step != next(iter(self._pending)):
            await self._next_step()
        if reply.thinking:
            emit(events.ThinkingDelta(reply.thinking))
        if reply.text:
            emit(events.TextDelta(reply.text))
        self._settle([step])
        if reply.cut_by == "stop":
            await self._break_off(agent)
        if not agent:
            self._run.steering.replay(self._messages[number])
        parts: list[ModelResponsePart] = [TextPart(reply.text)] if reply.text else []
        for n, call in enumerate(reply.calls, 1):
            call_id = f"replay_{os.urandom(8).hex()}"
            self._calls[call_id] = place_of(agent, number, n), one_line(call.name, 64)
            parts.append(ToolCallPart(call.name, call.arguments, call_id))
        self._unorder_if_a_tool_is_missing(reply, number)
        return ModelResponse(parts, model_name=self._turn.start.model, finish_reason=reply.cut_by)

    def _unorder_if_a_tool_is_missing(self, reply: Reply, number: int) -> None:
        """Its call runs alone, so calls that once ran side by side would wait for each other."""
        missing = False
        for n, call in enumerate(reply.calls, 1):
            place = place_of(reply.agent, number, n)
            recorded = self._results.get(place)
            had_run = recorded is None or recorded.outcome != "refused"
            missing |= had_run and call.name not in self._run.tools
            if missing:
                self._settle(self._within[place])

    async def _before_call(self, call_id: str) -> None:
        place, _ = self._calls[call_id]
        if (recorded := self._results.get(place)) is None:
            return
        if recorded.outcome == "refused":
            raise recorded_refusal(recorded.text or "Not run, as in the recording.", recorded.diff)
        if recorded.sha256 == self._cut_short:
            self._run.steering.is_urgent = True
        # A stopped sub-agent's finished steps still run.
        if recorded.outcome == "interrupted" and self._pending.keys().isdisjoint(
            self._within[place]
        ):
            await self._stop()

    async def _break_off(self, agent: str) -> NoReturn:
        end, call = self._turn.end, self._results.get(agent)
        if call and call.outcome != "interrupted":
            raise TruffleError(call.text or "The sub-agent failed here in the recording.")
        if end.outcome == "stopped":
            await self._stop()
        raise TruffleError(end.error or "The recorded turn has no further reply. Record it again.")

    async def _stop(self) -> NoReturn:
        while self._pending:
            await self._next_step()
        error = self._turn.end.error
        self._run.signal.abort(TruffleError(error) if error else None)
        await anyio.sleep_forever()
        raise AssertionError("unreachable")

    async def _next_step(self) -> None:
        self._progress = self._progress or anyio.Event()
        await self._progress.wait()

    def _settle(self, steps: Iterable[int]) -> None:
        for step in steps:
            self._pending.pop(step, None)
        if self._progress:
            self._progress.set()
            self._progress = None


@dataclass
class _Replier:
    replay: Replay
    agent: str = ""
    replies: int = 0
    context_window: None = None

    async def reply(self, request: Request, emit: Emit) -> ModelResponse:
        self.replies += 1
        return await self.replay.next_reply(self.agent, self.replies, emit)

    def usage_of(self, response: ModelResponse) -> Usage:
        return Usage()

    def for_sub_agent(self, call_index: int) -> _Replier:
        return _Replier(self.replay, place_of(self.agent, self.replies, call_index + 1))


def _messages_by_reply(turn: RecordedTurn) -> list[list[str]]:
    """What the user typed before the first reply of the cell's own agent, and after each."""
    messages: list[list[str]] = [[]]
    for step in turn.steps:
        if isinstance(step, Message):
            messages[-1].append(step.text)
        elif isinstance(step, Reply) and not step.agent:
            messages.append([])
    return messages
