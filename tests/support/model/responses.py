"""OpenAI's Responses.

A reasoning item and the item after it must be sent back together. The second one's id ends in
`_after_` and the first one's id, so that the server can check the pair without remembering it.
"""

from itertools import pairwise

from tests.support.model import chat, stream
from tests.support.model.request import Message, check, read_arguments, read_content, require
from tests.support.model.script import Error
from tests.support.model.stream import sign, without_none

NAMES_EVENTS = True
_TEXT_TYPES = {"input_text", "output_text"}
_PREFIXES = {"text": "msg", "think": "rs", "call": "fc"}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}

error_body = chat.error_body


def read(request):
    body, messages = request.body, request.messages
    request.tools = [tool["name"] for tool in body.get("tools", [])]
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    system = [body.get("instructions")]
    for item in items:
        kind = item.get("type", "message")
        if kind == "function_call":
            call = item["call_id"], item["name"], read_arguments(item["arguments"])
            _assistant_turn(messages).calls.append(call)
        elif kind == "function_call_output":
            content = read_content(item["output"], _TEXT_TYPES, "input_image")
            messages.append(Message("tool", call_id=item["call_id"], **content))
        elif kind != "reasoning":
            content = read_content(item["content"], _TEXT_TYPES, "input_image")
            if item["role"] == "assistant":
                require(content["text"], "An assistant message must not be empty.")
                _assistant_turn(messages).text += content["text"]
            elif item["role"] == "user":
                messages.append(Message("user", **content))
            else:
                system.append(content["text"])
    request.system = "\n".join(filter(None, system))
    _check_reasoning(items)
    if body.get("store") is False:
        _check_stateless(items, body.get("include") or [])
    check(request, id_pattern=r"\S{1,64}", name_pattern=r"[a-zA-Z0-9_-]{1,64}")


def _assistant_turn(messages):
    if not messages or messages[-1].role != "assistant":
        messages.append(Message("assistant"))
    return messages[-1]


def _check_reasoning(items):
    ids = [item["id"] for item in items if item.get("id")]
    require(len(set(ids)) == len(ids), f"Item ids must be unique: {ids}")
    for item, following in pairwise([{}, *items, {}]):
        _, _, needed = (following.get("id") or "").partition("_after_")
        require(
            not needed or needed == item.get("id"),
            f"Item {following.get('id')!r} lacks its required reasoning item {needed!r}.",
        )
        if item.get("type") == "reasoning":
            name = item["id"]
            require(name.startswith("rs_"), f"Reasoning item {name!r} was not issued here.")
            require("summary" in item, f"Reasoning item {name!r} lacks its summary.")
            require(
                item.get("encrypted_content") in (None, sign(name)),
                f"The encrypted content of {name!r} could not be verified.",
            )
            require(needed, f"Reasoning item {name!r} lacks its required following item.")


def _check_stateless(items, include):
    for item in items:
        if item.get("type") == "reasoning":
            require(
                item.get("encrypted_content") and "reasoning.encrypted_content" in include,
                f"Item {item['id']!r} not found. Items are not persisted when `store` is false.",
            )


def overflow(tokens, limit):
    message = "Your input exceeds the context window of this model."
    return Error(400, message, code="context_length_exceeded")


class Stream(stream.Stream):
    _sequence = 0

    def start(self):
        response = self._response(status="in_progress", output=[])
        return [self._event(name, response=response) for name in ("created", "in_progress")]

    def open(self, block):
        item = self._item(block, done=False)
        events = [self._event("output_item.added", output_index=block.position, item=item)]
        if block.kind == "text":
            events.append(self._part("content_part.added", block, part=_text(block)))
        elif block.kind == "think":
            events.append(self._part("reasoning_summary_part.added", block, part=_summary(block)))
        return events

    def delta(self, block, piece):
        if block.kind == "text":
            return [self._part("output_text.delta", block, delta=piece, logprobs=[])]
        name = "reasoning_summary_text" if block.kind == "think" else "function_call_arguments"
        return [self._part(f"{name}.delta", block, delta=piece)]

    def close(self, block):
        if block.kind == "text":
            events = [
                self._part("output_text.done", block, text=block.text, logprobs=[]),
                self._part("content_part.done", block, part=_text(block)),
            ]
        elif block.kind == "think":
            events = [
                self._part("reasoning_summary_text.done", block, text=block.text),
                self._part("reasoning_summary_part.done", block, part=_summary(block)),
            ]
        else:
            events = [self._part("function_call_arguments.done", block, arguments=block.text)]
        item = self._item(block, done=True)
        return [*events, self._event("output_item.done", output_index=block.position, item=item)]

    def finish(self, reason):
        response = self.whole(reason)
        return [self._event(response["status"], response=response)]

    def fail(self, error):
        details = {"code": error.code or "server_error", "message": error.message}
        response = self._response(status="failed", output=[], error=details)
        return [self._event("failed", response=response)]

    def whole(self, reason):
        read, written = self.usage
        return self._response(
            status="incomplete" if reason in _INCOMPLETE else "completed",
            incomplete_details={"reason": _INCOMPLETE[reason]} if reason in _INCOMPLETE else None,
            output=[self._item(block, done=True) for block in self.blocks],
            usage={
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": read + written,
            },
        )

    def _id(self, block):
        name = f"{_PREFIXES[block.kind]}_{self.serial}_{block.position}"
        if block.position and (before := self.blocks[block.position - 1]).kind == "think":
            return f"{name}_after_{self._id(before)}"
        return name

    def _item(self, block, done):
        name = self._id(block)
        if block.kind == "think":
            return without_none(
                id=name,
                type="reasoning",
                summary=[_summary(block)] if done else [],
                encrypted_content=sign(name) if done else None,
            )
        item = {"id": name, "status": "completed" if done else "in_progress"}
        if block.kind == "text":
            content = [_text(block)] if done else []
            return {**item, "type": "message", "role": "assistant", "content": content}
        call = without_none(call_id=block.call_id, name=block.name, arguments=block.text)
        return {**item, "type": "function_call", **call}

    def _response(self, **fields):
        name = f"resp_{self.serial}"
        settings = {"model": self.model, "parallel_tool_calls": True, "tool_choice": "auto"}
        return {"id": name, "object": "response", "created_at": 1, "tools": []} | settings | fields

    def _part(self, name, block, **fields):
        if block.kind != "call":
            fields["content_index" if block.kind == "text" else "summary_index"] = 0
        return self._event(name, item_id=self._id(block), output_index=block.position, **fields)

    def _event(self, name, **fields):
        self._sequence += 1
        return {"type": f"response.{name}", "sequence_number": self._sequence - 1, **fields}


def _text(block):
    return {"type": "output_text", "text": block.text, "annotations": []}


def _summary(block):
    return {"type": "summary_text", "text": block.text}
