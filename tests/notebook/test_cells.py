"""The model of a notebook, without a kernel."""

import pytest
from jupyter_client.session import Session

from tests.support.saved_notebooks import code_cell, markdown_cell, printed, write_notebook
from truffle_magic.agent.conversation import Conversation, PromptPosition
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB, Limits
from truffle_magic.jupyter.tools.notebook.edit import kind_and_source
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.notebook.executions import ExecutionLog
from truffle_magic.notebook.file import file_with, saved_cells
from truffle_magic.notebook.outputs import for_the_model, listed
from truffle_magic.secrets.masking import Secrets

IDS = ["abcdef01-0000-0000", "abcdef02-0000-0000", "2f00ba4c-0000-0000", "load"]
NOTEBOOK = Notebook(None, [Cell(i, "code", "", n, n + 4) for n, i in enumerate(IDS, 1)], "load")


def test_each_way_of_naming_a_cell_finds_it():
    assert [NOTEBOOK.name(c) for c in NOTEBOOK.cells] == ["abcdef01", "abcdef02", "2f00ba", "load"]
    label = NOTEBOOK.label(NOTEBOOK.cells[2])
    assert label == "cell 2f00ba (#3, In[7])"
    for name in (label, IDS[2], "2f", "3", "#3", "Cell 3", "In[7]", "above"):
        assert NOTEBOOK.find(name).id == IDS[2]


@pytest.mark.parametrize(
    ("name", "fault"),
    [("abc", "could be"), ("2", "could be"), ("", "no cell"), ("9" * 5_000, "no cell")],
    ids=["start of two", "a position and a start", "empty", "long"],
)
def test_name_that_fits_no_single_cell_is_refused(name, fault):
    with pytest.raises(TruffleError, match=fault):
        NOTEBOOK.find(name)


def test_rewording_a_markdown_cell_keeps_its_type_and_code_changes_it():
    texts = [
        "# Results",
        "Results",
        "- one\n- two",
        "Data (raw)",
        "Note: slow",
        "Why?",
        "2020-2021",
    ]
    texts += ["![plot](a.png)", "[docs](url)", "Call `f(x)`.", "```\nx = 1\n```", "$x = 1$", "\0"]
    code = [
        "x = 1",
        "# Load\nimport os",
        "df.head()",
        "df['a']",
        "1 + 1",
        "await f()",
        "n: int = 1",
    ]
    code += ["%%bash\nls -l /", "%pip install x", "!ls", "for n in m:\n    %time f(n)"]
    assert [each for each in texts if kind_and_source(each, "markdown")[0] != "markdown"] == []
    assert [each for each in code if kind_and_source(each, "markdown")[0] != "code"] == []
    assert kind_and_source("x = 1", "raw") == ("raw", "x = 1")


@pytest.mark.parametrize("indent", [1, 2, None])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_saved_file_reads_alike_in_any_layout(tmp_path, indent, newline):
    tricky = 'é\n   "outputs": [\n   ]\n'
    cells = [code_cell("a", tricky, printed(tricky)), markdown_cell("b", "#"), code_cell("c", "1")]
    path = write_notebook(tmp_path / "n.ipynb", cells, indent)
    path.write_bytes(path.read_bytes().replace(b"\n", newline))
    read = saved_cells(str(path))
    assert [(c.id, c.source, list(c.outputs())) for c in read] == [
        ("a", tricky, [printed(tricky)]),
        ("b", "#", []),
        ("c", "1", []),
    ]
    assert saved_cells(str(path)) is read


@pytest.mark.parametrize("text", ["", "[]", '{"cells": [1]}', '{\n "cells": [\n   "outputs": [\n'])
def test_damaged_file_is_no_notebook(tmp_path, text):
    (tmp_path / "n.ipynb").write_text(text)
    assert saved_cells(str(tmp_path / "n.ipynb")) is None


def test_notebook_is_not_guessed_between_copies(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", [code_cell("x", "1")])
    assert file_with({"x"}, str(tmp_path)) == str(path)
    write_notebook(tmp_path / "copy.ipynb", [code_cell("x", "1")])
    assert file_with({"x"}, str(tmp_path)) is None


def test_odd_and_long_outputs_are_bounded_text():
    outputs = [{}, {"data": 1}, {"ename": "E", "traceback": 1}, {"data": {"image/png": "?"}}]
    outputs.append(printed("10%\r\x1b[1m100%\n" + "😀\n" * 100_000 + "end"))
    result = for_the_model(outputs, Secrets(), Limits(max_result_bytes=500))
    assert "\n100%\n" in result.text
    assert "\nend\n" in result.text
    assert len(result.text.encode()) < 700
    assert not result.images
    assert listed(outputs).startswith("1 error, 1 figure, ")


def test_log_keeps_the_latest_within_its_memory_and_then_lets_go():
    class Unconnected(Session):
        def send(self, stream, kind, content, parent):
            return self.msg(kind, content, parent)

    session, log = Unconnected(), ExecutionLog()
    with log.following(session):
        for n in range(12):
            request = session.msg("execute_request", {}, metadata={"cellId": f"c{n}"})
            started = {"code": "", "execution_count": n}
            session.send(None, "execute_input", started, parent=request)
            for _ in range(6):
                session.send(None, "display_data", {"data": {"a/b": "x" * 2 * MB}}, request)
            for text in ("first\n", "line\n" * 100_000, "last\n"):
                session.send(None, "stream", {"name": "stdout", "text": text}, request)
    assert sum(each.size for each in log.executions) <= 40 * MB
    assert log.executions[0].outputs == []
    lines = log.executions[-1].outputs[-1]["text"].splitlines()
    assert (lines[0], lines[-1]) == ("first", "last")
    assert "send" not in vars(session)


def position_of(cell_id, notebook, answered, deleted):
    conversation = Conversation()
    conversation.cells = answered
    return conversation.position_of(cell_id, notebook, deleted)


def test_open_page_decides_which_prompt_is_the_last():
    sources = {"new": "%%agent\nGo", "chat": "%%agent\nGo", "empty": ""}
    page = Notebook(None, [Cell(i, "code", s, n) for n, (i, s) in enumerate(sources.items(), 1)])
    answered = ["chat", "new", "deleted"]
    assert position_of("chat", page, answered, ()) == PromptPosition(True, frozenset({"new"}))
    assert not position_of("new", page, ["new"], ()).is_last
    unknown = Notebook(None, [], doubt="?")
    assert not position_of("new", unknown, answered, ()).is_last
    assert position_of("new", unknown, answered, {"deleted"}).is_last
