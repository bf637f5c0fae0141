import pytest

from tests.store.support import REPLAY, ask, replayed, say, start_afresh
from tests.support.model import call, error

ONE_LINE = f"{REPLAY} --record-new"


@pytest.fixture
def kernel(kernel):
    kernel.run_silently(ONE_LINE)
    return kernel


@pytest.mark.parametrize("restarts", [False, True])
def test_edited_prompt_makes_the_turns_after_it_stale(kernel, model, restarts):
    say(kernel, model, "Take Oslo", cell_id="a")
    say(kernel, model, "Which city?", "Oslo.", cell_id="b")
    if restarts:
        start_afresh(kernel, ONE_LINE)
    say(kernel, model, "Take Lima", cell_id="a")
    assert say(kernel, model, "Which city?", "Lima.", cell_id="b").text.endswith("Lima.")
    start_afresh(kernel, REPLAY)
    ask(kernel, "Take Lima")
    assert replayed(ask(kernel, "Which city?")) == "Lima."
    start_afresh(kernel, REPLAY)
    ask(kernel, "Take Oslo")
    assert "without the earlier prompt 'Take Oslo'" in ask(kernel, "Which city?").error


def test_prompt_that_is_put_in_makes_them_stale_and_one_that_is_run_early_does_not(kernel, model):
    for prompt in ("one", "two"):
        say(kernel, model, prompt, prompt)
    start_afresh(kernel, ONE_LINE)
    assert [replayed(ask(kernel, prompt)) for prompt in ("two", "one")] == ["two", "one"]
    start_afresh(kernel, ONE_LINE)
    say(kernel, model, "new")
    assert say(kernel, model, "one", "again").text.endswith("again")


def test_chat_box_asks_each_yes_and_a_replay_names_what_it_leaves_out(kernel, model):
    for n, prompt in enumerate(["yes", "drop the outliers", "yes"]):
        model.reply(call("ls"))
        assert say(kernel, model, prompt, f"answer {n}", cell_id="a").text.endswith(f"answer {n}")
    say(kernel, model, "below", "Below.", cell_id="b")
    start_afresh(kernel, REPLAY)
    text = replayed(ask(kernel, "yes"))
    assert ("'drop the outliers', whose work" in text, text.endswith("answer 2")) == (True, True)
    assert replayed(ask(kernel, "below")) == "Below."


def test_turn_that_failed_part_way_is_asked_again(kernel, model):
    model.reply(call("ls"))
    model.reply(error(401))
    assert ask(kernel).status == "error"
    start_afresh(kernel, ONE_LINE)
    assert say(kernel, model, "Go", "Mended.").text.endswith("Mended.")
