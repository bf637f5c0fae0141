import random
import socket
import time
from email.utils import formatdate

import pytest

from tests.support.axes import on_every_wire
from tests.support.model import call, cut, drop, error, finish, hold, raw, think
from tests.support.model.fixtures import Screen, no_backoff, stop_once  # noqa: F401
from truffle_magic import Agent, TruffleError
from truffle_magic.core.events import Status, TextDelta, ThinkingDelta

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_backoff")]


def waits(screen):
    return [status for status in screen.of(Status) if status.deadline]


async def failure_of(agent, prompt="Go"):
    with pytest.raises(TruffleError) as failure:
        await agent.run(prompt)
    assert "\n" not in str(failure.value)
    return str(failure.value)


@on_every_wire
async def test_passing_faults_are_retried_in_view_and_double_nothing(model_env, name):
    ran, screen = [], Screen()

    def count(n: int):
        ran.append(n)

    faults = [[error(status)] for status in (408, 409, 429, 500, 502, 503, 529)]
    faults += [[drop()], [cut()], ["Half", cut()], ["Half", drop()], ["Half", error(500)]]
    faults += [[think("Hm"), cut()], ["Half", call("count", n=0), cut()], ["Half", raw("{oops")]]
    model_env.reply("First. ", call("count", n=1))
    for items in faults:
        model_env.reply(*items)
    model_env.reply("Whole.")
    agent = Agent(name, tools=[count], max_retries=len(faults))
    assert await agent.run("Go", on_event=screen) == "Whole."
    assert (ran, screen.prose) == ([1], "First. Whole.")
    assert len(waits(screen)) == len(faults)
    assert waits(screen)[0].text == f"HTTP 408: Scripted error. Retry 1 of {len(faults)}"
    assert all(request.body == model_env.requests[1].body for request in model_env.requests[1:])


@on_every_wire
async def test_stream_that_is_always_cut_fails_and_keeps_its_text_once(model_env, name):
    model_env.respond = lambda request: ["Half a sen", call("ls"), cut()]
    agent = Agent(name, max_retries=2)
    assert "cut short" in await failure_of(agent)
    assert len(model_env.requests) == 3
    model_env.reply("ok")
    await agent.run("Next")
    texts = [message.text for message in model_env.requests[-1].messages]
    assert texts == ["Go", "Half a sen\n\n[interrupted]", "Next"]


@on_every_wire
@pytest.mark.parametrize("before", [[], ["Half"]])
async def test_stalled_stream_is_closed_and_named(model_env, name, before):
    model_env.reply(*before, gate := hold())
    message = await failure_of(Agent(name, stall_timeout=0.3, max_retries=0))
    assert "Nothing came for 0.3 s (Agent's stall_timeout)" in message
    model_env.wait_until_disconnected()
    assert not gate.released.is_set()


@on_every_wire
async def test_stalled_stream_is_retried(model_env, name):
    model_env.reply("Half", hold())
    model_env.respond = lambda request: "Whole."
    screen = Screen()
    await Agent(name, stall_timeout=0.5).run("Go", on_event=screen)
    assert screen.prose == "Whole."


@pytest.mark.parametrize(
    ("fault", "longest"),
    [
        ([error(500)], [0.5, 1, 2, 4, 8, 16, 32, 60, 60]),
        ([error(503)], [2, 8, 32, 60]),
        (["Half", error(429, "Try again in 1.9s", code="rate_limit_exceeded")], [2, 8, 32, 60]),
    ],
)
async def test_waits_grow_and_leave_the_users_random_numbers_alone(
    model_env, monkeypatch, fault, longest
):
    pauses, state = [], random.getstate()

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr("truffle_magic.models.streaming._FIRST_WAIT", 0.5)
    monkeypatch.setattr("truffle_magic.models.streaming.anyio.sleep", sleep)
    model_env.respond = lambda request: fault
    await failure_of(Agent(max_retries=len(longest)))
    for pause, most in zip(pauses, longest, strict=True):
        assert 0.75 * most <= pause <= most
    assert random.getstate() == state


def in_seconds(seconds):
    return {"Retry-After": str(seconds)}


def as_a_date(seconds):
    return {"Retry-After": formatdate(time.time() + seconds, usegmt=True)}


def in_milliseconds(seconds):
    return {"retry-after-ms": str(1000 * seconds)}


@on_every_wire
@pytest.mark.parametrize("header", [in_seconds, as_a_date, in_milliseconds])
async def test_short_retry_after_is_a_wait_to_stop_and_a_long_one_fails(model_env, name, header):
    agent, start = Agent(name), time.monotonic()
    model_env.reply(error(429, "Slow down", header(60)))
    (wait,) = waits(await stop_once(agent, waits))
    assert wait.text.startswith("HTTP 429: Slow down")
    assert start + 58 < wait.deadline <= time.monotonic() + 60
    model_env.reply(error(429, "Come back tomorrow", header(86_460)))
    assert "Come back tomorrow. It asks for a wait of 24 h" in await failure_of(agent)
    assert len(model_env.requests) == 2


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 11.054s. Visit", 11.054),
        ("Please try again in 0m41.5s.", 41.5),
        ("Please try again in 30500ms.", 30.5),
        ("Try again in 35 seconds.", 35),
        ("Please retry after 20 seconds.", 20),
    ],
)
async def test_wait_that_is_named_inside_the_stream_is_kept(model_env, words, seconds):
    model_env.reply("Half", error(429, words, code="rate_limit_exceeded"))
    start = time.monotonic()
    (wait,) = waits(await stop_once(Agent("openai:mock"), lambda s: words[:9] in str(waits(s))))[
        -1:
    ]
    assert start <= wait.deadline - seconds <= time.monotonic()


@pytest.mark.parametrize("value", ["soon", "-5", "", "9" * 400, "Thu, 01 Jan 1970 00:00:00 GMT"])
async def test_senseless_retry_after_is_ignored(model_env, value):
    model_env.reply(error(429, headers={"Retry-After": value}))
    model_env.reply("ok")
    assert await Agent().run("Go") == "ok"


@on_every_wire
async def test_refusal_is_not_retried_and_the_conversation_is_kept(model_env, name):
    agent = Agent(name)
    model_env.reply("Remember this.")
    await agent.run("First")
    refusals = [
        (error(400, "Bad\nfield"), "HTTP 400: Bad field. Check Agent's model_settings"),
        (error(401, "Bad key"), "HTTP 401: Bad key. Check the key."),
        (error(403, "Not for you"), "HTTP 403: Not for you. Check the key"),
        (error(404, "No such model"), f"name and the address {model_env.url}"),
        (error(402, "Pay", type="billing_error"), "billing"),
        (error(500, "Broken", {"x-should-retry": "false"}), "HTTP 500: Broken."),
        (error(400, "x" * 100_000), "xx…"),
    ]
    for refusal, expected in refusals:
        model_env.reply(refusal)
        assert expected in await failure_of(agent, "Refused")
    model_env.reply("ok")
    await agent.run("Next")
    assert len(model_env.requests) == len(refusals) + 2
    assert [m.text for m in model_env.requests[-1].messages] == ["First", "Remember this.", "Next"]


@on_every_wire
async def test_refusal_in_mid_turn_keeps_the_work_so_far(model_env, name):
    agent = Agent(name)
    model_env.reply(think("Hm"), call("bash", command="echo done"))
    model_env.reply(error(401))
    await failure_of(agent)
    model_env.reply("ok")
    await agent.run("Next")
    assert model_env.requests[-1].results == ["done"]


async def test_spent_quota_is_not_retried_although_it_is_a_429(model_env):
    model_env.reply(error(429, "You exceeded your quota", code="insufficient_quota"))
    assert "billing" in await failure_of(Agent())


@pytest.mark.parametrize(
    ("name", "hint"), [("openai:mock", "need openai-chat:"), ("ollama:mock", "ends in /v1")]
)
async def test_404_names_the_usual_mistake(model_env, name, hint):
    model_env.reply(error(404))
    assert hint in await failure_of(Agent(name))


async def test_server_that_is_down_is_named_without_its_password(model_env, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://me:hunter2@{host}/v1")
        message = await failure_of(Agent())
    assert f"served at http://{host}/v1" in message
    assert "hunter2" not in message


@on_every_wire
async def test_stop_in_mid_thought_or_mid_call_leaves_a_valid_history(model_env, name):
    def writing_a_call(screen):
        return screen.transcript.status.text.startswith("Writing a call")

    agent = Agent(name)
    for items, reached in [
        ([think("Let me", hold())], lambda screen: screen.of(ThinkingDelta)),
        ([think("Thought"), "Then te", hold()], lambda screen: screen.of(TextDelta)),
        ([think("Thought"), call("bash", command="touch ran", hold=hold())], writing_a_call),
    ]:
        model_env.reply(*items)
        await stop_once(agent, reached)
        model_env.wait_until_disconnected()
    model_env.reply("ok")
    await agent.run("Next")
    (kept,) = [m for m in model_env.requests[-1].messages if m.role == "assistant"]
    assert (kept.text, kept.calls) == ("Then te\n\n[interrupted]", [])


@on_every_wire
async def test_empty_reply_is_said_and_not_sent_back(model_env, name):
    agent = Agent(name)
    for empty in [[], [" \n"], [think("Only this")], [think("And this"), "\n"]]:
        model_env.reply(call("ls"))
        model_env.reply(*empty)
        assert await agent.run("Go", on_event=(screen := Screen())) == ""
        assert screen.notes == ["The model's reply was empty."]
    model_env.reply("ok")
    await agent.run("Next")
    assert all(m.calls for m in model_env.requests[-1].messages if m.role == "assistant")


@on_every_wire
@pytest.mark.parametrize("arguments", ['{"path": "a", "content": "ne', '{"path":"a","content":""}'])
async def test_call_that_was_cut_short_never_runs(
    model_env, name, arguments, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("old")
    model_env.reply(call("write", arguments), finish("length"))
    model_env.reply("ok")
    await Agent(name).run("Go")
    assert (tmp_path / "a").read_text() == "old"
    assert "cut short" in model_env.requests[1].results[0]


@on_every_wire
async def test_history_that_outgrows_the_server_is_shrunk_to_fit(model_env, name):
    model_env.respond = lambda request: "A long answer. " * 100 if request.tools else "In brief."
    model_env.max_request_bytes = 8_000
    agent = Agent(name, tools=["ls"])
    for n in range(8):
        assert await agent.run(f"Prompt {n}")
    assert "In brief." in model_env.requests[-1].text
    assert len(model_env.requests) < 20


@on_every_wire
async def test_server_that_rejects_summaries_too_ends_in_a_reset(model_env, name):
    agent = Agent(name)
    model_env.reply("A long answer. " * 500)
    await agent.run("First")
    model_env.max_request_bytes = 50
    assert "afresh with reset()" in await failure_of(agent)
    assert len(model_env.requests) < 8
    assert len(agent.history) == 2


@pytest.mark.parametrize(
    "items",
    [
        [error(400, "request exceeds the available size", type="exceed_context_size_error")],
        [error(413, "Request Entity Too Large")],
        [error(429, "Request too large for gpt-4o on tokens per min", code="rate_limit_exceeded")],
        ["Half", error(500, "Context size has been exceeded.")],
    ],
)
async def test_other_words_for_overflow_make_room_too(model_env, items):
    agent, screen = Agent(), Screen()
    for reply in [["Earlier."], items, ["In brief."], ["Whole."]]:
        model_env.reply(*reply)
    await agent.run("First")
    await agent.run("Next", on_event=screen)
    assert screen.prose == "Whole."
    assert "In brief." in model_env.requests[-1].text


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("anthropic:mock", [finish("content_filter")]),
        ("anthropic:mock", [error(400, "Output blocked by content filtering policy")]),
        ("openai:mock", ["Half", error(400, "Not this", code="bio_policy")]),
        ("openai-chat:mock", ["Half", call("note"), finish("content_filter")]),
    ],
)
@pytest.mark.parametrize("steps", [0, 1])
async def test_turn_that_a_filter_refuses_is_set_aside(model_env, name, refusal, steps):
    ran = []

    def note():
        ran.append(1)

    agent = Agent(name, tools=[note])
    for reply in [["Kept."], *[[call("note")]] * steps, refusal, ["ok"]]:
        model_env.reply(*reply)
    await agent.run("First")
    assert "set aside" in await failure_of(agent, "Refused")
    await agent.run("Next")
    assert [m.text for m in model_env.requests[-1].messages] == ["First", "Kept.", "Next"]
    assert len(ran) == steps


@on_every_wire
async def test_server_that_ignores_stream_is_asked_once_and_its_answer_shows(model_env, name):
    model_env.ignores_stream, screen = True, Screen()
    model_env.reply("First. ", call("bash", command="echo done"))
    model_env.reply("Whole.")
    assert await Agent(name, max_retries=0).run("Go", on_event=screen) == "Whole."
    assert screen.prose == "First. Whole."
    assert [request.results for request in model_env.requests] == [[], ["done"]]
