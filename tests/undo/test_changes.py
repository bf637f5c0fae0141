"""What a turn changed, taking it back, and taking it along."""

import pytest

from tests.support.model import call

TYPES = """
import dataclasses, pydantic
@dataclasses.dataclass
class Fit:
    slope: float
class Checked(pydantic.BaseModel):
    slope: pydantic.PositiveFloat
"""


@pytest.fixture
def busy_turn(kernel, model, tmp_path):
    kernel.run("frame = before = [1]; doomed = 2; same = 3")
    (tmp_path / "old.txt").write_bytes(b"one\r\n")
    model.reply(
        call("python", code="frame = [9]; new = 1; del doomed; same = same; gone = 1; del gone"),
        call("edit", path="old.txt", edits=[{"old_text": "one", "new_text": "two"}]),
        call("write", path="old.txt", content="three"),
        call("write", path="new.txt", content="new"),
        call("bash", command="touch side-effect"),
    )
    model.reply("Done.")
    return lambda: kernel.run("%%agent\nGo")


def test_record_ends_with_what_changed(busy_turn, model):
    changes = (
        "Changes: made new; rebound frame; deleted doomed; wrote new.txt, old.txt, side-effect."
    )
    assert busy_turn().text.splitlines()[-1] == changes
    assert "Prefer new names" in model.requests[0].system
    told = model.requests[1].results[0]
    assert told.endswith("[This rebound the user's frame.]\n[This deleted the user's doomed.]")


def test_undo_restores_bindings_and_files_and_lists_the_rest(kernel, model, busy_turn, tmp_path):
    busy_turn()
    said = kernel.run("%truffle undo").text
    assert kernel.value("frame is before, doomed, 'new' in globals()") == (True, 2, False)
    assert (tmp_path / "old.txt").read_bytes() == b"one\r\n"
    assert not (tmp_path / "new.txt").exists()
    assert (
        "Restored old.txt, new.txt (removed), side-effect (removed), frame, doomed, new (removed)."
        in said
    )
    assert "touch side-effect" in said
    assert "nothing to export" in kernel.run("%truffle export").error
    assert "nothing to undo" in kernel.run("%truffle undo").text

    assert (
        "Restored new.txt, old.txt, side-effect, frame, doomed (removed), new."
        in kernel.run("%truffle redo").text
    )
    assert kernel.value("frame, 'doomed' in globals()") == ([9], False)
    assert "frame = [9]" in kernel.run("%truffle export").payloads[0]["text"]
    assert (
        "frame, doomed, new, or a file (the agent wrote new"
        in kernel.run("%truffle undo x y").error
    )
    kernel.run("%truffle undo 'new.txt'")
    assert not (tmp_path / "new.txt").exists()
    assert (tmp_path / "old.txt").read_text() == "three"

    model.reply("Noted.")
    kernel.run("%%agent\nNext")
    assert "The user undid" in model.requests[-1].text
    assert "The user redid" in model.requests[-1].text


def test_undo_refuses_what_was_changed_since(kernel, busy_turn, tmp_path):
    busy_turn()
    (tmp_path / "old.txt").write_text("mine")
    kernel.run("frame = 'mine'\ndoomed = 1 / 0")
    said = kernel.run("%truffle undo").text
    assert "old.txt, which has been changed since" in said
    assert "frame, which has been changed since" in said
    assert (tmp_path / "old.txt").read_text() == kernel.value("frame") == "mine"
    assert kernel.value("doomed") == 2


def test_stopped_turn_can_be_undone(kernel, model):
    kernel.run("x = 'mine'\nimport weakref\nclass Big: pass\nbig = Big(); alive = weakref.ref(big)")
    model.reply(call("python", code="x = 0; print('set', x)\nwhile True: pass"))
    cell = kernel.start("%%agent\nGo").wait_for("set 0")
    cell.click("Stop")
    assert "Changes: rebound x." in cell.wait().text
    kernel.run("%truffle undo")
    kernel.run("del big")
    assert kernel.value("x, alive()") == ("mine", None)


@pytest.mark.parametrize(("keep", "reset"), [(True, "%truffle reset"), (False, "pass")])
def test_old_values_are_held_until_a_reset_or_not_at_all(kernel, model, run_python, keep, reset):
    kernel.run(f"%config Truffle.undo_variables = {keep}")
    kernel.run("import weakref\nclass Big: pass\nbig = Big(); alive = weakref.ref(big)")
    run_python("big = None")
    assert kernel.value("alive() is not None") is keep
    assert keep or "undo_variables is off" in kernel.run("%truffle undo").text
    kernel.run(reset)
    assert kernel.value("alive() is None")


def test_export_puts_the_code_that_worked_into_a_new_cell(kernel, run_python):
    assert "nothing to export" in kernel.run("%truffle export").error
    run_python("a = 1", "print(a)", "c = 3; 1 / 0")
    run_python("b = a + 1")
    for line, code in [("", "a = 1\nc = 3\nb = a + 1"), ("--last", "a = 1\nb = a + 1")]:
        (payload,) = kernel.run(f"%truffle export {line}").payloads
        assert payload == {"source": "set_next_input", "text": code, "replace": False}


@pytest.mark.full
def test_export_runs_in_an_empty_namespace_with_each_figure_and_table(kernel, run_python):
    mine = "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2, 2]})"
    kernel.run(mine)
    run_python("import matplotlib.pyplot as plt\ndef clean(d): return d * 2\nnope", "%pwd")
    for code in ("plt.plot(clean(df).a)", "df.describe()", "df.a.hist()"):
        run_python(code)
    (payload,) = kernel.run("%truffle export").payloads
    kernel.run(f"%reset -f\n{mine}")
    cell = kernel.run(payload["text"])
    assert cell.status == "ok", cell
    kinds = [{"image/png", "text/html"} & each.get("data", {}).keys() for each in cell.outputs]
    assert list(filter(None, kinds)) == [{"image/png"}, {"text/html"}, {"image/png"}]
    assert "pwd" not in payload["text"]


def test_undo_goes_turn_by_turn_past_the_users_cells_and_is_saved(kernel, model, run_python):
    kernel.run("rows = [1]; x = 'mine'")
    run_python("kept = 0")
    assert "user's" not in run_python("kept = 1").results[0]
    assert "made n; changed rows." in run_python("n = 5; rows.append(2)").text
    run_python("print(rows)", line="--out x")
    run_python("len(rows)")
    kernel.run("n = 5")
    assert "Restored x." in kernel.run("%truffle undo").text
    assert kernel.run("%truffle undo").text.splitlines()[1:] == [
        "Restored rows.",
        "Not restored: n, which has been changed since.",
    ]
    assert kernel.value("rows, x, n") == ([1], "mine", 5)
    kernel.run("%truffle reset")
    kernel.run("%truffle resume")
    assert kernel.run("%truffle export").payloads[0]["text"] == "kept = 0\nkept = 1\nn = 5"


@pytest.mark.full
def test_export_makes_a_cell_for_each_table_in_jupyterlab(lab, model):
    model.reply(call("python", code="df.head()"), call("python", code="n = 1\ndf.tail(n)"))
    model.reply("Done.")
    mine = "%load_ext truffle_magic\nimport pandas\ndf = pandas.DataFrame({'a': [1]})"
    notebook = lab.open([mine, "%%agent\nGo", "%truffle export", "'last'"])
    for index in range(3):
        notebook.run(index)
        notebook.wait_idle()
    sources = [cell.source for cell in notebook.save().cells[3:]]
    assert sources == ["df.head()", "n = 1\ndf.tail(n)", "'last'"]


def test_out_keeps_the_answer(kernel, model):
    model.reply("Looking.", call("ls"))
    model.reply("It is **empty**.")
    kernel.run("%%agent --out answer\nGo")
    assert kernel.value("answer") == "It is **empty**."


@pytest.mark.parametrize("kind", ["Fit", "Checked"])
def test_typed_answer_is_validated_and_asked_for_again(kernel, model, kind):
    kernel.run(TYPES)
    model.reply(call("final_answer", slope="steep"))
    model.reply(call("final_answer", slope=2))
    assert kernel.run(f"%%agent --as {kind} --out fit\nGo").status == "ok"
    assert "slope" in model.requests[1].results[0]
    assert kernel.value("type(fit).__name__, fit.slope") == (kind, 2.0)

    model.reply('```json\n{"slope": 3}\n```')
    assert kernel.run(f"%%agent --as {kind}\nAgain").text.endswith(f"{kind}(slope=3.0)")


@pytest.mark.parametrize(
    ("kind", "message"),
    [("Nope", "no such class"), ("pydantic", "dataclass or a pydantic"), ("Fit", "no valid Fit")],
)
def test_typed_answer_that_cannot_be_had_leaves_the_variable(kernel, model, kind, message):
    kernel.run(f"{TYPES}fit = 'mine'")
    model.respond = lambda request: ["I would rather not."]
    assert message in kernel.run(f"%%agent --as {kind} --out fit\nGo").error
    assert kernel.value("fit") == "mine"
