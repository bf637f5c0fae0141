"""Kernels that die while they write, and kernels that write at once."""

import os
import random
import time

import pytest

from tests.store.support import RECORD, REPLAY, ask, say, set_env, start_afresh
from tests.support.model import call
from tests.support.waiting import wait_until

SEEDS = range(int(os.environ.get("TRUFFLE_TEST_KILLS", "2")))

pytestmark = pytest.mark.full  # Each starts a kernel, and test_files.py tears files at every place.


@pytest.fixture
def place(kernel, tmp_path):
    place = {"JUPYTER_DATA_DIR": str(tmp_path), "JPY_SESSION_NAME": "/notes/shared.ipynb"}
    for name, value in place.items():
        set_env(kernel, name, value)
    return place


def look_then_answer(request):
    if request.messages[-1].role == "tool":
        return "Done. " + "long " * 2_000
    return [call("ls", path="absent")]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_finished_turn_opens_after_sigkill(kernel, start_kernel, model, place, seed):
    model.respond, chance = look_then_answer, random.Random(seed)
    doomed = start_kernel(env=place)
    doomed.run(RECORD)
    cells = [doomed.start(f"%%agent\nturn {n}") for n in range(12)]
    cells[0].wait()
    moment = len(doomed.messages) + chance.randrange(40)
    doomed.wait(lambda: len(doomed.messages) >= moment, lambda: "the moment")
    time.sleep(chance.uniform(0, 0.02))  # On to some point between two messages.
    doomed.kill()
    finished = [f"turn {n}" for n, cell in enumerate(cells) if cell.status == "ok"]
    kernel.run("%truffle resume")
    history = kernel.run("%truffle history").text
    assert history.count("assistant: Done.") >= len(finished) > 0
    model.wait_until_disconnected()
    say(kernel, model, "Carry on")
    start_afresh(kernel, f"{REPLAY} --strict")
    assert all(ask(kernel, prompt).status == "ok" for prompt in finished)


def test_two_kernels_on_one_recording_and_one_conversation_lose_nothing(
    kernel, start_kernel, model, place
):
    say(kernel, model, "shared start")
    model.respond = look_then_answer
    other = start_kernel(env=place)
    for each in (kernel, other):
        each.run(RECORD)
    other.run("%truffle resume")
    ask(other, "Load the library")
    prompts = {f"{name} {n}": k for n in range(5) for name, k in [("one", kernel), ("two", other)]}
    cells = [each.start(f"%%agent\n{prompt}") for prompt, each in prompts.items()]
    wait_until(lambda: all(cell.done for cell in cells))
    assert "Skipped" not in start_afresh(kernel, f"%truffle resume\n{REPLAY} --strict").text
    both = kernel.run("%truffle history\n%truffle restore\n%truffle history").text
    assert both.count("assistant: Done. long") == len(prompts) + 1
    for author in (kernel, other):  # Mixed in one conversation, their turns would be stale.
        start_afresh(kernel, f"{REPLAY} --strict")
        own = [prompt for prompt, each in prompts.items() if each is author]
        assert all(ask(kernel, prompt).status == "ok" for prompt in own)
