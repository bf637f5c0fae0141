"""Messages typed during a turn, and the answers to --ask."""

import shutil

import pytest

from tests.jupyter.test_link import ask as ask_link
from tests.jupyter.test_link import linked  # noqa: F401
from tests.store.support import (
    FILE,
    FIXTURES,
    RECORD,
    REPLAY,
    ask,
    lines_of,
    replayed,
    say,
    set_env,
    start_afresh,
    wait_for_file,
)
from tests.support.model import WIRE_MODELS, call, hold
from tests.support.waiting import wait_until

KEY = "sk-0123456789abcdefghijklmnop"


def boxes(cell):
    return [widget for widget in cell.widgets if widget.state["_model_name"] == "TextModel"]


def type_in(cell, text, enter=True):
    """As a Text widget does: Enter sends an event, and then the text."""
    (box,) = wait_until(lambda: boxes(cell))
    submit = [{"method": "custom", "content": {"event": "submit"}}] * enter
    for data in [*submit, {"method": "update", "state": {"value": text}}]:
        channels = cell.kernel.channels
        channels.send("shell", channels.message("comm_msg", {"comm_id": box.id, "data": data}))
    wait_until(lambda: boxes(cell) not in ([], [box]) or cell.done)


def last_words(request, count):
    return [message.text for message in request.messages[-count:]]


@pytest.mark.parametrize(
    "wire", [WIRE_MODELS[0], *(pytest.param(w, marks=pytest.mark.full) for w in WIRE_MODELS[1:])]
)
def test_message_follows_the_call_or_the_last_reply_and_replays(kernel, model, tmp_path, wire):
    set_env(kernel, "A_KEY", KEY)
    kernel.run_silently(RECORD)
    say(kernel, model, "Hello", flags=f"-m {wire}")
    model.reply(call("bash", command=f"echo part$((1+1)); {wait_for_file('go')}; echo whole"))
    model.reply("Nearly", held := hold(), " done.")
    model.reply("In feet, then.")
    cell = kernel.start(f"%%agent -m {wire}\nGo").wait_for("part2")
    type_in(cell, f"Use <b>metres</b> {KEY}")
    cell.wait_for("after the current step")
    (tmp_path / "go").touch()
    held.wait()
    type_in(cell, "No, feet")
    held.release()
    assert cell.wait().status == "ok"
    masked = "Use <b>metres</b> [masked:A_KEY]"
    result, *rest = last_words(model.requests[-1], 4)
    assert result.startswith("part2\nwhole")
    assert rest == [masked, "Nearly done.", "No, feet"]
    assert not cell.kernel.frontend.widgets
    assert KEY not in cell.html + (tmp_path / FILE).read_text()
    assert [line["version"] for line in lines_of(tmp_path / FILE) if "truffle" in line] == [4]

    start_afresh(kernel, f"{REPLAY} --strict")
    again = ask(kernel, flags="--out again")
    assert replayed(again) == cell.text.partition("\nChanges:")[0]
    assert kernel.value("again") == "In feet, then."
    kernel.run_silently("%truffle replay off")
    say(kernel, model, "And now?")
    assert f"{masked}\nNearly done.\nNo, feet\nIn feet, then." in model.requests[-1].text


def test_stop_shows_the_message_and_the_draft_that_were_not_sent(kernel, model):
    model.reply(call("python", code="import time; time.sleep(300)"))
    cell = kernel.start("%%agent\nGo").wait_for("time.sleep")
    type_in(cell, "Too late")
    type_in(cell, "Half a tho", enter=False)
    assert boxes(cell)[0].state["value"] == "Half a tho"
    cell.click("Stop")
    assert "did not get this message: Too late" in cell.wait().text
    assert "did not get this message: Half a tho" in cell.text
    assert len(model.requests) == 1


def test_message_ends_a_wait_and_the_fixture_of_version_2_replays_that(kernel, tmp_path):
    shutil.copy(FIXTURES / "recording-v2.jsonl", tmp_path / FILE)
    kernel.run_silently(f"{REPLAY} --strict")
    cell = ask(kernel, "Watch it")
    assert cell.status == "ok", cell
    assert "The wait ended early" in cell.text
    assert "+new" in cell.text
    assert not (tmp_path / "notes.txt").exists()
    assert "Stopped before the end" in kernel.run("%truffle wait agent:sleep").error


@pytest.mark.full
def test_message_ends_a_live_wait_and_goes_to_no_sub_agent(kernel, model):
    model.reply(call("agent", task="Watch"))
    model.reply(call("jobs", action="start", command="sleep 300"))
    model.reply(call("jobs", action="wait", job="sleep"))
    model.reply(call("jobs", action="stop", job="sleep"))
    model.reply("Watched.")
    model.reply("Done.")
    cell = kernel.start("%%agent\nGo").wait_for("is still running")
    type_in(cell, "Enough")
    assert cell.wait().status == "ok"
    assert "ended early" in model.requests[3].results[-1]
    assert ["Enough" in request.text for request in model.requests] == [False] * 5 + [True]


@pytest.mark.full
def test_refusal_keeps_its_diff_and_all_allows_the_rest(linked, model, tmp_path):  # noqa: F811
    ask_link(linked, "list")
    model.reply(*(call("write", path=name, content=f"line {name}\n") for name in "abc"))
    model.reply("Done.")
    cell = linked.start("%%agent --ask\nGo").wait_for("Waiting for your answer")
    (facts,) = ask_link(linked, "list")["runs"]
    ask_link(linked, "answer", run=facts["id"], question=0, text="yes", refuses=True)
    wait_until(lambda: "'number': 1" in str(cell.outputs))
    ask_link(linked, "answer", run=facts["id"], question=1, text="all")
    assert "+line a" in cell.wait().text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "c"]
    assert model.requests[-1].results[0] == "Not run: the user said no. Do not try another way."
    assert not ask_link(linked, "steer", run=facts["id"], text="Late").get("taken")
