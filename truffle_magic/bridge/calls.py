"""Our tools as MCP has them, and one call of them from another agent."""

import base64
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_ai.messages import ModelResponse, ToolCallPart

from truffle_magic.agent.calls import Execution
from truffle_magic.agent.consent import with_consent_arguments
from truffle_magic.agent.history import accept_reply
from truffle_magic.agent.instructions import about_tools
from truffle_magic.agent.run import Run
from truffle_magic.agent.schema import definition_of
from truffle_magic.bridge.tool_server import SERVER_NAME, RemoteCall
from truffle_magic.core.events import Emit
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import with_notes
from truffle_magic.core.tool import AnyTool

STOPPED = "The user stopped this call. Do not try again unless they ask."
_INTRODUCTION = (
    f"The MCP server {SERVER_NAME} is the user's running Jupyter kernel. Only its tools reach "
    "their variables and cells. Never edit the notebook's file, which is open."
)


def listed(tools: Iterable[AnyTool]) -> list[dict[str, Any]]:
    definitions = (with_consent_arguments(tool, definition_of(tool)) for tool in tools)
    return [
        {"name": it.name, "description": it.description, "inputSchema": it.parameters_json_schema}
        for it in definitions
    ]


def instructions_for(tools: Mapping[str, AnyTool]) -> str:
    return "\n\n".join([_INTRODUCTION, *about_tools(tools, is_fenced=True)])


def new_call_id() -> str:
    return f"call_{os.urandom(6).hex()}"


class RemoteExecution(Execution):
    def __init__(self, call: RemoteCall, run: Run, emit: Emit, seen: SeenFiles) -> None:
        asked = ModelResponse([ToolCallPart(call.name, call.arguments, new_call_id())])
        (request,) = accept_reply(asked, ())[1]
        super().__init__(request, run.tools, run, emit, (), seen)
        self._remote_call = call

    def answer(self, *notes: str) -> None:
        returned = self.settle()
        text = with_notes(returned.model_response_str(), *(f"[{note}]" for note in notes if note))
        content = [{"type": "text", "text": text}]
        for image in returned.files:
            data = base64.b64encode(getattr(image, "data", b"")).decode()
            content.append({"type": "image", "data": data, "mimeType": image.media_type})
        self._remote_call.answer(content, failed=returned.metadata != "success")
