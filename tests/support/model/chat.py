"""OpenAI's Chat Completions."""

from tests.support.model import stream
from tests.support.model.request import Message, check, read_arguments, read_content, require
from tests.support.model.script import Error
from tests.support.model.stream import without_none

NAMES_EVENTS = False
# OpenAI takes 40 characters. Longer ids are those that a gateway signs.
_CALL_ID = r"\S{1,40}|tool_\S+|\S+__thought__\S+"
_FIELDS = {"text": "content", "think": "reasoning_content"}


def read(request):
    request.tools = [tool["function"]["name"] for tool in request.body.get("tools", [])]
    system = []
    for item in request.body["messages"]:
        role = item["role"]
        content = read_content(item.get("content") or "", {"text"}, "image_url")
        require(role == "user" or not content["images"], "Only a user message can hold an image.")
        if role in ("system", "developer"):
            system.append(content["text"])
        elif role == "assistant":
            require(item.get("tool_calls") != [], "tool_calls must not be an empty array.")
            calls = [_read_call(call) for call in item.get("tool_calls", [])]
            require(content["text"] or calls, "An assistant message must not be empty.")
            request.messages.append(Message(role, calls=calls, **content))
        else:
            require(role in ("user", "tool"), f"Unknown role {role!r}.")
            require(item["content"] is not None, f"A {role} message must have content.")
            request.messages.append(Message(role, call_id=item.get("tool_call_id"), **content))
    request.system = "\n".join(system)
    check(request, id_pattern=_CALL_ID, name_pattern=r"[a-zA-Z0-9_-]{1,64}")


def _read_call(call):
    return call["id"], call["function"]["name"], read_arguments(call["function"]["arguments"])


def overflow(tokens, limit):
    message = f"This model's maximum context length is {limit} tokens. You sent {tokens} tokens."
    return Error(400, message, code="context_length_exceeded")


def error_body(error):
    kind = error.type or ("server_error" if error.status >= 500 else "invalid_request_error")
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


class Stream(stream.Stream):
    def start(self):
        return [self._chunk({"role": "assistant", "content": ""})]

    def open(self, block):
        if block.kind != "call":
            return []
        if block.index is None:
            block.index = sum(other.kind == "call" for other in self.blocks) - 1
        return [self._chunk({"tool_calls": [{"index": block.index, **_call(block)}]})]

    def delta(self, block, piece):
        if block.kind != "call":
            return [self._chunk({_FIELDS[block.kind]: piece})]
        call = {"index": block.index, "function": {"arguments": piece}}
        return [self._chunk({"tool_calls": [call]})]

    def close(self, block):
        return []

    def finish(self, reason):
        usage = self._envelope("chat.completion.chunk", choices=[], usage=self._usage())
        wanted = self.request.body.get("stream_options", {}).get("include_usage")
        return [self._chunk({}, reason), *([usage] if wanted else []), "[DONE]"]

    def fail(self, error):
        return [error_body(error)]

    def whole(self, reason):
        texts = {
            name: "".join(block.text for block in self.blocks if block.kind == kind) or None
            for kind, name in _FIELDS.items()
        }
        calls = [_call(block) for block in self.blocks if block.kind == "call"]
        message = {"role": "assistant", "tool_calls": calls or None, **texts}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return self._envelope("chat.completion", choices=[choice], usage=self._usage())

    def _chunk(self, delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return self._envelope("chat.completion.chunk", choices=[choice])

    def _envelope(self, kind, **fields):
        name = f"chatcmpl-{self.serial}"
        return {"id": name, "object": kind, "created": 1, "model": self.model, **fields}

    def _usage(self):
        read, written = self.usage
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _call(block):
    function = {"name": block.name, "arguments": block.text}
    return without_none(id=block.call_id, type="function", function=function)
