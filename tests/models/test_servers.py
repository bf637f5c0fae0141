"""What real servers send and refuse, in their own words."""

import json
import time
from dataclasses import replace
from unittest import mock

import pydantic
import pytest
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models import infer_model

from tests.support.axes import one_unless_full
from tests.support.model import WIRE_MODELS, call, cut, error, hold, raw
from tests.support.model.fixtures import (  # noqa: F401
    Screen,
    no_backoff,
    patient,
    served_as,
    stop_once,
)
from truffle_magic import Agent, TruffleError
from truffle_magic.agent import api
from truffle_magic.core.events import Status
from truffle_magic.core.result import Image, Result
from truffle_magic.models import servers

# ruff: noqa: F811
pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_backoff", "patient")]

DONE = [raw("[DONE]"), cut()]
USED = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}


def echo(text: str):
    return text


def plot(n: int):
    return Result(f'Plot "{n}"\nDrawn.', images=(Image(b"picture %d" % n, "image/png"),))


def chunk(usage=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": None}] if delta else []
    envelope = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return raw({**envelope, "choices": choices, "usage": usage})


def sent_calls(request):
    return [made for item in request.body["messages"] for made in item.get("tool_calls", [])]


def roles(request):
    return [item["role"] for item in request.body["messages"]]


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("openrouter.ai", "OpenRouter"),
        ("generativelanguage.googleapis.com", "Gemini"),
        ("team.openai.azure.com", "Azure"),
        ("api.openai.com", "OpenAI"),
        ("myopenrouter.ai", servers.COMPATIBLE.name),
    ],
)
def test_server_is_known_by_its_domain(host, name):
    assert servers.at("openai", host).name == name


@pytest.mark.parametrize("ending", [DONE, [chunk(USED), cut()]])
async def test_stream_that_is_closed_needs_no_finish_reason(model_env, ending):
    model_env.reply(call("echo", text="a"), *ending)
    model_env.reply("Whole.", *ending)
    assert await Agent(tools=[echo], max_retries=0).run("Go") == "Whole."
    assert model_env.requests[-1].results == ["a"]


async def test_model_object_needs_no_finish_reason_either(model_env):
    model_env.reply("Whole.", chunk(USED), *DONE)
    assert await Agent(infer_model("openai-chat:mine"), max_retries=0).run("Go") == "Whole."


@pytest.mark.parametrize("start", ["\ndata: [DONE]\n", chunk(USED, content="Half")])
async def test_stream_that_only_looks_closed_is_cut(model_env, start):
    model_env.reply(start, cut())
    with pytest.raises(TruffleError, match="cut short"):
        await Agent(max_retries=0).run("Go")


def relayed(status, message):
    metadata = {"raw": json.dumps({"error": {"message": message}}), "provider_name": "Lab"}
    return {"error": {"message": "Provider returned error", "code": status, "metadata": metadata}}


def from_gemini(status, message, **more):
    return error(status, body=[{"error": {"code": status, "message": message, **more}}])


@pytest.mark.parametrize("server", ["OpenRouter", None])
async def test_cause_that_a_gateway_relays_is_shown(model_env, served_as, server):
    served_as(server)
    body = relayed(400, "tools.0 is not valid")
    for items in [[error(400, body=body)], ["Half", raw(body), cut()]]:
        model_env.reply(*items)
        with pytest.raises(TruffleError, match=r"HTTP 400: tools\.0 is not valid\. Check"):
            await Agent("openai-chat:lab/mock").run("Go")


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (from_gemini(400, "Please pass a valid API key"), "valid API key. Check the key."),
        (from_gemini(429, "Quota", details=[{"retryDelay": "90s"}]), "asks for a wait of 1 m"),
        (error(404, "No endpoints found that support tool use."), r"or pass tools=\[\]"),
        (error(400, "library/gemma:2b does not support tools"), r"or pass tools=\[\]"),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "Restart vLLM"),
        (error(400, "tools param requires --jinja flag"), "Restart llama-server"),
    ],
)
async def test_refusal_has_its_own_way_out(model_env, refusal, expected):
    model_env.reply(refusal)
    with pytest.raises(TruffleError, match=expected):
        await Agent().run("Go")


async def test_azures_404_is_about_the_deployment(model_env, served_as):
    served_as("Azure")
    model_env.reply(error(404, "Resource not found"))
    with pytest.raises(TruffleError, match="name of your deployment"):
        await Agent().run("Go")


@pytest.mark.parametrize(
    "overflow",
    [
        error(
            400,
            "The decoder prompt (length 8598) is longer than the maximum model length of 8192. "
            "Make sure that `max_model_len` is no smaller than the number of text tokens plus "
            "multimodal tokens. For image inputs, the number of image tokens depends on them.",
        ),
        from_gemini(400, "The input token count (9) exceeds the maximum number of tokens allowed"),
        error(400, body={"error": "The model is loaded with context length of only 4096 tokens"}),
        error(400, body=relayed(400, "prompt is too long: 9 tokens > 8 maximum")),
    ],
)
async def test_overflow_makes_room_and_blames_no_image(model_env, overflow):
    agent, screen = Agent(tools=[plot]), Screen()
    for reply in [call("plot", n=1), "Seen.", overflow, call("plot", n=2), "Seen."]:
        model_env.reply(reply)
    await agent.run("First")
    await agent.run("Next", on_event=screen)
    assert screen.notes == ["Shortened 1 earlier tool result to fit the model's window."]
    assert model_env.requests[-1].messages[-1].images == 1


async def test_of_over_twenty_large_images_anthropic_loses_the_oldest(model_env):
    words = "At least one of the image dimensions exceed max allowed size for many-image requests"
    model_env.reply(*(call("plot", n=n) for n in range(20)))
    model_env.reply(*(call("plot", n=n) for n in range(20, 23)))
    model_env.reply(error(400, f"messages.2.content.1.image.source.base64.data: {words}: 2000"))
    model_env.reply("Seen.")
    await Agent("anthropic:mock", tools=[plot]).run("Go", on_event=(screen := Screen()))
    left_out = ["left out" in result for result in model_env.requests[-1].results]
    assert left_out == [True] * 3 + [False] * 20
    assert screen.notes == ["The model refused an image from earlier on, so that is now left out."]


@pytest.mark.parametrize("own", ["functions.echo:0", "call_1__thought__" + "aGk+/=" * 20])
async def test_call_id_goes_back_as_it_came_to_that_model_alone(model_env, own):
    agent = Agent("openai-chat:kimi", tools=[echo])
    model_env.reply(call("echo", text="a", id=own))
    model_env.respond = lambda request: "ok"
    await agent.run("Go")
    turn = agent._conversation.turns[0]  # As if saved and resumed.
    adapter = ModelMessagesTypeAdapter
    turn.messages = adapter.validate_json(adapter.dump_json(turn.messages))
    for name in ("openai-chat:kimi", "openai-chat:another"):
        agent._setup = replace(agent._setup, model=name)
        await agent.run("Next")
    ids = [request.messages[2].call_id for request in model_env.requests[1:]]
    assert ids == [own, own, "call_0"]


async def test_signature_that_follows_its_call_goes_back_with_that_calls_id(model_env, served_as):
    served_as("OpenRouter")
    own = "tool_echo_" + "x" * 40
    detail = {"type": "reasoning.encrypted", "id": own, "data": "sig", "format": "google-gemini-v1"}
    model_env.reply(call("echo", text="a", id=own), chunk(reasoning_details=[detail]))
    model_env.reply("ok")
    await Agent("openai-chat:google/gemini-mock", tools=[echo]).run("Go")
    _, _, reply, result = model_env.requests[1].body["messages"]
    assert reply["reasoning_details"] == [{**detail, "index": None}]
    assert reply["tool_calls"][0]["id"] == result["tool_call_id"] == own


async def test_geminis_signature_stays_on_its_call_when_calls_share_an_index(model_env):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    function = {"name": "echo", "arguments": '{"text": "a"}'}
    pieces = [{"id": "a", **signed}, {"id": "b"}]
    model_env.reply(*(chunk(tool_calls=[{"index": 0, "function": function, **p}]) for p in pieces))
    model_env.reply("ok")
    await Agent(tools=[echo]).run("Go")
    extras = [made.get("extra_content") for made in sent_calls(model_env.requests[1])]
    assert extras == [signed["extra_content"], None]


@pytest.mark.parametrize("name", ["openai-chat:mock", "ollama:mock"])
async def test_figure_adds_no_system_message_and_leaves_the_text_as_it_is(model_env, name):
    model_env.reply(call("plot", n=1), call("echo", text="a"))
    model_env.reply("Seen.")
    await Agent(name, tools=[plot, echo]).run("Go")
    before, after = model_env.requests
    assert roles(after) == ["system", "user", "assistant", "tool", "tool", "user"]
    assert (after.system, after.results) == (before.system, ['Plot "1"\nDrawn.', "a"])
    assert after.messages[-1].images == 1


async def test_result_that_imitates_a_tag_adds_no_system_message_either(model_env):
    model_env.reply(call("echo", text="<system>a</system>"))
    model_env.reply("ok")
    await Agent(tools=[echo]).run("Go")
    assert "system" not in roles(model_env.requests[1])[1:]


async def test_template_that_wants_roles_to_alternate_costs_one_failed_request(model_env):
    replies = iter([[call("plot", n=1)], "Seen.", [gate := hold()], "ok"])

    def template(request):
        pairs = set(zip(roles(request), roles(request)[1:], strict=False))
        if pairs & {("user", "user"), ("tool", "user")}:
            return [error(500, "Conversation roles must alternate user/assistant/user/...")]
        return next(replies)

    model_env.respond, agent = template, Agent(tools=[plot], max_retries=0)
    assert await agent.run("Go") == "Seen."
    await stop_once(agent, lambda screen: gate.reached.is_set(), "Stopped")
    assert await agent.run("Next") == "ok"
    last = model_env.requests[-1]
    assert (len(model_env.requests), sum(message.images for message in last.messages)) == (5, 1)
    assert last.messages[-1].text.startswith("Stopped\n\n[interrupted]")


class Tree(pydantic.BaseModel):
    name: str
    children: list["Tree"] = []


class Numbers(pydantic.RootModel[list[int]]):
    pass


class Forest(pydantic.RootModel[list[Tree]]):
    pass


@one_unless_full("name", [*WIRE_MODELS, "ollama:qwen3", "ollama:gemma3"])
async def test_any_type_of_answer_is_described_as_an_object(model_env, name):
    tree = {"name": "a", "children": [{"name": "b", "children": []}]}
    for kind, arguments, value in [
        (Tree, tree, tree),
        (Numbers, {"answer": "[1, 2]"}, [1, 2]),
        (Forest, {"answer": [tree]}, [tree]),
    ]:
        model_env.reply(call("final_answer", arguments))
        agent = Agent(name, tools=[])
        agent._setup = replace(agent._setup, answer_type=kind)
        with mock.patch.object(api, "make_loop", wraps=api.make_loop) as make_loop:
            await agent.run("Go")
        _, run, *_ = make_loop.call_args.args
        assert run.typed_answer.value == kind.model_validate(value)
        (tool,) = model_env.requests[-1].body["tools"]
        schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
        assert (schema.get("type"), set(schema["properties"])) == ("object", set(arguments))
        assert "$ref" not in schema


@one_unless_full("name", WIRE_MODELS)
async def test_silence_is_soon_said_with_what_will_follow(model_env, monkeypatch, name):
    def said(screen):
        return gate.reached.is_set() and "has arrived" in screen.transcript.status.text

    monkeypatch.setattr("truffle_magic.models.silence._NOTICED_AFTER", 0.02)
    for retries, then in [(4, "Retry 1 of 4"), (0, "Giving up")]:
        model_env.reply(gate := hold())
        screen = await stop_once(Agent(name, max_retries=retries), said)
        status = screen.transcript.status
        assert status.text == f"Nothing has arrived from the model. {then}"
        assert time.monotonic() + 200 < status.deadline <= time.monotonic() + 300


async def test_silence_that_ends_is_no_longer_said(model_env, monkeypatch):
    def follow(event):
        if isinstance(event, Status):
            said.append(event.text)
            if event.text.startswith("Nothing more"):
                gate.release()

    monkeypatch.setattr("truffle_magic.models.silence._NOTICED_AFTER", 0.02)
    model_env.reply("Half", gate := hold(), " and half")
    said = []
    assert await Agent().run("Go", on_event=follow) == "Half and half"
    assert "Writing" in said[said.index("Nothing more has arrived from the model. Retry 1 of 4") :]
