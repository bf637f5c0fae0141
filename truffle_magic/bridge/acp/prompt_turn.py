"""One turn of another agent: our prompt, and its reports, questions and calls until it answers."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.history import as_text, user_message
from truffle_magic.agent.run import Answer, Refused, Run
from truffle_magic.bridge.acp.client import AcpClient
from truffle_magic.bridge.acp.connection import Message
from truffle_magic.bridge.acp.history import HistoryWriter
from truffle_magic.bridge.acp.updates import AgentsCall, Updates
from truffle_magic.bridge.calls import RemoteExecution, instructions_for
from truffle_magic.bridge.tool_server import RemoteCall
from truffle_magic.core.abort import cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, Notice, Status, Steered
from truffle_magic.core.limits import KB
from truffle_magic.core.result import Image
from truffle_magic.core.text import map_strings, one_line, shorten

Ask = Callable[[str], Awaitable[Answer]]
"""Given a tool's name, awaits the user's answer."""
Inbox = asyncio.Queue[Message | RemoteCall | None]
"""None follows the agent's answer."""

_MAX_RECAP = 100 * KB
_ENDINGS = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of requests",
    "refusal": "refused to go on",
    "cancelled": "cancelled the turn",
}


class PromptTurn:
    def __init__(
        self, client: AcpClient, run: Run, conversation: Conversation, emit: Emit, ask: Ask
    ) -> None:
        assert client.connection
        self._client, self._connection = client, client.connection
        self._run, self._conversation, self._ask = run, conversation, ask
        self._history = history = HistoryWriter(conversation)

        def emit_to_both(event: Event) -> None:
            history.follow(event)
            emit(event)

        self._updates = Updates(run, emit_to_both)
        self._ending = ""

    async def answer(self, *prompt: str | Image) -> str:
        """A message that the user types meanwhile is sent once the agent has answered."""
        run, turns = self._run, self._conversation.turns
        await self._converse(self._what_it_lacks(), map_strings(run.secrets.mask, list(prompt)))
        while messages := run.steering.take():
            for text in messages:
                self._updates.emit(Steered(text))
            await self._converse([], messages)
        self._client.known = [turn.id for turn in turns]
        return self._history.answer

    def _what_it_lacks(self) -> list[str]:
        known = self._client.known
        parts = [] if known else [instructions_for(self._run.tools)]
        missed = self._conversation.turns[len(known) : -1]
        if text := as_text(m for turn in missed if not turn.is_set_aside for m in turn.messages):
            text = shorten(self._run.secrets.mask(text), _MAX_RECAP)
            parts.append(f"<earlier_turns>\n{text}\n</earlier_turns>")
        return parts

    async def _converse(self, lead: Sequence[str], parts: Sequence[str | Image]) -> None:
        self._conversation.add(user_message(*parts))
        blocks = [self._block(part) for part in (*lead, *parts) if part]
        for block in blocks[:-1]:
            if "text" in block:
                block["text"] += "\n\n"  # Some agents join blocks as they are.
        loop, inbox = asyncio.get_running_loop(), Inbox()

        def deliver(item: Message | RemoteCall) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(inbox.put_nowait, item)

        self._connection.listener = self._client.take_call = deliver
        self._updates.emit(Status(f"Waiting for {self._client.agent}"))
        try:
            with cancel_on_abort(self._run.signal):
                await self._follow(blocks, inbox)
        finally:
            self._connection.listener = self._client.take_call = None
            while not inbox.empty():
                if isinstance(late := inbox.get_nowait(), RemoteCall):
                    late.refuse("The turn is over.")
            self._updates.end()
            self._history.flush()
        if self._ending:
            self._updates.emit(Notice(f"{self._client.agent} {self._ending}."))

    async def _follow(self, blocks: list[Message], inbox: Inbox) -> None:
        """A call of ours that is under way when the agent answers runs to its end."""
        async with anyio.create_task_group() as calls, anyio.create_task_group() as questions:
            calls.start_soon(self._prompt, blocks, inbox)
            while item := await inbox.get():
                if isinstance(item, RemoteCall):
                    calls.start_soon(self._execute, item)
                else:
                    self._take_message(item, questions)
            self._connection.listener = self._client.take_call = None
            questions.cancel_scope.cancel()

    async def _prompt(self, blocks: list[Message], inbox: Inbox) -> None:
        session = self._connection.session
        try:
            reply = await self._connection.request(
                "session/prompt", sessionId=session, prompt=blocks
            )
            self._ending = _ENDINGS.get(str(reply.get("stopReason")), "")
        except TruffleError as error:
            self._run.signal.abort(error)
        inbox.put_nowait(None)

    def _block(self, part: str | Image) -> Message:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        if not (self._client.capabilities.get("promptCapabilities") or {}).get("image"):
            self._updates.emit(
                Notice(f"{self._client.agent} takes no images, so one was left out.")
            )
            return self._block("[An image was left out.]")
        data = base64.b64encode(part.data).decode()
        return {"type": "image", "data": data, "mimeType": part.media_type}

    def _take_message(self, message: Message, questions: TaskGroup) -> None:
        try:
            match message["method"], message.get("params"):
                case "session/update", {"update": dict(update)}:
                    self._updates.take(update)
                case "session/request_permission", dict(params):
                    options = {each["kind"]: each["optionId"] for each in params["options"][::-1]}
                    call = self._updates.call(params["toolCall"]["toolCallId"])
                    call.update(params["toolCall"])
                    questions.start_soon(self._permit, message["id"], call, options)
                case _:
                    self._connection.decline(message)
        except (LookupError, TypeError, AttributeError):
            self._run.signal.abort(self._connection.failure(json.dumps(message)))

    async def _permit(self, number: object, call: AgentsCall, options: dict[str, str]) -> None:
        """An answer for always would change the agent's own settings, so it is the last resort."""
        chosen = None
        try:
            async with self._run.asking_lock:
                call.update({}, asking=True)
                answer = await self._ask(call.name)
            if answer is True:
                chosen = options.get("allow_once", options.get("allow_always"))
                call.update({})
            else:
                chosen = options.get("reject_once")
                call.refuse(Refused(one_line(answer or ""), ""))
                if answer:  # ACP has no place for a reason.
                    self._run.steering.send(self._run.secrets.mask(answer))
        finally:
            outcome = {"outcome": "selected", "optionId": chosen} if chosen else None
            self._connection.send(
                id=number, result={"outcome": outcome or {"outcome": "cancelled"}}
            )

    async def _execute(self, call: RemoteCall) -> None:
        run = self._run
        execution = RemoteExecution(call, run, self._updates.emit, self._conversation.seen)
        given_up = TruffleError(
            f"{self._client.agent} gave up its {call.name} call, or ended, so the turn was "
            "stopped. If the call was too slow for it, ask it to start the work as a job."
        )
        call.status = f"Running {call.name}"
        # Code that holds the kernel can be ended only by a stop of the whole turn.
        stop = (lambda: None) if execution.only_reads else partial(run.signal.abort, given_up)
        unhook = call.abandoned.then(stop)
        try:
            with anyio.CancelScope() as scope, call.abandoned.calling_soon(scope.cancel):
                await execution.execute(run.signal)
        finally:
            unhook()
            execution.answer()
