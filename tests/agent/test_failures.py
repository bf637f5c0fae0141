import pytest

from tests.support.model import call
from truffle_magic import Agent
from truffle_magic.core.errors import TruffleError

pytestmark = pytest.mark.anyio


def divide(by: int):
    return 6 // by


@pytest.mark.parametrize(
    ("calls", "told"),
    [
        ([call("divide", '{"by": ' + "[" * n) for n in range(3)], "not one JSON object"),
        ([call(name, by=1) for name in ("div", "split", "share")], "The tools are: divide."),
        ([call("divide", by=text) for text in "abc"], "Invalid arguments for divide."),
    ],
)
async def test_a_model_that_sends_no_valid_call_is_told_then_stopped(model_env, calls, told):
    for each in calls:
        model_env.reply(each)
    agent = Agent(tools=[divide])
    with pytest.raises(TruffleError, match=r"^Stopped: the model sent no valid call in 3 tries\."):
        await agent.run("Go")

    assert len(model_env.requests) == 3
    (result,) = model_env.requests[1].results
    assert told in result
    assert len(result) < 200
    model_env.reply("Sorry.")
    assert await agent.run("Go on") == "Sorry."


async def test_a_model_that_repeats_a_failing_call_is_warned_then_stopped(model_env):
    for _ in range(3):
        model_env.reply(call("divide", by=0))
    with pytest.raises(TruffleError, match="the same failing call of divide 3 times"):
        await Agent(tools=[divide]).run("Go")

    warned = ["failed the same way before" in request.text for request in model_env.requests]
    assert warned == [False, False, True]


async def test_a_call_may_fail_often_while_others_go_well(model_env):
    for by in (0, 0, 1, 0, 0, 2, 0):
        model_env.reply(call("divide", by=by))
    model_env.reply("Done.")
    assert await Agent(tools=[divide]).run("Go") == "Done."


async def test_a_call_that_fails_differently_each_time_is_no_repeat(model_env):
    left = iter(range(4, 0, -1))

    def check():
        raise TruffleError(f"{next(left)} to go")

    for _ in range(4):
        model_env.reply(call("check"))
    model_env.reply("Done.")
    assert await Agent(tools=[check]).run("Go") == "Done."
