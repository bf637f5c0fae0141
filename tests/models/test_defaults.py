"""What is asked of strong models unless the user says otherwise, and of which."""

from datetime import timedelta

import pytest

from tests.support.model import call, error, think
from tests.support.model.fixtures import Screen
from truffle_magic import Agent, TruffleError

pytestmark = pytest.mark.anyio

# pydantic-ai goes by the start of a name, and a made-up end keeps the name from being retired.
BINDS = "anthropic:claude-opus-5-5-mock"
SUMMARY = {"type": "adaptive", "display": "summarized"}
DROP = SUMMARY | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
STALE = error(400, "Invalid `signature`. The block is bound to a different conversation.")


def thoughts(request):
    blocks = (block for item in request.body["messages"] for block in item["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


@pytest.mark.parametrize(
    ("name", "settings", "thinking"),
    [
        (BINDS, {}, DROP),
        (BINDS, {"thinking_summary": False}, {"type": "adaptive", "display": "omitted"}),
        (BINDS, {"anthropic_thinking": {"type": "adaptive"}}, {"type": "adaptive"}),
        ("anthropic:claude-sonnet-5-5-mock", {"thinking": False}, {"type": "between_tools"}),
        ("anthropic:claude-sonnet-5-mock", {}, SUMMARY),
        ("anthropic:claude-sonnet-4-6-mock", {}, None),
        ("openai-chat:claude-opus-5-5", {}, None),
    ],
)
async def test_thinking_is_asked_for_only_as_the_model_takes_it(
    model_env, name, settings, thinking
):
    model_env.reply("ok")
    await Agent(name, model_settings=settings).run("Go", on_event=(screen := Screen()))
    (request,) = model_env.requests
    assert request.body.get("thinking") == thinking
    assert ("thinking-binding" in str(request.headers)) == (thinking == DROP)
    assert screen.notes == []


async def test_users_effort_still_counts(model_env):
    model_env.reply("ok")
    await Agent(BINDS, model_settings={"thinking": "low"}).run("Go", on_event=(screen := Screen()))
    body = model_env.requests[0].body
    assert (body["thinking"], body["output_config"], screen.notes) == (DROP, {"effort": "low"}, [])


async def test_gateway_that_rejects_the_defaults_is_spared_them(model_env):
    model_env.respond = lambda request: [error(400)] if "thinking" in request.body else "ok"
    agent = Agent(BINDS)
    assert [await agent.run("Go"), await agent.run("Next")] == ["ok", "ok"]
    assert ["thinking" in request.body for request in model_env.requests] == [True, False, False]


async def test_defaults_stay_if_they_were_not_to_blame(model_env):
    agent = Agent(BINDS)
    for reply in (error(400, "Bad field"), error(400, "Bad field"), "ok"):
        model_env.reply(reply)
    with pytest.raises(TruffleError, match="Bad field"):
        await agent.run("Go")
    await agent.run("Next")
    assert model_env.requests[-1].body["thinking"] == DROP


async def test_stale_thinking_is_left_out_where_the_server_cannot_drop_it(model_env):
    agent = Agent("anthropic:mock", tools=["ls"])
    for reply in ([think("Old"), "ok"], [STALE], [think("New"), call("ls")], ["ok"]):
        model_env.reply(*reply)
    await agent.run("Go")
    assert await agent.run("Next") == "ok"
    assert list(map(thoughts, model_env.requests)) == [[], ["Old"], [], ["New"]]


@pytest.mark.parametrize(
    ("minutes", "settings", "ttl"),
    [(4, {}, "5m"), (10, {}, "1h"), (600, {}, "5m"), (10, {"cache": True}, "5m")],
)
async def test_cache_is_long_after_a_pause_that_it_would_have_bridged(
    model_env, minutes, settings, ttl
):
    model_env.respond = lambda request: "ok"
    agent = Agent("anthropic:mock", model_settings=settings)
    await agent.run("Go")
    agent.history[-1].timestamp -= timedelta(minutes=minutes)
    await agent.run("Next")
    await agent.run("At once")
    marks = [request.body["cache_control"]["ttl"] for request in model_env.requests]
    assert marks == ["5m", ttl, ttl]


async def test_whole_answer_is_read_although_the_sdk_would_insist_on_a_stream(model_env):
    model_env.ignores_stream = True
    model_env.reply(think("Hm"), "Whole.")
    assert await Agent(BINDS, max_retries=0).run("Go") == "Whole."
