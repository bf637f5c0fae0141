import asyncio
import subprocess
import sys
import threading

import anyio
import pytest

from tests.support.model import call, hold
from truffle_magic import Aborted, AbortSignal, Agent, TruffleError, tool

pytestmark = pytest.mark.anyio


async def results_of(model, *calls, **options):
    model.reply(*calls)
    model.reply("done")
    assert await Agent(**options).run("Go") == "done"
    return model.requests[-1].results


async def test_read_only_neighbours_run_side_by_side_and_others_alone(model_env):
    together, order = threading.Barrier(2, timeout=30), []

    @tool(read_only=True)
    def look(n: int):
        together.wait()
        order.append("look")

    async def change(n: int):
        order.append(f"begin {n}")
        await anyio.lowlevel.checkpoint()
        order.append(f"end {n}")

    calls = [call("change", n=1), call("look", n=1), call("look", n=2), call("change", n=2)]
    await results_of(model_env, *calls, call("change", n=3), tools=[look, change])
    assert order == ["begin 1", "end 1", "look", "look", "begin 2", "end 2", "begin 3", "end 3"]


@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(1), KeyboardInterrupt()])
@pytest.mark.parametrize("is_async", [False, True])
async def test_whatever_a_tool_raises_is_its_result(model_env, error, is_async):
    def plain():
        raise error

    async def awaiting():
        raise error

    function = awaiting if is_async else plain
    (result,) = await results_of(model_env, call(function.__name__), tools=[function])
    assert result.startswith(type(error).__name__)


async def test_unknown_tool_and_invalid_arguments_are_explained(model_env):
    unknown, invalid = await results_of(
        model_env, call("run shell!"), call("read", offset="x"), tools=["read", "ls"]
    )
    assert unknown == "There is no tool named run_shell_. The tools are: read, ls."
    assert "path: Field required" in invalid
    assert "offset: " in invalid


async def test_result_of_a_users_tool_is_capped_and_made_valid(model_env):
    def spew():
        return "a\0b\ud800\n" * 50_000

    (result,) = await results_of(model_env, call("spew"), tools=[spew])
    assert result.startswith("a\\x00b\ufffd\n")
    assert "[output truncated]" in result
    assert len(result.encode()) < 52_000


async def test_tool_that_json_cannot_describe_is_named(model_env):
    def fit(lock: threading.Thread): ...

    with pytest.raises(TruffleError, match="The tool fit cannot be described"):
        await Agent(tools=[fit]).run("Go")


async def test_sub_agent_starts_fresh_and_its_answer_is_the_result(model_env):
    model_env.reply("found it", when="Dig")
    assert await results_of(model_env, call("agent", task="Dig")) == ["found it"]
    assert [message.text for message in model_env.requests[1].messages] == ["Dig"]


async def test_sub_agents_nest_two_deep(model_env):
    def respond(request):
        go_deeper = "agent" in request.tools and not request.results
        return [call("agent", task="deeper")] if go_deeper else ["up"]

    model_env.respond = respond
    await Agent().run("Go")
    assert ["agent" in request.tools for request in model_env.requests[:3]] == [True, True, False]


async def test_four_sub_agents_run_at_once(model_env):
    gates = [hold() for _ in range(5)]
    for n, gate in enumerate(gates):
        model_env.reply(gate, "ok", when=f"task {n}")
    calls = [call("agent", task=f"task {n}") for n in range(5)]
    running = asyncio.ensure_future(results_of(model_env, *calls))
    for gate in gates[:4]:
        await anyio.to_thread.run_sync(gate.wait)
    assert len(model_env.requests) == 5
    for gate in gates:
        gate.release()
    assert await running == ["ok"] * 5


async def test_request_limit_counts_sub_agents_and_leaves_a_valid_history(model_env):
    model_env.respond = lambda request: [call("agent" if "Go" in request.text else "ls", task="x")]
    agent = Agent(max_requests=3)
    with pytest.raises(TruffleError, match="max_requests = 3"):
        await agent.run("Go")
    assert len(model_env.requests) == 3
    model_env.reply("fine")
    assert await agent.run("Next") == "fine"


async def test_aborted_signal_sends_no_request(model_env):
    signal = AbortSignal()
    signal.abort()
    with pytest.raises(Aborted):
        await Agent().run("Go", signal=signal)
    assert model_env.requests == []


async def test_cancelling_the_task_is_a_stop_that_spares_the_callers_signal(model_env):
    begun, signal = threading.Event(), AbortSignal()

    def poll(signal):
        begun.set()
        while True:
            signal.raise_if_aborted()

    model_env.reply(call("poll"))
    agent = Agent(tools=[poll])
    running = asyncio.ensure_future(agent.run("Go", signal=signal))
    await anyio.to_thread.run_sync(begun.wait)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not signal.aborted
    model_env.reply("fine")
    await agent.run("Next")
    assert model_env.requests[-1].results == ["[interrupted]"]


@pytest.mark.full
def test_agent_works_in_a_script_without_ipython(model_env):
    model_env.reply(call("bash", command="echo hi"))
    model_env.reply("It said hi.")
    script = (
        "import sys; from truffle_magic import Agent\n"
        "print(Agent().run_sync('Go'), 'IPython' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"It said hi. False\n"
