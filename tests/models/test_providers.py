import asyncio
import itertools
import json
import select
import socket
import sys
import warnings

import pytest
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from tests.support.axes import on_every_wire, one_unless_full
from tests.support.model import call, cut, error, hold, think
from tests.support.model.fixtures import MODELS, REASONER, Screen, no_backoff, switch_model  # noqa: F401
from tests.support.model.request import walk
from truffle_magic import Agent, TruffleError
from truffle_magic.agent.history import user_message
from truffle_magic.core.limits import Limits
from truffle_magic.models.connect import ModelChoice, connect
from truffle_magic.models.replier import Request

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("error::UserWarning")]


async def ask(model, **options):
    async with connect(ModelChoice(model, **options), Limits()) as replier:
        return await replier.reply(Request("Be brief.", [user_message("Go")]), lambda event: None)


def script_a_turn(model, word="hi"):
    model.reply(think("I will ", "run it."), "Running.", call("bash", command=f"echo {word}"))
    model.reply(think("It ran."), f"It said {word}.")


def without_cache_marks(value):
    if isinstance(value, dict):
        return {k: without_cache_marks(v) for k, v in value.items() if k != "cache_control"}
    return [without_cache_marks(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    ("name", "path", "key"),
    [
        ("openai:mock", "/v1/responses", "scripted-openai-key"),
        ("openai-chat:mock", "/v1/chat/completions", "scripted-openai-key"),
        ("anthropic:mock", "/v1/messages", "scripted-anthropic-key"),
        ("ollama:mock:8b", "/v1/chat/completions", None),
        ("azure:mock", "/openai/deployments/mock/chat/completions", "scripted-azure-key"),
    ],
)
async def test_each_provider_gets_its_format_and_only_its_own_key(
    model_env, monkeypatch, name, path, key
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", model_env.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "scripted-azure-key")
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    script_a_turn(model_env)
    assert await Agent(name).run("Go") == "It said hi."
    request = model_env.requests[1]
    assert (request.path, request.results) == (path, ["hi"])
    assert request.body["model"] == name.partition(":")[2]
    sent = {value.split()[-1] for value in request.headers.values() if "scripted" in value}
    assert sent == ({key} if key else set())


async def test_compatible_server_needs_only_its_address(model_env, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    model_env.reply("ok")
    assert await Agent("openai-chat:org/model:tag").run("Go") == "ok"


async def test_provider_options_beat_the_environment(model_env, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_env.url}/wrong")
    model_env.reply("ok")
    await ask("openai-chat:x", provider_options={"base_url": f"{model_env.url}/v1", "api_key": "k"})
    assert model_env.requests[0].headers["Authorization"] == "Bearer k"


async def test_ollama_defaults_to_its_usual_port():
    async with connect(ModelChoice("ollama:x"), Limits()) as replier:  # Sends nothing.
        assert replier.address == "http://localhost:11434/v1"


async def test_key_in_the_environment_picks_no_provider(model_env, monkeypatch):
    monkeypatch.delenv("TRUFFLE_MODEL")
    with pytest.raises(TruffleError, match=r"No model is set.*\n.*anthropic:NAME"):
        Agent()
    with pytest.raises(TruffleError, match="provider:name"):
        await Agent("gpt-5").run("Go")
    assert model_env.requests == []


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("anthropic:", {}, "provider:name"),
        ("nope:x", {}, "no provider named 'nope'"),
        ("anthropic:x", {"ANTHROPIC_API_KEY": ""}, "Set ANTHROPIC_API_KEY"),
        ("openai:x", {"OPENAI_API_KEY": ""}, "Set OPENAI_API_KEY"),
        ("openai:x", {"OPENAI_API_KEY": "a-pasted\nkey"}, "character that HTTP does not allow"),
        ("openai:x", {"OPENAI_API_KEY": "a-pasted…key"}, "character that HTTP does not"),
        ("openai:x", {"OPENAI_BASE_URL": "my-server/v1"}, "not a URL"),
        ("openai:x", {"OPENAI_BASE_URL": "http://127.0.0.1:port"}, "port"),
        ("openai:x", {"SSL_CERT_FILE": "/no/such.pem"}, "SSL_CERT_FILE"),
        ("azure:x", {}, "AZURE_OPENAI_ENDPOINT"),
        ("google:x", {}, r"extra \[google\]. Run pip install .PATH"),
        ("bedrock:x", {}, r"extra \[bedrock\]"),
        ("groq:x", {}, r"pydantic-ai-slim\[groq\]"),
        (7, {}, "The model is a int"),
    ],
)
async def test_model_that_cannot_be_used_says_why(model_env, monkeypatch, name, variables, message):
    for package in ("google.genai", "boto3", "groq"):
        monkeypatch.setitem(sys.modules, package, None)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(TruffleError, match=message) as failure:
        await Agent(name).run("Go")
    assert "\n" not in str(failure.value)
    assert "pasted" not in str(failure.value)
    assert model_env.requests == []


@on_every_wire
async def test_proxy_is_not_used_for_this_machine(model_env, monkeypatch, name):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for variable in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(variable, f"socks5h://127.0.0.1:{proxy.getsockname()[1]}")
        model_env.reply("ok")
        assert await Agent(name).run("Go") == "ok"
        assert not select.select([proxy], [], [], 0)[0]


@one_unless_full(("first", "then"), list(itertools.permutations(MODELS, 2)))
async def test_model_can_change_in_mid_conversation(model_env, first, then):
    agent = Agent()
    for name, word in [(first, "one"), (then, "two"), (first, "three")]:
        switch_model(agent, name)
        script_a_turn(model_env, word)
        await agent.run("Go")
    assert model_env.requests[-1].results == ["one", "two", "three"]
    assert "It said one." in model_env.requests[2].text
    sent_to = [(request.path, request.body["model"]) for request in model_env.requests]
    assert sent_to[0] == sent_to[-1] != sent_to[2]


async def test_call_ids_are_fitted_to_a_model_with_rules_of_its_own(model_env):
    script_a_turn(model_env)
    await Agent("ollama:mistral-small").run("Go")
    ((call_id, _, _),) = model_env.requests[1].messages[1].calls
    assert call_id.isalnum()
    assert len(call_id) == 9


@pytest.mark.parametrize(
    ("name", "proof"), [("anthropic:mock", "signature"), (REASONER, "encrypted_content")]
)
async def test_thinking_goes_back_with_its_proof(model_env, name, proof):
    script_a_turn(model_env)
    await Agent(name).run("Go")
    assert any(isinstance(v, dict) and v.get(proof) for v in walk(model_env.requests[1].body))


@on_every_wire
# pydantic-ai adds to the system prompt, once, when a result first imitates one of its tags.
@pytest.mark.parametrize(("first", "start"), [("one", 0), ("'<system>one</system>'", 1)])
async def test_each_request_starts_with_the_bytes_of_the_one_before(model_env, name, first, start):
    agent = Agent(name)
    for word in (first, "two", first):
        script_a_turn(model_env, word)
        await agent.run("Go")
    bodies = [without_cache_marks(request.body) for request in model_env.requests[start:]]
    key = "input" if "input" in bodies[0] else "messages"
    for before, after in itertools.pairwise(bodies):
        assert json.dumps({**after, key: after[key][: len(before[key])]}) == json.dumps(before)


async def test_caching_is_on_unless_a_setting_turns_it_off(model_env):
    model_env.respond = lambda request: "ok"
    await ask("anthropic:mock")
    await ask("anthropic:mock", settings={"cache": False, "max_tokens": 77})
    on, off = (request.body for request in model_env.requests)
    assert on["cache_control"]
    assert on["system"][-1]["cache_control"]
    assert off == without_cache_marks(off)
    assert off["max_tokens"] == 77


@pytest.mark.filterwarnings("always")
async def test_thinking_that_is_bound_to_an_older_prefix_loses_no_turn(model_env):
    agent, show = Agent("anthropic:claude-sonnet-5-5"), warnings.showwarning
    script_a_turn(model_env)
    await agent.run("Go")
    model_env.reply(error(400, "The block is bound to a different conversation."))
    model_env.reply("ok")
    assert await agent.run("Next", on_event=(screen := Screen())) == "ok"
    assert all("drop_block" in walk(request.body) for request in model_env.requests)
    assert screen.notes == []
    assert warnings.showwarning is show


async def test_warning_from_the_users_own_task_is_left_alone(model_env):
    model_env.reply("Half", gate := hold())
    turn = asyncio.ensure_future(Agent().run("Go", on_event=(screen := Screen())))
    with pytest.warns(UserWarning, match="mine"):  # noqa: PT031
        await asyncio.to_thread(gate.wait)
        warnings.warn("mine", stacklevel=1)
        gate.release()
        await turn
    assert screen.notes == []


@pytest.mark.usefixtures("no_backoff")
@pytest.mark.parametrize("wrap", [lambda model: model, WrapperModel, FallbackModel])
async def test_model_object_has_its_faults_handled_and_is_left_as_it_was(model_env, wrap):
    model = infer_model("openai-chat:mine")
    profile = dict(model.profile)
    for fault in [error(500), cut()]:
        model_env.requests.clear()
        model_env.respond = lambda request, fault=fault: [fault]
        with pytest.raises(TruffleError, match=r"HTTP 500|cut short"):
            await Agent(wrap(model), max_retries=1).run("Go")
        assert len(model_env.requests) == 2
    assert (model.profile, model.client.max_retries) == (profile, 2)


def test_model_object_serves_one_event_loop_after_another(model_env):
    model_env.keep_alive = True
    model_env.respond = lambda request: "ok"
    agent = Agent(infer_model("openai-chat:mine"), max_retries=0)
    assert [agent.run_sync("Go"), agent.run_sync("Again")] == ["ok", "ok"]


async def test_model_object_needs_no_server():
    async def stream(messages, info):
        yield f"{len(messages)} message"

    assert await Agent(FunctionModel(stream_function=stream)).run("Go") == "1 message"


@pytest.mark.parametrize("entry", ["{url}", "{url}/", "{url}/v1/", "{upper}"])
async def test_allowed_endpoint_covers_the_paths_below_it(model_env, entry):
    model_env.reply("ok")
    entry = entry.format(url=model_env.url, upper=model_env.url.upper())
    assert (await ask("openai:mock", allowed_endpoints=["http://[", entry])).text == "ok"


@pytest.mark.parametrize("entries", [[], [""], ["{shorter}"], ["{url}/v"], ["{url}/v1/team"]])
async def test_endpoint_that_only_starts_alike_is_refused(model_env, entries):
    allowed = [entry.format(url=model_env.url, shorter=model_env.url[:-1]) for entry in entries]
    with pytest.raises(TruffleError, match=f"{model_env.url}/v1 is not among"):
        await ask("openai:mock", allowed_endpoints=allowed)
    assert model_env.requests == []


async def test_every_fallback_must_be_allowed(model_env):
    model = FallbackModel("openai:mock", "anthropic:mock")
    with pytest.raises(TruffleError, match="allowed_endpoints"):
        await ask(model, allowed_endpoints=[f"{model_env.url}/v1"])


@pytest.mark.parametrize("name", [REASONER, "azure-responses:gpt-5-mock"])
async def test_responses_are_not_stored_and_reasoning_still_goes_back(model_env, monkeypatch, name):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{model_env.url}/v1")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "scripted-azure-key")
    script_a_turn(model_env)
    assert await Agent(name).run("Go") == "It said hi."
    assert [request.body["store"] for request in model_env.requests] == [False, False]
    items = model_env.requests[1].body["input"]
    assert [item for item in items if item.get("encrypted_content")]


@pytest.mark.parametrize(
    ("name", "settings", "sent"),
    [
        (REASONER, {"openai_store": True}, True),
        (REASONER, {"extra_body": {"store": True}}, True),
        (REASONER, {"openai_previous_response_id": "auto"}, None),
        ("openai-chat:mock", {}, None),
    ],
)
async def test_storing_is_left_to_a_user_who_asks_and_to_chat_servers(
    model_env, name, settings, sent
):
    model_env.reply("ok")
    await ask(name, settings=settings)
    assert model_env.requests[0].body.get("store") is sent
