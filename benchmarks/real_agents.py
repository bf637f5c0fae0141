"""What real agents leave of each kind of process tree. Run it with scripts/test-agents."""

import asyncio
import os
import shlex
import sys
import time

from benchmarks.rows import Row, at_most
from tests.support.real_agents import NAMES, Puppeteer, allowing, are_set_up, environment
from tests.support.trees import TREES, Marker
from truffle_magic.bridge.acp.agents import agent_named
from truffle_magic.bridge.acp.connection import Connection
from truffle_magic.core.limits import Limits

STEP = "shell", "bash tree.sh"
_SECONDS_TO_DIE = 1.0


class Tree:
    """Only the command's own processes carry the marker."""

    def __init__(self, project, script):
        self._marker, self._ready = Marker(), project / "ready"
        self._ready.write_text("")
        # Only a new program shows a variable, and some trees are nothing but their shell.
        start = f"exec bash -c {shlex.quote(script)} >> ready 2>&1"
        (project / "tree.sh").write_text(self._marker.export + start)

    def is_up(self):
        return "ready" in self._ready.read_text() and self._marker.survivors()

    def left(self, patience):
        until = time.monotonic() + patience
        while (count := len(self._marker.survivors())) and time.monotonic() < until:
            time.sleep(0.05)
        self._marker.kill_survivors()
        return count


def measure(bench):
    if not are_set_up():
        sys.exit("Run scripts/test-agents benchmark.")
    puppeteer = bench.enter_context(Puppeteer())
    for name in os.environ.get("BENCHMARK_AGENTS", "").split() or NAMES:
        home, project = (bench.folder / name / each for each in ("home", "project"))
        home.mkdir(parents=True)
        project.mkdir()
        entries = {name: {"env": environment(name, puppeteer.url, home)}}
        ours = list(_after_stop(bench, name, entries, project, puppeteer))
        own = asyncio.run(_after_its_own_cancel(agent_named(name, entries), project, puppeteer))
        for what, count in [("processes", sum), ("trees", lambda left: sum(map(bool, left)))]:
            work = f"{name}: {what} left, over {len(TREES)} trees"
            yield Row(work, count(ours), "its own cancel", count(own), at_most(0), unit="")


def _after_stop(bench, name, entries, project, puppeteer):
    kernel = bench.kernel(cwd=project, env=dict.fromkeys(bench.model.env))
    kernel.run_silently(f"%config Truffle.acp_agents = {entries!r}")
    for script in TREES.values():
        tree = Tree(project, script)
        puppeteer.script(STEP)
        cell = allowing(kernel.start(f"%%agent -m acp:{name}\nGo"), tree.is_up)
        kernel.interrupt()
        cell.wait()
        yield tree.left(0)


async def _after_its_own_cancel(agent, project, puppeteer):
    """As any client does: it sends the cancel, and leaves the agent running."""
    connection, left = Connection(agent, str(project), Limits()), []

    def allow(message):
        if message["method"] != "session/request_permission":
            return connection.decline(message)
        once = next(each for each in message["params"]["options"] if each["kind"] == "allow_once")
        outcome = {"outcome": "selected", "optionId": once["optionId"]}
        return connection.send(id=message["id"], result={"outcome": outcome})

    connection.listener = allow
    try:
        await connection.initialize()
        session = await connection.request("session/new", cwd=str(project), mcpServers=[])
        names = {"sessionId": session["sessionId"]}
        for script in TREES.values():
            tree = Tree(project, script)
            puppeteer.script(STEP)
            blocks = [{"type": "text", "text": "Go"}]
            turn = asyncio.create_task(connection.request("session/prompt", **names, prompt=blocks))
            async with asyncio.timeout(120):
                while not tree.is_up():
                    await asyncio.sleep(0.02)
            connection.send(method="session/cancel", params=names)
            await asyncio.wait([turn], timeout=10)
            left.append(tree.left(_SECONDS_TO_DIE))
            await turn
    finally:
        connection.end(0)
        await connection.settle()
    return left
