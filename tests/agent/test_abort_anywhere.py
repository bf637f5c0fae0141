"""Wherever the abort lands, the history is valid, and each file is wholly old or wholly new."""

import asyncio
import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.model import WIRE_MODELS, call, think
from tests.support.size import FULL
from truffle_magic import Aborted, AbortSignal, Agent

OLD, NEW = "old\n" * 50_000, "new\n" * 50_000
STEPS = {
    "text": lambda: "Some words.",
    "write": lambda: call("write", path="a", content=NEW),
    "edit": lambda: call("edit", path="b", edits=[{"old_text": "head", "new_text": "HEAD"}]),
    "read": lambda: call("read", path="a", limit=1),
    "grep": lambda: call("grep", pattern="head"),
    "bash": lambda: call("bash", command="echo ran"),
    "agent": lambda: call("agent", task="Delegated"),
}


async def run_and_abort(agent, events_before_abort, delay):
    signal, seen = AbortSignal(), []

    def count(event):
        seen.append(event)
        if len(seen) == events_before_abort and delay is None:
            signal.abort()
        elif len(seen) == events_before_abort:
            asyncio.get_running_loop().call_later(delay, signal.abort)

    try:
        await agent.run("Go", signal=signal, on_event=count)
    except Aborted:
        assert signal.aborted
    return await agent.run("Afterwards")


@settings(
    max_examples=60 if FULL else 6,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    name=st.sampled_from(WIRE_MODELS),
    steps=st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=5),
    events_before_abort=st.integers(1, 20),
    delay=st.none() | st.floats(0, 0.01),
)
def test_abort_anywhere_leaves_history_valid_and_files_whole(
    model_env, monkeypatch, name, steps, events_before_abort, delay
):
    def respond(request):
        if "Afterwards" in request.text or request.results:
            return ["The end."]
        own = ["write", "edit"] if "Go" not in request.messages[0].text else steps
        return [think("Hm."), *(STEPS[step]() for step in own)]

    model_env.respond = respond
    with tempfile.TemporaryDirectory() as folder, monkeypatch.context() as patched:
        patched.chdir(folder)
        Path("a").write_text(OLD)
        Path("b").write_text("head\n" + OLD)
        assert asyncio.run(run_and_abort(Agent(name), events_before_abort, delay)) == "The end."
        assert Path("a").read_text() in (OLD, NEW)
        assert Path("b").read_text() in ("head\n" + OLD, "HEAD\n" + OLD)
        assert sorted(os.listdir()) == ["a", "b"]
    assert model_env.rejections == []
