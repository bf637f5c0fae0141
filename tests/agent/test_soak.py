"""One long conversation, through every wire format, with seeded faults and stops."""

import random
import re
from collections import Counter
from itertools import count

import pytest

from tests.support.model import WIRE_MODELS, call, cut, drop, error, finish, raw, think
from tests.support.model.fixtures import MODELS, no_backoff, switch_model  # noqa: F401
from tests.support.size import FULL
from truffle_magic import Aborted, AbortSignal, Agent, TruffleError

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_backoff")]

TURNS = 200 if FULL else 20
BREAKS = [cut(), drop(), error(429), error(500), error(529), error(400), error(401), raw("{oops")]
ENDINGS = [*BREAKS, finish("length"), finish("content_filter")]
MALFORMED = [call("note", '{"n": '), call("run shell!"), call("note", n="x", id="same")]


class Script:
    def __init__(self):
        self.numbers, self.must_not_run, self.ran = count(), set(), []

    def note(self, n: int):
        self.ran.append(n)
        return "noted"

    def turn(self, dice):
        """Drawn before the turn, so that where a stop lands changes no later draw."""
        replies = iter([self._reply(dice) for _ in range(4)])
        return lambda request: next(replies, "The end.") if request.tools else "In brief."

    def _reply(self, dice):
        items = [think("Hm", ".")] * dice.randint(0, 1)
        numbers = [next(self.numbers) for _ in range(dice.choice([0, 0, 0, 1, 2]))]
        items += dice.choice([[], ["\n"], [f"<{next(self.numbers)}>", " said."]])
        items += [call("note", n=n) for n in numbers]
        items += dice.sample(MALFORMED, dice.random() < 0.15)
        if dice.random() < 0.35:
            self.must_not_run.update(numbers)
            return [*items[: dice.randint(0, len(items))], dice.choice(ENDINGS)]
        return items


async def outcome_of(agent, prompt, events_before_stop):
    signal, events = AbortSignal(), count(1)

    def follow(event):
        if next(events) == events_before_stop:
            signal.abort()

    try:
        await agent.run(prompt, signal=signal, on_event=follow)
    except Aborted:
        return "stopped"
    except TruffleError:
        return "failed"
    return "answered"


@pytest.mark.timeout(600)
async def test_many_turns_of_faults_and_stops_leave_a_history_that_all_accept(model_env):
    dice, script, outcomes = random.Random(6), Script(), Counter()
    agent = Agent(tools=[script.note], max_retries=1)
    model_env.max_request_bytes = 8_000  # So that it is summarised many times on the way.
    for turn in range(TURNS):
        switch_model(agent, dice.choice(MODELS))
        model_env.respond = script.turn(dice)
        stop = dice.randint(2, 12) if dice.random() < 0.4 else None
        outcomes[await outcome_of(agent, f"Turn {turn}", stop)] += 1
        model_env.wait_until_disconnected()
    model_env.respond = lambda request: "Accepted."
    for name in WIRE_MODELS:
        switch_model(agent, name)
        assert await agent.run("Last") == "Accepted."
    assert model_env.rejections == []
    assert len({request.path for request in model_env.requests}) == len(WIRE_MODELS)
    assert min(outcomes[kind] for kind in ("answered", "failed", "stopped")) >= TURNS // 20
    assert len(set(script.ran)) == len(script.ran) > TURNS // 4
    assert not script.must_not_run.intersection(script.ran)
    for request in model_env.requests:
        said = Counter(re.findall(r"<\d+>", request.text))
        assert set(said.values()) <= {1}
