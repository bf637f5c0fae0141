"""Turns what an agent reports into our events."""

import asyncio
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from truffle_magic.agent.run import Refused, Run
from truffle_magic.bridge.calls import new_call_id
from truffle_magic.bridge.tool_server import SERVER_NAME
from truffle_magic.core import events
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.core.limits import KB
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean, map_strings, shorten, with_notes
from truffle_magic.core.traits import Look, Traits
from truffle_magic.files.diff import unified_diff
from truffle_magic.undo.snapshots.summary import shown_path

_SECONDS_BETWEEN_MASKS = 0.1
_NOT_ENDED = "[This had not ended when the agent answered.]"
_MAX_PRINTED = 200 * KB
_OUTCOMES: dict[object, events.Outcome] = {"completed": "success", "failed": "failed"}
_PLAN_MARKS = {"completed": "✓", "in_progress": "●"}
_TITLED = Look(subject="title")
_READS = Traits(changes="nothing", look=replace(_TITLED, folded=True))
_TRAITS = {
    **dict.fromkeys(["read", "search", "fetch", "think"], _READS),
    **dict.fromkeys(["edit", "delete", "move"], Traits(changes="files", look=_TITLED)),
    "execute": Traits(look=Look(source="command", language="bash")),
}
_OURS = re.compile(
    rf"(?:mcp[._]+)?{SERVER_NAME}[\W_]+(?P<after>[a-z]+)(?:__.*)?"
    rf"|(?P<before>[a-z]+) \({SERVER_NAME} MCP Server\).*",
    re.DOTALL,
)
_FENCED = re.compile(r"\s*(```+)\w*\n(.*)\n\1\s*", re.DOTALL)


class Text:
    """An agent reads files by itself, so what it says may hold a key, split between chunks."""

    def __init__(self, run: Run, emit: events.Emit) -> None:
        self._secrets, self._emit = run.secrets, emit
        self._chunks: list[str] = []
        self._shown, self._is_thought = "", False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chunk: str, *, is_thought: bool) -> None:
        if is_thought != self._is_thought:
            self.end()
        if not self._chunks:
            self._secrets.expect_changes()
            self._emit(events.RequestStarted())
        self._chunks.append(chunk)
        self._is_thought = is_thought
        loop = asyncio.get_running_loop()
        self._timer = self._timer or loop.call_later(_SECONDS_BETWEEN_MASKS, self._show, True)

    def end(self, *, unfinished: bool = False) -> None:
        if self._chunks:
            self._show(unfinished)
            part = (ThinkingPart if self._is_thought else TextPart)(self._shown)
            self._chunks, self._shown = [], ""
            self._emit(events.ReplyEnded(ModelResponse([part])))

    def _show(self, unfinished: bool) -> None:
        if self._timer:
            self._timer.cancel()
        text = self._secrets.mask(clean("".join(self._chunks)), unfinished=unfinished)
        if not text.startswith(self._shown):
            self._emit(events.ReplyDiscarded())
            self._shown = ""
        delta = events.ThinkingDelta if self._is_thought else events.TextDelta
        self._emit(delta(text.removeprefix(self._shown)))
        self._shown, self._timer = text, None


class AgentsCall:
    """One of the agent's own calls. Each report of it gives only the fields that have changed."""

    def __init__(self, run: Run, emit: events.Emit) -> None:
        self.fields: dict[str, Any] = {}
        self.is_over = False
        self.our_tool = self._printed = ""
        self._run, self._emit, self._id = run, emit, new_call_id()
        self._started: events.CallStarted | None = None
        self._result = Result()

    @property
    def name(self) -> str:
        kind = self.fields.get("kind")
        return self.our_tool or (
            "bash" if kind == "execute" else kind if kind in _TRAITS else "tool"
        )

    def update(self, fields: Mapping[str, Any], *, asking: bool = False) -> None:
        self.fields |= {name: value for name, value in fields.items() if value is not None}
        self._take_extensions(fields.get("_meta") or {})
        if self.our_tool and not asking:  # It shows when it reaches our tool.
            if self._started:
                del self._run.running[self._id,]
                self._emit(events.CallWithdrawn(self._id))
                self._started = None
        elif not self.is_over:
            self._result = replace(self._output(), asking=asking)
            self._show()
            if not asking and (outcome := _OUTCOMES.get(self.fields.get("status"))):
                self.end(outcome)

    def refuse(self, refusal: Refused) -> None:
        self._result = replace(refusal.result, diff=self._result.diff)
        self.end("failed", ran=False)

    def leave(self) -> None:
        """The turn is over. Unless it was stopped, a command may run on."""
        if self._run.signal.aborted or self._result.asking:
            self.end("interrupted")
        else:
            self._result = replace(self._result, text=with_notes(self._result.text, _NOT_ENDED))
            self.end("success")

    def end(self, outcome: events.Outcome, *, ran: bool = True) -> None:
        if self._started:
            ran &= not self._result.asking
            result = replace(self._result, asking=False, failed=outcome == "failed")
            result = self._safe(result, unfinished=outcome == "interrupted")
            del self._run.running[self._id,]
            self._emit(events.CallEnded(self._id, result, outcome, ran))
        self._started, self.is_over = None, True

    def _show(self) -> None:
        secrets, (arguments, traits) = self._run.secrets, self._arguments()
        arguments = map_strings(lambda text: secrets.mask(clean(text)), arguments)
        started = events.CallStarted(self._id, self.name, arguments, traits)
        if started != self._started:
            self._started = started
            self._emit(started)
        self._run.running[self._id,] = lambda: self._safe(self._result, unfinished=True)

    def _arguments(self) -> tuple[dict[str, Any], Traits]:
        title, given = str(self.fields.get("title", "")), self.fields.get("rawInput")
        given = given if isinstance(given, dict) else {}
        if self.our_tool and given:
            given = given["arguments"] if isinstance(given.get("arguments"), dict) else given
            return given, self._run.tools[self.our_tool].traits_for(given)
        traits = _TRAITS.get(self.fields.get("kind", ""), Traits(look=_TITLED))
        if self.name != "bash":
            return {**given, "title": title}, traits
        command = given.get("command") or title
        return {"command": command if isinstance(command, str) else shlex.join(command)}, traits

    def _output(self) -> Result:
        limits, texts, diffs = self._run.limits, [], []
        for item in self.fields.get("content", ()):
            match item:
                case {"type": "content", "content": {"text": str(text)}}:
                    texts.append(fenced[2] if (fenced := _FENCED.fullmatch(text)) else text)
                case {"type": "diff", "path": str(path), "newText": str(new)}:
                    name = shown_path(path, real_working_folder())
                    old = item.get("oldText")  # Either may be only a part of the file.
                    diffs.append(unified_diff(name, old and _ended(old), _ended(new), limits))
        match self.fields.get("rawOutput"):
            case str(text) | {"formatted_output": str(text)} | {"output": str(text)} if not texts:
                texts.append(text)
        return Result(self._printed or "\n".join(texts), diff="".join(diffs))

    def _safe(self, result: Result, *, unfinished: bool) -> Result:
        """Masked before it is cut, which could split a key."""
        result = result.made_safe(self._run.secrets, unfinished=unfinished)
        text = shorten(result.text, self._run.limits.max_result_bytes)
        return replace(
            result, text=text, shown=result.shown or ((text,) if result.failed else None)
        )

    def _take_extensions(self, extensions: Mapping[str, Any]) -> None:
        """ACP has no word for a command's output, or for the MCP tool that is called.

        So only the display relies on `our_tool`.
        """
        chunk = extensions.get("terminal_output_delta") or extensions.get("terminal_output") or {}
        self._printed += chunk.get("data", "")
        if len(self._printed) > _MAX_PRINTED:
            self._printed = self._printed[-_MAX_PRINTED // 2 :].partition("\n")[2]
        labels = [
            extensions.get("toolName"),
            *map(self.fields.get, ("name", "title", "toolCallId")),
        ]
        for found in filter(None, (_OURS.fullmatch(str(label)) for label in labels)):
            if (name := found["after"] or found["before"]) in self._run.tools:
                self.our_tool = name


class Updates:
    """For one turn, on its event loop."""

    def __init__(self, run: Run, emit: events.Emit) -> None:
        self._run, self._emit = run, emit
        self._text = Text(run, emit)
        self._calls: dict[str, AgentsCall] = {}

    def emit(self, event: events.Event) -> None:
        """Any event but text, which it ends."""
        self._text.end()
        self._emit(event)

    def take(self, update: Mapping[str, Any]) -> None:
        match update.get("sessionUpdate"), update:
            case "agent_message_chunk" | "agent_thought_chunk" as kind, {"content": dict(content)}:
                text = content.get("text", content.get("uri", f"[{content.get('type')}]"))
                self._text.add(str(text), is_thought=kind == "agent_thought_chunk")
            case "tool_call" | "tool_call_update" as kind, {"toolCallId": str(name)}:
                if kind == "tool_call" and self.call(name).is_over:  # Some use an id again.
                    del self._calls[name]
                self.call(name).update(update)
            case "plan", {"entries": list(entries)}:
                self._show_plan(entries)

    def call(self, name: str) -> AgentsCall:
        if name not in self._calls:
            self._calls[name] = AgentsCall(self._run, self.emit)
        return self._calls[name]

    def end(self) -> None:
        self._text.end(unfinished=self._run.signal.aborted)
        while self._calls:
            self._calls.popitem()[1].leave()

    def _show_plan(self, entries: list[Mapping[str, str]]) -> None:
        steps = [f"{_PLAN_MARKS.get(each['status'], '○')} {each['content']}" for each in entries]
        result, name = Result("\n".join(steps)).made_safe(self._run.secrets), new_call_id()
        self.emit(events.CallStarted(name, "plan", {}, Traits(changes="nothing")))
        self.emit(events.CallEnded(name, result, "success"))


def _ended(text: str) -> str:
    return text and text.removesuffix("\n") + "\n"
