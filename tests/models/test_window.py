"""Each server's answers here have the shape that its docs or its source give."""

import asyncio
from dataclasses import replace

import pytest
from pydantic_ai.tools import ToolDefinition

from tests.support.axes import one_unless_full
from tests.support.model import WIRE_MODELS, call, error, hold
from tests.support.model.fixtures import Screen, patient, served_as, stop_once  # noqa: F401
from truffle_magic import Agent, TruffleError
from truffle_magic.agent.history import user_message
from truffle_magic.core.limits import Limits
from truffle_magic.models import tokens
from truffle_magic.models.connect import ModelChoice, connect
from truffle_magic.models.replier import Request

# ruff: noqa: F811
pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("patient")]

TOO_LONG = "word " * 5_000


def listing(**entry):
    return {
        "/v1/models": {"data": [{"id": "other", "max_model_len": 999}, {"id": "mock", **entry}]}
    }


def loaded(window):
    return {"models": [{"name": "mock:latest", "context_length": window}]}


class Ollama:
    """It loads the model at the first POST, and knows its window only from then on."""

    def __init__(self, server, window=4096):
        self.window, self.was_asked_to_load = window, False
        server.respond = lambda request: "ok" if request.system[:9] != "Summarise" else "The gist."
        server.pages = {
            "/v1/models": {"data": [{"id": "mock:latest", "owned_by": "library"}]},
            "/api/generate": self._load,
            "/api/ps": lambda headers: (
                loaded(self.window) if server.requests or self.was_asked_to_load else {"models": []}
            ),
        }

    def _load(self, headers):
        self.was_asked_to_load = True
        return {"done": True, "done_reason": "load"}


async def window_after_a_reply(model, name="openai-chat:mock", **options):
    model.reply("ok")
    async with connect(ModelChoice(name, **options), Limits()) as replier:
        await replier.reply(Request("Be brief.", [user_message("Go")]), screen := Screen())
        return replier.context_window, " ".join(screen.notes)


PROPS = {"/props": {"default_generation_settings": {"n_ctx": 8192}}}
STUDIO = {"id": "mock", "max_context_length": 131072, "loaded_context_length": 8192}


@pytest.mark.parametrize(
    ("pages", "advice"),
    [
        (listing(owned_by="vllm", max_model_len=8192), "--max-model-len"),
        (listing(owned_by="llamacpp", meta={"n_ctx_train": 32768}) | PROPS, "--ctx-size"),
        (PROPS, "--ctx-size"),
        (
            listing(owned_by="organization_owner") | {"/api/v0/models": {"data": [STUDIO]}},
            "lms load",
        ),
        (listing(owned_by="library") | {"/api/ps": loaded(8192)}, "OLLAMA_CONTEXT_LENGTH"),
        (listing(owned_by="unsloth") | {"/api/ps": loaded(8192)}, "OLLAMA_CONTEXT_LENGTH"),
        (listing(context_length=8192), ""),
        (listing(owned_by="google") | {"/models/mock": {"inputTokenLimit": 8192}}, ""),
    ],
)
async def test_window_is_learnt_once_and_a_small_one_is_pointed_out_once(model_env, pages, advice):
    model_env.pages, learnt = pages, {}
    window, notes = await window_after_a_reply(model_env, learnt=learnt)
    assert (window, advice in notes, bool(notes)) == (8192, True, bool(advice))
    model_env.lookups.clear()
    assert await window_after_a_reply(model_env, learnt=learnt) == (8192, "")
    assert model_env.lookups == []


async def test_openrouter_tells_the_window_of_a_models_variant(model_env, served_as):
    served_as("OpenRouter")
    model_env.pages = {"/v1/models": {"data": [{"id": "lab/mock", "context_length": 65536}]}}
    assert await window_after_a_reply(model_env, "openai-chat:lab/mock:nitro") == (65536, "")


async def test_gemini_is_asked_through_its_own_api_with_the_key_where_that_takes_it(
    model_env, served_as
):
    def page(headers):
        signed = (headers["x-goog-api-key"], headers["Authorization"])
        return {"inputTokenLimit": 2**20} if signed == ("scripted-openai-key", None) else error(401)

    served_as("Gemini")
    model_env.pages = {"/models/mock": page}
    assert await window_after_a_reply(model_env, "openai-chat:models/mock") == (2**20, "")


@pytest.mark.parametrize("server", ["OpenAI", "Azure"])
async def test_server_that_is_known_not_to_tell_is_not_asked(model_env, served_as, server):
    served_as(server)
    await window_after_a_reply(model_env)
    assert model_env.lookups == []


@pytest.mark.parametrize(
    "page",
    [
        *map(error, (401, 405, 501, 503)),
        error(302, headers={"Location": "/elsewhere"}),
        "<html>",
        {"data": [7, {"id": "mock", "max_model_len": "many", "context_length": -1}], "models": 7},
    ],
)
async def test_server_that_tells_nothing_fails_no_turn_and_is_left_alone(model_env, page):
    paths = ["/v1/models", "/api/ps", "/props", "/api/v0/models"]
    model_env.pages = dict.fromkeys(paths, page)
    learnt = {}
    assert await window_after_a_reply(model_env, context_window=5000, learnt=learnt) == (5000, "")
    assert {lookup.partition("?")[0] for lookup in model_env.lookups} <= {f"GET {p}" for p in paths}
    model_env.lookups.clear()
    assert await window_after_a_reply(model_env, learnt=learnt) == (None, "")
    assert model_env.lookups == []


async def test_question_that_hangs_can_be_stopped_and_is_soon_given_up(model_env, monkeypatch):
    model_env.pages["/v1/models"] = gate = hold()
    model_env.respond = lambda request: "ok"
    monkeypatch.setattr("truffle_magic.models.inquiry._PATIENCE", 600)
    await stop_once(agent := Agent(), lambda screen: gate.reached.is_set(), TOO_LONG)
    await asyncio.to_thread(gate.wait_closed)
    assert model_env.requests == []
    monkeypatch.setattr("truffle_magic.models.inquiry._PATIENCE", 0)
    assert await agent.run("Go") == "ok"
    monkeypatch.setattr("truffle_magic.models.inquiry._PATIENCE", 600)
    assert await agent.run(TOO_LONG) == "ok"


@one_unless_full("name", ["ollama:mock", *WIRE_MODELS])
async def test_prompt_that_ollama_would_cut_is_not_sent_until_the_window_is_raised(model_env, name):
    ollama, agent = Ollama(model_env), Agent(name, max_requests=1, context_window=100_000)
    with pytest.raises(TruffleError, match=r"window of 4,096.*OLLAMA_CONTEXT_LENGTH"):
        await agent.run(TOO_LONG)
    assert model_env.requests == []
    ollama.window = 32768
    assert await agent.run(TOO_LONG, on_event=(screen := Screen())) == "ok"
    assert screen.notes == []


async def test_nothing_is_summarised_for_a_prompt_that_can_never_fit(model_env):
    Ollama(model_env)
    await (agent := Agent("ollama:mock")).run("First")
    with pytest.raises(TruffleError, match="Shorten the prompt"):
        await agent.run(TOO_LONG)
    assert len(model_env.requests) == 1
    assert await agent.run("Next") == "ok"
    assert "First" in model_env.requests[-1].text


async def test_long_talk_with_ollama_at_its_default_is_shortened_in_view(model_env):
    def table():
        return "2024-01-31,0.1234\n" * 300  # Few characters, and many tokens.

    Ollama(model_env)
    agent, screen = Agent("ollama:mock", tools=["bash", "read", "edit", table]), Screen()
    for n in range(3):
        model_env.reply(call("table"))
        await agent.run(f"Prompt {n}", on_event=screen)
    assert all("Prompt 0" in r.text or "The gist." in r.text for r in model_env.requests)
    assert max(len(result) for request in model_env.requests for result in request.results) < 700
    assert sum("OLLAMA_CONTEXT_LENGTH" in note for note in screen.notes) == 1
    assert any(note.startswith("Shortened") for note in screen.notes)


async def test_reply_to_a_request_that_turns_out_to_have_been_cut_is_not_used(model_env):
    Ollama(model_env, window=512)
    screen = Screen()
    with pytest.raises(TruffleError, match="window of 512"):
        await Agent("ollama:mock", tools=[]).run("word " * 600, on_event=screen)
    assert (len(model_env.requests), screen.prose) == (1, "")


async def test_reply_that_fills_the_window_is_pointed_out(model_env):
    Ollama(model_env, window=32768)
    model_env.reply("Long", usage=(2_000, 31_000))
    await Agent("ollama:mock").run("Go", on_event=(screen := Screen()))
    assert "filled the window of 32,768" in screen.notes[0]


async def test_ollama_that_was_restarted_with_less_is_noticed(model_env, monkeypatch):
    ollama = Ollama(model_env, window=32768)
    await (agent := Agent("ollama:mock")).run("Go")
    ollama.window = 4096
    monkeypatch.setattr("truffle_magic.models.window._SECONDS_TRUSTED", -1)
    with pytest.raises(TruffleError, match="window of 4,096"):
        await agent.run(TOO_LONG)


async def test_nothing_is_shortened_for_a_window_that_has_since_been_raised(model_env):
    model_env.pages = listing(owned_by="vllm", max_model_len=4096)
    model_env.reply(TOO_LONG)
    await (agent := Agent()).run("First")
    model_env.pages = listing(owned_by="vllm", max_model_len=65536)
    model_env.reply("ok")
    await agent.run("Next")
    assert TOO_LONG.strip() in model_env.requests[-1].text


async def test_overflow_says_how_to_raise_the_window_and_the_users_figure_wins(model_env):
    model_env.pages = listing(owned_by="llamacpp") | PROPS
    model_env.reply(error(400, "request exceeds the available context size (8192 tokens)"))
    with pytest.raises(TruffleError, match="larger --ctx-size"):
        await Agent().run("Go")
    assert (await window_after_a_reply(model_env, context_window=50_000))[0] == 50_000


def test_estimate_counts_each_digit_and_the_tools():
    assert tokens.in_text("0.1234,567\n") == 11
    assert tokens.in_text("The mean of each column.") == 6
    request = Request("Be brief.", [user_message("Go")])
    assert (
        tokens.in_request(replace(request, tools=[ToolDefinition(name="ls")]))
        > tokens.in_request(request) + 100
    )
