"""Writes another agent's turn into our conversation, where it is saved and any model sees it."""

from dataclasses import replace

from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
)

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.history import tool_return
from truffle_magic.core.events import CallEnded, CallStarted, Event, ReplyEnded
from truffle_magic.core.text import INTERRUPTED, with_notes


class HistoryWriter:
    def __init__(self, conversation: Conversation) -> None:
        self.answer = ""
        """The last thing that the agent said."""
        self._conversation = conversation
        self._said: list[ModelResponsePart] = []
        self._started: dict[str, CallStarted] = {}

    def follow(self, event: Event) -> None:
        match event:
            case ReplyEnded(response) if response.text and response.text.strip():
                self.answer = response.text
                self._said.append(TextPart(self.answer))
            case CallStarted():
                self._started[event.id] = event
            case CallEnded(call_id, result, outcome):
                call = self._started.pop(call_id)
                self._said.append(ToolCallPart(call.name, dict(call.arguments), call_id))
                self.flush()
                ending = INTERRUPTED if outcome == "interrupted" else ""
                result = replace(result, text=with_notes(result.text, *result.notes, ending))
                returned = tool_return(call_id, call.name, result, outcome)
                self._conversation.add(ModelRequest([returned]))

    def flush(self) -> None:
        said, self._said = self._said, []
        if said:
            self._conversation.add(ModelResponse(said))
