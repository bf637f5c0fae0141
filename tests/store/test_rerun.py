import json

import nbclient
import nbformat
import pytest

from tests.store.support import FILE, REPLAY, ask, say, start_afresh
from tests.support.model import call, error, hold
from tests.support.saved_notebooks import code_cell
from tests.support.waiting import wait_until
from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.notebook.cells import Cell, Notebook


def answers(request):
    return [message.text for message in request.messages if message.role == "assistant"]


@pytest.fixture
def three_turns(kernel, model):
    for name in "abc":
        say(kernel, model, f"prompt {name}", f"answer {name}", cell_id=name)


def test_same_cell_and_prompt_replaces_its_turn_and_drops_later_ones(kernel, model, three_turns):
    cell = say(kernel, model, "prompt b", "answer b again", cell_id="b")
    say(kernel, model, "next")
    assert answers(model.requests[-1]) == ["answer a", "answer b again"]
    assert "replaces the cell's earlier turn and drops 1 later turn" in cell.text


def test_changed_prompt_in_the_last_cell_adds_a_turn(kernel, model, three_turns):
    for prompt in ("changed", "changed again"):
        assert say(kernel, model, prompt, cell_id="c").text.strip() == "Done."
    assert answers(model.requests[-1]) == ["answer a", "answer b", "answer c", "Done."]


def test_running_down_the_page_keeps_the_corrected_turn_alone(kernel, model, three_turns):
    for prompt, cell_id in [("typo", "a"), ("mended", "a"), ("prompt b", "b"), ("prompt c", "c")]:
        say(kernel, model, prompt, f"new {prompt}", cell_id=cell_id)
    assert answers(model.requests[-1]) == ["new mended", "new prompt b"]
    assert "prompt a" not in model.requests[-1].text
    start_afresh(kernel, "%truffle resume")
    say(kernel, model, "b mended", cell_id="b")
    assert answers(model.requests[-1]) == ["new mended"]
    assert "Restored 3 turns, up to 'prompt c'" in kernel.run("%truffle restore").text


def test_turn_of_a_cell_that_was_put_in_above_stays(kernel, model, save_notebook, three_turns):
    save_notebook(*[code_cell(name, f"%%agent\nprompt {name}") for name in "axbc"])
    say(kernel, model, "prompt x", "answer x", cell_id="x")
    say(kernel, model, "prompt b", "new b", cell_id="b")
    start_afresh(kernel, "%truffle resume")
    say(kernel, model, "prompt c", cell_id="c")
    assert answers(model.requests[-1]) == ["answer a", "answer x", "new b"]


def test_user_and_model_are_told_what_the_dropped_turns_changed(kernel, model):
    model.reply(call("python", code="total = 1"), call("write", path="a.txt", content="a"))
    say(kernel, model, "first", cell_id="a")
    model.reply(call("bash", command="touch b"))
    say(kernel, model, "second")
    for _ in range(2):
        cell = say(kernel, model, "first", cell_id="a")
        for told in (cell.text, model.requests[-1].text):
            assert "made total; wrote a.txt; wrote b; ran touch b" in told
    assert kernel.value("total") == 1


def test_dropped_turns_can_be_restored(kernel, model, three_turns):
    assert "none to restore" in kernel.run("%truffle restore").error
    say(kernel, model, "prompt a", cell_id="a")
    assert "Restored 3 turns" in kernel.run("%truffle restore").text
    say(kernel, model, "next")
    assert answers(model.requests[-1]) == ["answer a", "answer b", "answer c"]
    assert "were not rewound" in model.requests[-1].text
    assert "Restored 1 turn," in kernel.run("%truffle restore").text


def test_run_that_fails_before_any_reply_drops_nothing(kernel, model, three_turns):
    model.reply(error(401))
    assert "Nothing was replaced" in ask(kernel, "prompt a", cell_id="a").text
    say(kernel, model, "next")
    assert answers(model.requests[-1]) == ["answer a", "answer b", "answer c"]


def test_run_that_is_stopped_before_any_reply_drops_nothing(kernel, model, three_turns):
    model.reply(hold())
    cell = kernel.start("%%agent\nprompt a", "a")
    wait_until(lambda: len(model.requests) == 4)
    kernel.interrupt()
    assert "Nothing was replaced" in cell.wait().text
    assert "Resumed 3 turns" in start_afresh(kernel, "%truffle resume").text
    assert "none to restore" in kernel.run("%truffle restore").error


def test_replayed_cell_that_is_run_again_gets_its_own_turn_again(kernel, model):
    kernel.run(f"%truffle record {FILE}")
    for answer in ("one", "two"):
        say(kernel, model, "Go on", answer)
    start_afresh(kernel, REPLAY)
    cells = [ask(kernel, "Go on", cell_id=cell_id) for cell_id in "abba"]
    assert [cell.text.split()[-1] for cell in cells] == ["one", "two", "two", "one"]


def test_without_cell_ids_each_use_of_a_prompt_is_a_turn_of_its_own(tmp_path):
    lines = [{"truffle": "recording", "version": 1}]
    for n in (1, 2):
        lines.append({"type": "turn", "prompt": "Go on", "occurrence": n, "model": "scripted"})
        lines += [{"type": "reply", "text": f"answer {n}"}, {"type": "end", "outcome": "success"}]
    (tmp_path / FILE).write_text("\n".join(map(json.dumps, lines)))
    cells = ["%load_ext truffle_magic", REPLAY, *["%%agent\nGo on"] * 2, "%truffle history"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3")
    history = "".join(output.text for output in notebook.cells[-1].outputs).splitlines()
    said = [line for line in history if line.startswith("assistant")]
    assert said == ["assistant: answer 1", "assistant: answer 2"]


def test_chat_box_adds_a_turn_for_a_prompt_that_it_has_had_before(kernel, model):
    for n, prompt in enumerate(["plan it", "yes", "drop the outliers", "yes", "yes", "next"]):
        say(kernel, model, prompt, str(n), cell_id="box")
    assert answers(model.requests[-1]) == ["0", "1", "2", "4"]


def test_turn_of_a_deleted_cell_leaves_and_can_be_restored(kernel, model, three_turns):
    model.reply("answer d")
    cell = kernel.run("%%agent\nprompt d", metadata={"cellId": "d", "deletedCells": ["b"]})
    assert "1 turn of a deleted cell left" in cell.text
    assert answers(model.requests[-1]) == ["answer a", "answer c"]
    assert "Restored 3 turns" in kernel.run("%truffle restore").text
    say(kernel, model, "next")
    assert answers(model.requests[-1]) == ["answer a", "answer b", "answer c"]


@pytest.mark.parametrize("resumes", [False, True])
def test_turn_of_a_cell_that_left_the_saved_file_leaves(kernel, model, save_notebook, resumes):
    cells = [code_cell(name * 8, f"%%agent\nprompt {name}") for name in "abc"]
    save_notebook(*cells)
    for name in "ab":
        say(kernel, model, f"prompt {name}", f"answer {name}", cell_id=name * 8)
    start = kernel.run("import time; time.sleep(0.02)")  # The clock of files is coarse.
    save_notebook(*cells[1:], code_cell(start.id, ""))
    if resumes:
        start_afresh(kernel, "%truffle resume")
    say(kernel, model, "prompt c", cell_id="c" * 8)
    assert answers(model.requests[-1]) == ["answer b"]


def test_open_page_decides_which_cells_are_deleted():
    def page(ids, path="a.ipynb"):
        return Notebook(path, [Cell(each, "code", "", n) for n, each in enumerate(ids, 1)])

    conversation = Conversation()
    conversation.turns = [Turn(each, each) for each in ("a", "b", "b+1", "console")]
    assert not conversation.drop_deleted(page("ab"), {"b"})  # The user took the deletion back.
    assert not conversation.drop_deleted(page("x", "shares-the-kernel.ipynb"), ())
    assert not conversation.drop_deleted(page("yz"), ())  # Opened again, with new ids.
    conversation.placed = {}
    conversation.drop_deleted(page("ab"), ())
    assert [turn.prompt for turn in conversation.drop_deleted(page("a"), ())] == ["b", "b+1"]
