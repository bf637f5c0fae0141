"""Whether the model can do what an agent needs: call a tool, and read its result."""

import re
import secrets
import time
from collections.abc import Sequence

from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse

from truffle_magic.agent.history import ToolCall, accept_reply, tool_return, user_message
from truffle_magic.agent.schema import checked_arguments, definition_of
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit
from truffle_magic.core.result import Result
from truffle_magic.core.text import one_line
from truffle_magic.models.replier import Replier, Request
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.ls import ls

_PROMPT = "Call the ls tool to list the current folder. Then tell me the name of the file in it."
_CALL_AS_TEXT = re.compile(
    r"tool[_▁ ]?calls?[\W_]*[>\]]|<function|<invoke|python_tag|\bls\(|[\"']name[\"']\s*:\s*[\"']ls",
    re.IGNORECASE,
)
_TURN_ON_PARSING = (
    "Turn on the server's parser for them (vLLM: --enable-auto-tool-choice and "
    "--tool-call-parser; llama-server: --jinja), or choose a model that it can parse."
)


async def round_trip(replier: Replier, name: str, emit: Emit) -> str:
    """The tool does not run. Its result is made up, so that nothing of the user's is sent."""
    messages: list[ModelMessage] = [user_message(_PROMPT)]

    async def ask(when: str) -> tuple[ModelResponse, list[ToolCall]]:
        response = await replier.reply(Request("Be brief.", messages, [definition_of(ls)]), emit)
        reply, calls = accept_reply(response, messages)
        if response.finish_reason == "length" and (calls or not reply):
            raise TruffleError(
                f"{name} ran out of tokens{when}. Raise max_tokens in Truffle.model_settings."
            )
        if reply is None:
            raise TruffleError(
                f"{name} replied with nothing{when}. Check the server's log and its chat template, "
                "or choose another model."
            )
        return reply, calls

    began = time.perf_counter()
    reply, calls = await ask("")
    _check_calls(name, reply.text or "", calls)
    mark = str(1_000 + secrets.randbelow(9_000))
    results = [tool_return(c.id, c.name, Result(f"notes{mark}.txt"), "success") for c in calls]
    messages += [reply, ModelRequest(results)]
    try:
        answer, calls = await ask(" after the tool's result")
    except TruffleError as error:
        raise TruffleError(f"A tool call arrived, but its result was not taken. {error}") from None
    used = mark in (answer.text or "") or any(mark in str(call.arguments) for call in calls)
    doubt = "" if used else " Its answer left the result out, so it may be too weak for real work."
    return f"{name} called a tool and got its result in {time.perf_counter() - began:.1f} s.{doubt}"


def _check_calls(name: str, text: str, calls: Sequence[ToolCall]) -> None:
    another = "Choose a model that is trained to call tools"
    if not calls:
        said = _quoted(text)
        if _CALL_AS_TEXT.search(text):
            raise TruffleError(f"{name} printed its tool call as text ({said}). {_TURN_ON_PARSING}")
        raise TruffleError(
            f"{name} replied ({said}), but did not call the tool that it was told to. "
            f"{another}, and check that the server passes tools on."
        )
    for call in calls:
        try:
            if call.fault or call.name != ls.name:
                raise TruffleError(call.fault or f"There is no tool named {call.name}")
            checked_arguments(ls, call.arguments)
        except TruffleError as error:
            fault = _quoted(str(error).removesuffix("Send the call again."))
            raise TruffleError(f"{name} made a broken tool call ({fault}). {another}.") from None


def _quoted(text: str) -> str:
    return one_line(Secrets.from_environment().mask(text), 100).rstrip(".")
