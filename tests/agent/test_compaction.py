import pytest

from tests.store.support import RECORD, REPLAY, ask, replayed, say, start_afresh
from tests.support.model import WIRE_MODELS, call, error, hold

LONG = "word " * 2_000
BIG_RESULT = call("python", code="print('row\\n' * 1_900)")


def is_for_a_summary(request):
    return request.system.startswith("Summarise")


def summarising(request):
    return "the gist" if is_for_a_summary(request) else "Done."


def test_old_results_shrink_before_the_window_fills_and_before_any_summary(kernel, model):
    model.reply(BIG_RESULT)
    say(kernel, model, "first")
    kernel.run_silently("%config Truffle.context_window = 3_000")
    assert "Shortened 1 earlier tool result" in say(kernel, model, "second").text
    assert len(model.requests[-1].results[0]) < 700
    assert not any(map(is_for_a_summary, model.requests))


def test_summary_follows_when_shrinking_is_not_enough(kernel, model):
    say(kernel, model, "first", LONG)
    kernel.run_silently("%config Truffle.context_window = 3_000")
    model.respond = summarising
    assert ask(kernel, "second").text.strip() == "Summarised 2 earlier messages.\nDone."
    assert "the gist" in model.requests[-1].text
    assert "word" not in model.requests[-1].text


@pytest.mark.parametrize("wire", WIRE_MODELS)
@pytest.mark.full
def test_history_is_made_to_fit_a_provider_that_rejects_long_summaries_too(kernel, model, wire):
    for _ in range(3):
        model.reply(LONG, BIG_RESULT)
        say(kernel, model, "earlier", flags=f"-m {wire}")
    model.max_request_bytes, model.respond = 9_000, summarising
    cell = ask(kernel, "latest", f"-m {wire}")
    assert (cell.status, "Summarised" in cell.text) == ("ok", True)
    assert any(is_for_a_summary(r) and r.size > 9_000 for r in model.requests)


def test_when_nothing_fits_the_error_names_a_reset_and_there_is_no_loop(kernel, model):
    say(kernel, model, "first", LONG)
    model.max_request_bytes = 100
    for code in ("%%agent\nsecond", "%truffle compact"):
        model.requests.clear()
        assert "%truffle reset" in kernel.run(code).error
        assert len(model.requests) <= 4
    assert kernel.run("%truffle reset").status == "ok"


@pytest.mark.parametrize("wire", WIRE_MODELS)
def test_one_long_turn_is_summarised_between_its_steps_and_keeps_its_prompt(kernel, model, wire):
    kernel.run_silently("%config Truffle.context_window = 6_000")
    steps = iter([[LONG, BIG_RESULT, call("ls")]] * 4)
    model.respond = lambda r: "the gist" if is_for_a_summary(r) else next(steps, "Done.")
    cell = ask(kernel, "the exact request", f"-m {wire}")
    assert (cell.status, "Summarised" in cell.text) == ("ok", True)
    assert "the exact request" in model.requests[-1].text
    assert len(model.requests[-1].results) == 2


def test_summary_in_a_cell_is_visible_and_a_stop_loses_nothing(kernel, model, press):
    say(kernel, model, "first", LONG)
    kernel.run_silently("%config Truffle.context_window = 3_000")
    model.reply("half a gist", gate := hold())
    cell = kernel.start("%%agent\nsecond").wait_for("Summarising")
    gate.wait()
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    kernel.run_silently("%config Truffle.context_window = None")
    say(kernel, model, "third")
    assert LONG.strip() in model.requests[-1].text
    assert "half a gist" not in model.requests[-1].text


def test_compact_summarises_on_request_and_can_be_stopped(kernel, model):
    assert "empty" in kernel.run("%truffle compact").text
    say(kernel, model, "first", LONG)
    model.reply("half a gist", gate := hold())
    cell = kernel.start("%truffle compact")
    gate.wait()
    kernel.interrupt()
    assert cell.wait().traceback == ["Aborted: Operation aborted"]
    gate.wait_closed()
    model.respond = summarising
    assert "Summarised 2 earlier messages" in kernel.run("%truffle compact").text
    assert "already as short" in kernel.run("%truffle compact").text
    ask(kernel, "second")
    assert model.requests[-1].prompt.startswith("Summary of the conversation so far:\nthe gist")


def test_running_a_summarised_cell_again_drops_the_summary(kernel, model):
    say(kernel, model, "first", "first answer")
    say(kernel, model, "second", cell_id="b")
    model.respond = summarising
    kernel.run("%truffle compact")
    ask(kernel, "second", cell_id="b")
    assert "first answer" in model.requests[-1].text
    assert "the gist" not in model.requests[-1].text


def test_summary_is_no_reply_of_a_recording(kernel, model):
    kernel.run(RECORD)
    say(kernel, model, "first")
    model.reply(error(400, "prompt is too long"))
    model.reply("the gist")
    say(kernel, model, "second", "second answer")
    start_afresh(kernel, REPLAY)
    assert replayed(ask(kernel, "second")) == "second answer"
