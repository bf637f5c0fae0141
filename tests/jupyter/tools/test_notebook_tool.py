"""The `notebook` tool with no page, on disk, and against a page that is silent or slow."""

import json
import uuid

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tests.support.model import call
from tests.support.waiting import wait_until
from truffle_magic.jupyter.views.run_cache import PROTOCOL

SESSION = "get_ipython().magics_manager.registry['TruffleMagics'].session"
PAGE = "import truffle_magic.jupyter.companion.page as p"


def notebook(action, cell="", source="", path=""):
    given = {"action": action, "cell": cell, "source": source, "path": path}
    return call("notebook", **{name: value for name, value in given.items() if value})


def save(path, *cells):
    nbformat.write(new_notebook(cells=list(cells)), path)
    return path


def sources(path):
    nbformat.validate(read := nbformat.read(path, as_version=4))
    return [cell.source for cell in read.cells]


@pytest.fixture
def turn(kernel, model):
    """Has the model make these calls. The cell gains their `results`."""

    def turn(*calls, line="", cell_id="own"):
        model.reply(*calls)
        model.reply("Done.")
        cell = kernel.run(f"%%agent {line}\nGo", cell_id=cell_id)
        assert cell.status == "ok", cell
        cell.results = model.requests[-1].results[-len(calls) :]
        return cell

    return turn


@pytest.fixture
def own(kernel, tmp_path):
    """The saved file of the notebook that the kernel serves."""
    printed = new_output("stream", text="<b>was 1</b>\n")
    path = save(
        tmp_path / "own.ipynb",
        new_markdown_cell("# Title", id="title"),
        new_code_cell("x = 1", id="first", outputs=[printed]),
        new_code_cell("%%agent\nOther", id="other"),
        new_code_cell("%%agent\nGo", id="own"),
    )
    kernel.run_silently(f"__vsc_ipynb_file__ = {str(path)!r}")
    yield path
    kernel.run_silently("globals().pop('__vsc_ipynb_file__', None)")


@pytest.fixture
def signed(kernel, monkeypatch, own):
    """Cells come from a companion, whose part the test plays."""
    usual, page = kernel.channels.message, {"protocol": PROTOCOL, "path": str(own)}
    page["notebook"] = uuid.uuid4().hex

    def message(kind, content, **options):
        if kind == "execute_request":
            options["metadata"]["truffle_page"] = page
        return usual(kind, content, **options)

    monkeypatch.setattr(kernel.channels, "message", message)
    yield
    kernel.run_silently(f"{PAGE}; {SESSION}.pages.silent.clear(); p._SECONDS_TO_TAKE = 2.5")


def tell(kernel, kind, **fields):
    asked = {"protocol": PROTOCOL, "type": kind, **fields}
    return kernel.request("control", "kernel_info_request", {"truffle": asked})["truffle"]


def ring(kernel, number):
    def rings():
        return [m["content"]["errand"] for m in kernel.messages if m["msg_type"] == "truffle_ring"]

    wait_until(lambda: len(rings()) >= number)
    return rings()[number - 1]


def until_a_change_is_rung(kernel, model):
    """Answers the two reads that come before it."""
    kernel.run_silently(f"{PAGE}; p._SECONDS_TO_TAKE = 300")
    model.reply(notebook("replace", "first", "x = 2"))
    cell = kernel.start("%%agent\nGo", cell_id="own")
    first = {"id": "first", "kind": "code", "source": "x = 1", "whole": True, "count": None}
    first |= {"output_count": 0, "failed": False, "outputs": None}
    for number in (1, 2):
        errand = ring(kernel, number)
        assert tell(kernel, "take", errand=errand)["errand"]["action"] == "read"
        tell(kernel, "done", errand=errand, answer={"path": "/a", "cells": [first], "open": []})
    return cell, ring(kernel, 3)


def test_without_a_page_it_reads_the_file_offers_code_and_writes_nothing(turn, own, kernel):
    before = own.read_bytes()
    cell = turn(
        notebook("read"),
        notebook("read", "fir", path="own.ipynb"),
        notebook("replace", "first", "x = 2\nprint('now', x)"),
        notebook("run", "first"),
        notebook("insert", source="y = 3"),
        notebook("delete", "title"),
        call("write", path="own.ipynb", content="{}"),
        call("edit", path="own.ipynb", edits=[{"old_text": "Title", "new_text": "T"}]),
    )
    listed, read, replaced, ran, _, deleted, *written = cell.results
    assert "cell title (#1, markdown):\n# Title\n" in listed
    assert "Unsaved edits are missing" in listed
    assert "x = 1\nOutput:\n<b>was 1</b>" in read
    assert "<b>was" not in cell.html
    assert "offered" in replaced
    assert (ran, kernel.value("x")) == ("The cell ran.\nnow 2", 2)
    assert "Ask the user to delete it" in deleted
    assert all("is open in Jupyter" in each for each in written)
    (offer,) = cell.payloads
    assert offer["text"] == (
        "# %% In place of cell first\nx = 2\nprint('now', x)\n\n# %% A new cell\ny = 3"
    )
    assert own.read_bytes() == before


def test_offer_is_never_listed_as_part_of_the_notebook(turn, own):
    cell = turn(
        notebook("replace", "first", "x = 2"),
        notebook("read"),
        notebook("read", "first"),
        notebook("run", "first"),
    )
    assert "cell first (#2, only an offer), with output:\nx = 2" in cell.results[1]
    assert cell.results[2].startswith("cell first (#2, only an offer):\nx = 2")
    assert "An offer for cell first" in cell.text
    assert "Ran cell first (#2, only an offer)" in cell.text
    assert "Changes: made x." in cell.text
    assert "cell first (#2), with output:\nx = 1" in turn(notebook("read")).results[0]


def test_several_offers_run_as_one_cell_whatever_magics_they_use(turn, own, kernel, tmp_path):
    (offer,) = turn(
        notebook("replace", "first", '%%time\na = """1\\n"""\n!echo timed'),
        notebook("insert", source="  b = a + '2'"),
        notebook("insert", source="\n%%writefile note.txt\n'''\"\"\"\\"),
        notebook("insert", source="%%markdown\nSome *text*"),
        notebook("insert", source="mkdir made"),
        notebook("insert", source="%%shell\necho $((6 * 7))"),
    ).payloads
    cell = kernel.run(offer["text"])
    assert cell.status == "ok", cell
    assert all(each in cell.text for each in ("timed", "Wall time", "42"))
    assert kernel.value("b") == "1\n2"
    assert (tmp_path / "note.txt").read_text() == "'''\"\"\"\\\n"
    assert (tmp_path / "made").is_dir()


@pytest.mark.full
def test_offer_has_the_new_type(turn, own):
    (offer,) = turn(notebook("replace", "first", "%%markdown\nx = 1")).payloads
    assert offer["text"] == "%%markdown\nx = 1"
    cell = turn(notebook("replace", "title", "y = 2"), notebook("run", "title"))
    assert (cell.payloads[0]["text"], cell.results[1]) == ("y = 2", "The cell ran.")


def save_sources(path, texts, has_ids=True):
    content = new_notebook()
    for text in texts:
        content.cells.append(new_code_cell(text, id=f"id-{text}"))
        if not has_ids:
            del content.cells[-1]["id"]
    content.nbformat_minor = 5 if has_ids else 4
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("has_ids", [True, pytest.param(False, marks=pytest.mark.full)])
def test_positions_in_a_file_mean_what_they_did_at_the_last_listing(turn, tmp_path, has_ids):
    def there(action, cell="", source=""):
        return notebook(action, cell, source, "b.ipynb")

    path = save_sources(tmp_path / "b.ipynb", "abcdefg", has_ids)
    cell = turn(
        there("delete", "#2"),
        there("delete", "#3"),
        there("read"),  # The rest of this reply was written without it.
        there("delete", "#4"),
        there("delete", "#2"),
    )
    assert sources(path) == [*"aefg"]
    assert "was '#2' when you last looked has been deleted" in cell.results[-1]

    turn(there("read"), cell_id="second")
    save_sources(path, "Xgaef", has_ids)
    *_, read = turn(
        there("insert", "#1", "new"),
        there("replace", "#2", "E"),
        there("delete", "#3"),
        there("read", "#4"),
        cell_id="third",
    ).results
    assert sources(path) == ["X", "g", "a", "new", "E"]
    assert ":\ng\n" in read
    assert "Cells have moved" in read


@pytest.mark.full
def test_equal_cells_without_ids_are_told_apart(turn, tmp_path):
    path = save_sources(tmp_path / "b.ipynb", "aaab", has_ids=False)
    turn(
        notebook("delete", "pos1", path="b.ipynb"),
        notebook("insert", "pos2", "a", "b.ipynb"),
        notebook("replace", "pos3", "third", "b.ipynb"),
    )
    assert sources(path) == ["a", "a", "third", "b"]


def test_replace_changes_the_type_in_a_file_but_not_by_accident(turn, kernel, tmp_path):
    code = new_code_cell("1", id="a", outputs=[new_output("stream")], metadata={"tags": ["t"]})
    text = new_markdown_cell("Old", id="b", attachments={})
    path = save(tmp_path / "b.ipynb", code, text, new_markdown_cell("# Old", id="c"))
    before = path.read_bytes()
    cell = turn(
        notebook("replace", "a", "%%markdown\n1", "b.ipynb"),
        notebook("replace", "b", "x = 1", "b.ipynb"),
        notebook("replace", "c", "# New", "b.ipynb"),
    )
    assert sources(path) == ["1", "x = 1", "# New"]
    cells = nbformat.read(path, as_version=4).cells
    assert [each.cell_type for each in cells] == ["markdown", "code", "markdown"]
    assert cells[0].metadata.tags == ["t"]
    assert "is now code" in cell.results[1]
    assert "still a Markdown cell" in cell.results[2]
    assert "from code to markdown" in cell.text
    kernel.run("%truffle undo")
    assert path.read_bytes() == before


def test_each_bad_call_gets_one_line(turn, own, tmp_path):
    (tmp_path / "torn.ipynb").write_text('{"cells": [')
    cases = {
        "There is no cell 'nope'": notebook("replace", "nope", "1"),
        "could be cell other": notebook("delete", "o"),
        "needs cell": notebook("run"),
        "needs source": notebook("replace", "first"),
        "this very request": notebook("delete", "own"),
        "only the user can run it": notebook("run", "other"),
        "only a code cell": notebook("run", "title"),
        "replace first": notebook("run", "first", "x = 5"),
        "stands for a secret": notebook("replace", "first", "k = '[masked:API_KEY]'"),
        "does not exist": notebook("read", path="none.ipynb"),
        "is damaged": notebook("insert", source="1", path="torn.ipynb"),
        "Only this notebook's": notebook("run", "a", path="torn.ipynb"),
    }
    cell = turn(*cases.values())
    for expected, result in zip(cases, cell.results, strict=True):
        assert expected in result
        assert "\n" not in result
    assert cell.payloads == []


def test_guards_leave_only_reading_and_keep_python_out(turn, own, kernel):
    read, replaced = turn(
        notebook("read", "first"), notebook("replace", "first", "x = 2"), line="--read-only"
    ).results
    assert "x = 1" in read
    assert replaced.startswith("Invalid arguments")
    (ran,) = turn(notebook("run", "first"), line="--tools notebook").results
    assert "may not run Python" in ran
    assert not kernel.value("'x' in globals()")


def test_closed_notebook_is_changed_by_cell_and_undone(turn, kernel, tmp_path):
    locked = new_code_cell("keep", id="c", metadata={"deletable": False})
    path = save(
        tmp_path / "b.ipynb", new_code_cell("1", id="a"), new_code_cell("2", id="b"), locked
    )
    before = path.read_bytes()
    cell = turn(
        notebook("replace", "a", "one", "b.ipynb"),
        notebook("insert", "a", "%%markdown\n# Next", "b.ipynb"),
        notebook("insert", "a", "after", "b.ipynb"),
        notebook("delete", "b", path="b.ipynb"),
        notebook("delete", "c", path="b.ipynb"),
    )
    assert sources(path) == ["one", "# Next", "after", "keep"]
    assert json.loads(path.read_text())["cells"][1]["cell_type"] == "markdown"
    assert "locked" in cell.results[-1]
    assert "-1\n  +one" in cell.text
    kernel.run("%truffle undo")
    assert path.read_bytes() == before

    assert "changed since" in turn(notebook("replace", "a", "two", "b.ipynb")).results[0]
    turn(notebook("read", "a", path="b.ipynb"), notebook("replace", "a", "two", "b.ipynb"))
    assert sources(path)[0] == "two"


@pytest.mark.full
def test_replay_changes_no_cell_twice(turn, kernel, own, tmp_path):
    path = save(tmp_path / "b.ipynb", new_code_cell("1", id="a"), new_code_cell("2", id="b"))
    unchanged = path.read_bytes()
    kernel.run("%truffle record tape.jsonl")
    recorded = turn(
        notebook("insert", "a", "new", "b.ipynb"),
        notebook("replace", "a", "one", "b.ipynb"),
        notebook("delete", "b", path="b.ipynb"),
        notebook("delete", "nope", path="b.ipynb"),
        notebook("insert", source=f"z = {tmp_path.name!r}"),
    )
    assert len(recorded.payloads) == 1

    def replay():
        kernel.run("%truffle replay --strict tape.jsonl")
        cell = kernel.run("%%agent\nGo", cell_id="own")
        assert (cell.status, cell.payloads) == ("ok", []), cell
        return sources(path)

    path.write_text(path.read_text().replace('"one"', '"mine"'))
    assert replay() == ["mine", "new"]
    path.write_bytes(unchanged)
    kernel.run("%truffle reset")
    assert replay() == replay() == ["one", "new"]


def test_silent_page_is_waited_for_once_and_gets_no_late_errand(turn, kernel, signed):
    kernel.run_silently(f"{PAGE}; p._SECONDS_TO_TAKE = 0.05")
    read, replaced = turn(notebook("read", "first"), notebook("replace", "first", "2")).results
    assert "x = 1" in read
    assert "The page does not answer" in read
    assert replaced.startswith("The notebook's page is closed or does not answer")
    assert [m["msg_type"] for m in kernel.messages].count("truffle_ring") == 1
    assert tell(kernel, "take", errand=ring(kernel, 1)) == {}


def test_stop_withdraws_a_change_that_no_page_has(kernel, model, signed):
    cell, errand = until_a_change_is_rung(kernel, model)
    kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert tell(kernel, "take", errand=errand) == {}
    assert "replaced cell" not in cell.text


def test_one_page_takes_a_change_and_a_stop_waits_for_it(kernel, model, signed):
    cell, errand = until_a_change_is_rung(kernel, model)
    assert tell(kernel, "take", errand=errand)["errand"]["expect"] == "x = 1"
    assert tell(kernel, "take", errand=errand) == {}
    kernel.interrupt()
    tell(kernel, "done", errand=errand, answer={"back": {"action": "replace"}})
    assert cell.wait().error == "Aborted: Operation aborted"
    assert "+x = 2" in cell.text
    assert "replaced cell first" in cell.text


def test_reading_a_replayed_cell_gives_what_the_recording_read(turn, kernel, tmp_path):
    def save_answer(text):
        outputs = [new_output("display_data", {"text/plain": text})]
        save(tmp_path / "b.ipynb", new_code_cell("%%agent\nSum", id="a", outputs=outputs))

    save_answer("It is 3.")
    kernel.run("%truffle record tape.jsonl")
    turn(notebook("read", "a", path="b.ipynb"))
    kernel.run("%truffle replay --strict tape.jsonl")
    assert "tape.jsonl" not in kernel.run("%%agent\nGo", cell_id="own").text
    save_answer("Replayed from tape.jsonl (replies: scripted). No model was asked.\nIt is 3.")
    assert kernel.run("%%agent\nGo ", cell_id="own").status == "ok"


def test_change_that_cannot_be_run_is_still_made_and_says_so(turn, own, kernel, tmp_path):
    other = save(tmp_path / "other.ipynb", new_code_cell("y = 1", id="only"))
    calls = [
        {"action": "replace", "cell": "first", "source": "x = 2"},
        {"action": "insert", "source": "%%markdown\nText"},
        {"action": "replace", "cell": "only", "source": "y = 2", "path": "other.ipynb"},
    ]
    offered, text, closed = turn(*(call("notebook", **each, run=True) for each in calls)).results
    assert offered.startswith("The cell ran.\n[Cells cannot be changed in this front end")
    assert kernel.value("x") == 2
    assert text.startswith("Cells cannot be changed")
    assert closed.startswith("The cell did not run. Only this notebook's cells can be run.")
    assert sources(other) == ["y = 2"]
