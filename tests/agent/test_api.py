import pickle
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.model import call
from truffle_magic import AbortSignal, Agent, TruffleError

pytestmark = pytest.mark.anyio
DEMO = str(Path(__file__).parents[1] / "tools" / "mcp" / "demo_server.py")


async def result_of(model, *calls, **options):
    model.reply(*calls)
    model.reply("done")
    with Agent(**options) as agent:
        assert await agent.run("Go") == "done"
    return model.requests[-1].results


async def test_parameter_named_signal_is_data_if_its_type_says_so(model_env):
    def peak(signal: list[float], stop: AbortSignal):
        return f"{max(signal)} {stop.aborted}"

    assert await result_of(model_env, call("peak", signal=[1, 3]), tools=[peak]) == ["3.0 False"]


@pytest.mark.parametrize("kind", ["AbortSignal", "AbortSignal | None", "object", "x.AbortSignal"])
async def test_signal_is_passed_under_any_way_of_writing_its_type(model_env, kind):
    def look(signal):
        return type(signal).__name__

    look.__annotations__["signal"] = kind
    assert await result_of(model_env, call("look"), tools=[look]) == ["AbortSignal"]


@pytest.mark.parametrize("event", ["TextDelta", "ReplyEnded", "CallStarted", "CallEnded"])
async def test_listener_that_raises_ends_the_turn_and_leaves_a_valid_history(model_env, event):
    def listen(heard):
        if type(heard).__name__ == event:
            raise ValueError("mine")

    agent = Agent(tools=["ls"])
    model_env.reply("Looking.", call("ls"), call("ls"))
    with pytest.raises(ValueError, match="mine"):
        await agent.run("Go", on_event=listen)
    model_env.reply("Again.")
    assert await agent.run("Next") == "Again."


async def test_events_are_plain_data(model_env):
    events = []
    model_env.reply("Looking.", call("ls"))
    model_env.reply("done")
    await Agent().run("Go", on_event=events.append)
    assert "CallStarted" in str(events)
    assert pickle.loads(pickle.dumps(events)) == events


async def test_approval_allows_refuses_and_gives_a_reason(model_env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = {"a": True, "b": False, "c": "Use d.", "d": None}

    async def approve(name, arguments):
        return answers[arguments["path"]]

    calls = [call("write", path=path, content="x") for path in answers]
    results = await result_of(model_env, *calls, call("ls"), approve=approve)
    assert ["said no" in result for result in results] == [False, True, True, True, False]
    assert results[2].endswith("They said: Use d.")
    assert results[4] == "a"


async def test_approval_that_raises_runs_nothing_and_is_raised(model_env, tmp_path):
    model_env.reply(call("bash", command=f"touch {tmp_path}/made"))
    agent = Agent(approve=lambda name, arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await agent.run("Go")
    assert list(tmp_path.iterdir()) == []
    model_env.reply("Again.")
    assert await agent.run("Next") == "Again."


async def test_settings_of_the_model_reach_the_request(model_env):
    model_env.reply("done")
    await Agent(model_settings={"temperature": 0.25}).run("Go")
    assert model_env.requests[-1].body["temperature"] == 0.25
    with pytest.raises(TruffleError, match="allowed_endpoints"):
        await Agent(allowed_endpoints=[]).run("Go")


def test_mcp_server_lasts_from_turn_to_turn_and_ends_with_the_agent(model_env):
    servers = {"demo": {"command": sys.executable, "args": [DEMO]}}
    with Agent(mcp_servers=servers) as agent:
        for _ in range(2):
            model_env.reply(call("demo-pid"))
            model_env.reply("done")
            agent.run_sync("Go")
        first, second = (model_env.requests[n].results[-1] for n in (1, 3))
        server = psutil.Process(int(first))
    assert first == second
    server.wait(30)


def test_missing_model_gets_advice_for_a_script():
    with pytest.raises(TruffleError, match="give Agent a model") as raised:
        Agent()
    assert "%" not in str(raised.value)


def test_ctrl_c_ends_an_approval_that_is_waiting(model_env):
    def approve(name, arguments):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("The approval went on.")

    model_env.reply(call("bash", command="true"))
    with pytest.raises(KeyboardInterrupt):
        Agent(approve=approve).run_sync("Go")


async def test_mcp_server_that_does_not_start_is_logged(model_env, caplog):
    await result_of(model_env, call("ls"), mcp_servers={"demo": {"command": "/no/such/program"}})
    assert "The MCP server demo did not start" in caplog.text


@pytest.mark.parametrize("options", [{"approve": False}, {"mcp_servers": ["demo"]}])
def test_argument_of_the_wrong_kind_is_refused(model_env, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        Agent(**options)
