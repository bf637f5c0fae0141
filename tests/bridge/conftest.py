import contextlib
import json
import sys
from pathlib import Path

import pytest

from tests.support.mcp_client import TRUFFLE_MCP, McpClient
from tests.support.trees import Marker

SCRIPT = Path(__file__).parents[1] / "support" / "acp_agent.py"


class ScriptedAgent:
    def __init__(self, kernel, log):
        self.kernel, self.log, self.marker = kernel, log, Marker()
        self.configure()

    def configure(self, *quirks, **env):
        env = {"LOG": str(self.log), **self.marker.env, **env}
        entry = {"command": sys.executable, "args": ["-S", str(SCRIPT), *quirks], "env": env}
        self.set_entry({**entry, "writable": [str(self.log.parent)]})

    def set_entry(self, entry):
        self.kernel.run_silently(f"%config Truffle.acp_agents = { {'mine': entry}!r}")

    def start(self, script, flags="", **options):
        return self.kernel.start(f"%%agent -m acp:mine {flags}\n{script}", **options)

    def run(self, script, flags="", **options):
        return self.start(script, flags, **options).wait()

    def received(self, method):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [each["params"] for each in map(json.loads, lines) if each.get("method") == method]

    @property
    def prompts(self):
        blocks = (each["prompt"] for each in self.received("session/prompt"))
        return ["".join(block["text"] for block in each) for each in blocks]


@pytest.fixture
def agent_in(tmp_path_factory):
    agents = []

    def make(kernel):
        agents.append(ScriptedAgent(kernel, tmp_path_factory.mktemp("agent") / "log"))
        return agents[-1]

    yield make
    for each in agents:
        each.marker.kill_survivors()


@pytest.fixture
def agent(kernel, agent_in):
    return agent_in(kernel)


@pytest.fixture
def connect(tmp_path):
    with contextlib.ExitStack() as clients:

        def connect(*arguments, cwd=tmp_path):
            return clients.enter_context(McpClient([*TRUFFLE_MCP, *arguments], cwd=cwd))

        yield connect
