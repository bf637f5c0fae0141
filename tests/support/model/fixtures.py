"""What the tests of models share. Import the fixtures by name."""

import asyncio
from dataclasses import replace

import anyio
import pytest

from tests.support.model import WIRE_MODELS
from tests.support.waiting import DEADLINE
from truffle_magic import Aborted, AbortSignal
from truffle_magic.display.transcript import Note, Prose, Transcript
from truffle_magic.models import servers

# Only for a model that it knows to reason does pydantic-ai send reasoning items back.
# It goes by the start of the name, and a made-up end keeps the name from being retired.
REASONER = "openai:gpt-5-mock"
MODELS = [*WIRE_MODELS, REASONER]
on_every_wire = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("truffle_magic.models.streaming._FIRST_WAIT", 0)


@pytest.fixture
def patient(monkeypatch):
    """A slow machine does not make a server's answer late."""
    monkeypatch.setattr("truffle_magic.models.inquiry._PATIENCE", DEADLINE)
    monkeypatch.setattr("truffle_magic.models.window._SECONDS_TRUSTED", 3600)


@pytest.fixture
def served_as(monkeypatch):
    """Makes loopback the domain of the server of that name."""

    def move(name):
        rows = [
            replace(s, domains=("127.0.0.1",)) if s.name == name else s for s in servers.SERVERS
        ]
        monkeypatch.setattr(servers, "SERVERS", rows)

    return move


def switch_model(agent, name):
    """As -m does in a cell."""
    agent._setup = replace(agent._setup, model=name)


class Screen:
    """An `on_event` that keeps the events, and what a cell would show for them."""

    def __init__(self):
        self.events = []
        self.transcript = Transcript()

    def __call__(self, event):
        self.events.append(event)
        self.transcript.apply(event)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def prose(self):
        blocks = self.transcript.blocks
        return "".join(b.text for b in blocks if isinstance(b, Prose) and not b.thinking)

    @property
    def notes(self):
        return [block.text for block in self.transcript.blocks if isinstance(block, Note)]


async def stop_once(agent, condition, prompt="Go"):
    """Start a turn, and stop it once `condition(screen)` holds."""
    signal, screen = AbortSignal(), Screen()
    turn = asyncio.ensure_future(agent.run(prompt, signal=signal, on_event=screen))
    while not (turn.done() or condition(screen)):
        await anyio.sleep(0.002)
    signal.abort()
    with pytest.raises(Aborted):
        await turn
    return screen
