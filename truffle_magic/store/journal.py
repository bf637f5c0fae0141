"""Saves a conversation as it goes, and reads it back.

Each turn names its parent, so the file is a tree. Running a cell again starts a branch, and so
does a second kernel: neither overwrites anything.
"""

import ast
import json
import os
from contextlib import suppress
from dataclasses import asdict, replace

from pydantic import TypeAdapter
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
)

from truffle_magic.agent.conversation import Compaction, Conversation, Turn
from truffle_magic.agent.history import tool_return
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import INTERRUPTED
from truffle_magic.notebook.record import Execution
from truffle_magic.secrets.masking import Secrets
from truffle_magic.store.lines import Line, LinesFile

_LOST = Result(f"The kernel ended during this call, so its effects are unknown.\n{INTERRUPTED}")
_STATE = TypeAdapter(tuple[Compaction, list[str], list[str]])
_CALLS_IN_A_TURN = 1_000_000
_RAN = TypeAdapter(list[Execution])


class Journal:
    """What cannot be written is kept and tried again, so the file never has a gap."""

    def __init__(self, file: LinesFile) -> None:
        self.file = file
        self.fault: TruffleError | None = None
        """Why the latest write failed."""
        self._was_made = False
        self._known: set[str] = set()
        self._unwritten: list[Line] = []
        self._secrets = Secrets.from_environment()

    @property
    def is_gone(self) -> bool:
        """It was deleted. A file that could not be made yet has lost nothing."""
        return self._was_made and not os.path.exists(self.file.path)

    def add_message(self, conversation: Conversation, message: ModelMessage) -> None:
        """`message` is the latest of the conversation."""
        turn = conversation.turns[-1]
        if turn.id in self._known:
            self._unwritten += _message_lines(turn, [message])
        self._write(conversation)

    def checkpoint(self, conversation: Conversation) -> None:
        """Save the state of the last turn, and that it is the last."""
        turn = conversation.turns[-1] if conversation.turns else None
        self._write(conversation, _state_line(turn) if turn else {"type": "head", "turn": None})

    def load(self) -> tuple[Conversation, list[str]]:
        """The conversation, and a warning if part of the file is damaged."""
        reader, damaged = _Reader(), list[int]()
        for number, line in self.file.read(damaged):
            try:
                reader.apply(line or {})
            except (LookupError, TypeError, ValueError):
                damaged.append(number)
        self._known, self._was_made = set(reader.turns), True
        conversation = reader.conversation(is_damaged=bool(damaged))
        if not damaged:
            return conversation, []
        where = ", ".join(map(str, damaged[:5]))
        return conversation, [f"Skipped a torn or damaged line of {self.file.name}: line {where}."]

    def _write(self, conversation: Conversation, *last: Line) -> None:
        turns = conversation.turns
        first_new = len(turns)
        while first_new and turns[first_new - 1].id not in self._known:
            first_new -= 1
        for n in range(first_new, len(turns)):
            self._known.add(turns[n].id)
            self._unwritten += _turn_lines(turns[n], turns[n - 1] if n else None)
        self._unwritten += last
        try:
            if not self._was_made:
                os.makedirs(os.path.dirname(self.file.path), mode=0o700, exist_ok=True)
            self.file.append(self._unwritten, self._secrets)
        except TruffleError as error:
            self.fault = error
        except OSError as error:
            self.fault = TruffleError(f"Cannot make {error.filename}: {error.strerror}.")
        else:
            self._unwritten, self.fault, self._was_made = [], None, True


class _Reader:
    def __init__(self) -> None:
        self.turns: dict[str, Turn] = {}
        self._parents: dict[str, str | None] = {}
        self._head: str | None = None
        self._replaced: dict[str, str | None] = {}
        """For a turn that dropped others, the last of them."""

    def apply(self, line: Line) -> None:
        if "truffle" in line:
            return
        kind, turn_id = line["type"], line["turn"]
        if kind == "turn" and turn_id not in self.turns:
            parent = self.turns[line["parent"]] if line["parent"] else Turn("")
            self._parents[turn_id] = line["parent"]
            if self._head != line["parent"]:
                self._replaced[turn_id] = self._head
            self.turns[turn_id] = Turn(
                str(line["prompt"]), line["cell"], turn_id, compaction=parent.compaction
            )
        elif kind == "message":
            # As JSON, or images would not be decoded from base64.
            messages = ModelMessagesTypeAdapter.validate_json(json.dumps([line["message"]]))
            self.turns[turn_id].messages += messages
        elif kind == "head" and turn_id is not None:
            turn = self.turns[turn_id]
            state = line["compaction"], line["effects"], line.get("code", [])
            turn.compaction, turn.effects, code = _STATE.validate_python(state)
            if "code" in line:
                first = list(self.turns).index(turn_id) * _CALLS_IN_A_TURN
                turn.ran = [
                    _from_version_1(each, turn_id, first + n) for n, each in enumerate(code)
                ]
            else:
                turn.ran = _RAN.validate_python(line["ran"])
        elif kind != "head":
            raise ValueError(kind)
        self._head = turn_id

    def conversation(self, *, is_damaged: bool) -> Conversation:
        for turn in self.turns.values():
            turn.messages = _mended(turn.messages)
        for turn in self.turns.values():
            if is_damaged and turn.compaction.summarised:
                sent = (each for each in self._chain(turn.id) if not each.is_set_aside)
                messages = [message for each in sent for message in each.messages]
                turn.compaction = _between_steps(turn.compaction, messages)
        head = self._head
        while head in self._replaced and not self.turns[head].is_answered:  # Its kernel died.
            head = self._replaced[head]
        conversation = Conversation()
        conversation.turns = self._chain(head)
        # A turn with no reply had failed or been stopped, and was taken out again.
        answered = [turn.id for turn in self.turns.values() if turn.is_answered]
        cells = (self.turns[turn_id].cell_id for turn_id in answered)
        conversation.cells = list(dict.fromkeys(c for c in cells if c and isinstance(c, str)))
        inner = {*map(self._parents.get, answered), *(turn.id for turn in conversation.turns)}
        conversation.branches = [self._chain(tip) for tip in answered if tip not in inner]
        return conversation

    def _chain(self, turn_id: str | None) -> list[Turn]:
        chain = []
        while turn_id:
            chain.append(self.turns[turn_id])
            turn_id = self._parents[turn_id]
        return chain[::-1]


def _from_version_1(stored: str, turn_id: str, place: int) -> Execution:
    """It has only the agent's code, with the facts in a comment at its end."""
    execution = Execution("agent", stored, facts={"unknown"}, turn=turn_id, at=place)
    source, mark, facts = stored.rpartition("\n# truffle: ")
    with suppress(ValueError, TypeError):
        if mark:
            execution.facts, execution.source = set(map(str, json.loads(facts))), source
    if "failed" in execution.facts:  # In its last statement, which is a loop or a block.
        with suppress(SyntaxError):
            execution.finished = len(ast.parse(source).body) - 1
            execution.outcome = "failed"
    return execution


def _between_steps(compaction: Compaction, messages: list[ModelMessage]) -> Compaction:
    """It counts messages, so after a lost one it could part a call from its result."""
    cut = min(compaction.summarised, len(messages))
    if any(
        part.part_kind == "tool-return" for each in messages[cut : cut + 1] for part in each.parts
    ):
        cut -= 1
    return replace(compaction, summarised=cut)


def _mended(messages: list[ModelMessage]) -> list[ModelMessage]:
    """With a result for each call that a crash left without, and no result without its call."""
    mended: list[ModelMessage] = []
    for message in [*messages, None]:
        last = mended[-1] if mended else None
        calls = last.tool_calls if isinstance(last, ModelResponse) else []
        parts = message.parts if isinstance(message, ModelRequest) else []
        answered = [part.tool_call_id for part in parts if part.part_kind == "tool-return"]
        fits = answered == [call.tool_call_id for call in calls]
        if calls and not fits:
            lost = [tool_return(c.tool_call_id, c.tool_name, _LOST, "interrupted") for c in calls]
            mended.append(ModelRequest(lost))
        if message and (fits or not answered):
            mended.append(message)
    return mended


def _turn_lines(turn: Turn, parent: Turn | None) -> list[Line]:
    start = {"type": "turn", "turn": turn.id, "parent": parent and parent.id}
    start |= {"cell": turn.cell_id, "prompt": turn.prompt}
    state = [_state_line(turn)] if len(turn.messages) > 1 else []
    return [start, *_message_lines(turn, turn.messages), *state]


def _message_lines(turn: Turn, messages: list[ModelMessage]) -> list[Line]:
    encoded = ModelMessagesTypeAdapter.dump_python(messages, mode="json", fallback=repr)
    return [{"type": "message", "turn": turn.id, "message": each} for each in encoded]


def _state_line(turn: Turn) -> Line:
    state: Line = {"compaction": asdict(turn.compaction), "effects": turn.effects}
    state["ran"] = _RAN.dump_python(turn.ran, mode="json", exclude_defaults=True)
    return {"type": "head", "turn": turn.id, **state}
