"""Each error names a way out that exists where it is raised: in a script, or in a cell."""

import re
import sys
import threading

import pytest

from tests.support.model import call, error, hold
from truffle_magic import Agent, TruffleError
from truffle_magic.agent.history import user_message
from truffle_magic.core.limits import Limits
from truffle_magic.models.connect import ModelChoice, connect
from truffle_magic.models.replier import Request

pytestmark = pytest.mark.anyio

NOTEBOOK = re.compile(r"%\w|\s--?[a-z]|Truffle\.|\bcell\b|kernel|Jupyter|\bdel\b")
FAULTS = [
    (error(400), "Agent's model_settings, choose another model, or call reset()", "%truffle reset"),
    (
        error(400, "It does not support tools"),
        "pass tools=[].",
        "with -m, or run %%agent --tools ''.",
    ),
    (error(401), "Check the key.", "or enter one with %truffle login openai-chat."),
    (error(404), "Check the model's name", "Check the model's name"),
    (error(413), "afresh with reset().", "afresh with %truffle reset."),
    (error(503), "Try again later", "Run the cell again later, or choose another model with -m."),
    (hold(), "(Agent's stall_timeout)", "(Truffle.stall_timeout)"),
]


async def advice_of(*arguments, **options):
    with pytest.raises(TruffleError) as failure:
        await Agent(*arguments, max_retries=0, **options).run("Go")
    assert not NOTEBOOK.search(str(failure.value))
    return str(failure.value)


@pytest.mark.parametrize(("fault", "in_script", "in_cell"), FAULTS)
async def test_failed_request(model_env, fault, in_script, in_cell):
    model_env.respond = lambda request: [fault]
    stall = 0.05 if "stall" in in_cell else 300
    assert in_script in await advice_of(stall_timeout=stall)
    limits = Limits(max_retries=0, stall_timeout=stall)
    async with connect(ModelChoice("openai-chat:mock"), limits) as replier:
        with pytest.raises(TruffleError, match=re.escape(in_cell)):
            await replier.reply(Request("Be brief.", [user_message("Go")]), lambda event: None)


@pytest.mark.parametrize("name", ["max_requests", "max_tokens", "max_cost", "max_seconds"])
async def test_each_budget(model_env, name):
    model_env.respond = lambda request: [hold() if name == "max_seconds" else call("ls")]
    limit = {"max_cost": 1e-9, "max_seconds": 0.05}.get(name, 1)
    message = await advice_of("anthropic:claude-sonnet-5-5", **{name: limit})
    assert message.endswith(f"raise it with Agent({name}=...).")


async def test_no_key(model_env, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert (await advice_of("anthropic:x")).endswith("Set ANTHROPIC_API_KEY.")
    with pytest.raises(TruffleError, match="Run %truffle login anthropic, or set"):
        await connect(ModelChoice("anthropic:x"), Limits()).__aenter__()


async def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "Run pip install" in await advice_of("bedrock:x")


async def test_tool_that_cannot_be_described(model_env):
    def fit(thread: threading.Thread): ...

    assert "leave it out" in await advice_of(tools=[fit])
