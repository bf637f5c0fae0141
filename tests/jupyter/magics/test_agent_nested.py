"""%%agent where it cannot await: under another magic, through %run, and from Python."""

import pytest

from tests.support.model import call
from tests.support.saved_notebooks import code_cell, write_notebook

ASK = "get_ipython().run_cell_magic('agent', '', {!r})"
ON_MAIN = "import threading; threading.current_thread() is threading.main_thread()"


def prompts(request):
    ends = [m.text.splitlines()[-1] for m in request.messages if m.role == "user"]
    return [line for line in ends if line in ("One", "Two", "Three")]


def test_under_time_it_works_among_the_variables_and_on_their_thread(any_kernel, model):
    kernel = any_kernel
    kernel.run("import asyncio, sqlite3; db = sqlite3.connect(':memory:')")
    kernel.run("loop = asyncio.get_running_loop()")
    query = "await asyncio.sleep(0); n = db.execute('select 42').fetchone()[0]"
    model.reply(call("python", code=query), call("python", code=ON_MAIN))
    model.reply("Done.")
    cell = kernel.run("%%time\n%%agent --out answer\nGo")
    assert (cell.status, cell.buttons) == ("ok", [])
    assert cell.text.index("Done.") < cell.text.index("Wall time")
    assert model.requests[-1].results[1] == "True"
    assert kernel.value("n, answer") == (42, "Done.")
    assert (
        kernel.run("await asyncio.sleep(0); assert asyncio.get_running_loop() is loop").text == ""
    )


def test_under_capture_it_shows_nothing_and_keeps_text_and_displays(kernel, model):
    shows = "from IPython.display import SVG; print('said'); display(SVG('<svg/>'))"
    model.reply(call("python", code=shows))
    model.reply("Done.")
    cell = kernel.run("%%capture kept\n%%agent\nGo")
    assert (cell.status, cell.outputs) == ("ok", [])
    assert kernel.value("'said' in kept.stdout, 'Done.' in kept.stdout") == (True, True)
    assert kernel.value("['image/svg+xml' in each.data for each in kept.outputs]") == [True]


def test_under_capture_a_question_still_shows_what_it_is_about(kernel, model, tmp_path):
    model.reply(call("bash", command="touch made"))
    model.reply("Done.")
    cell = kernel.start("%%capture\n%%agent --ask\nGo")
    assert "touch made" in cell.wait_for_input()
    cell.answer("y")
    assert cell.wait().status == "ok"
    assert (tmp_path / "made").exists()


def test_run_keeps_every_turn_and_every_output_and_a_rerun_replaces_them(kernel, model, tmp_path):
    sources = ["print('before')", "%%agent\nOne", "%%shell\necho mid; sleep 0.1", "%%agent\nTwo"]
    write_notebook(tmp_path / "other.ipynb", [code_cell(f"c{n}", s) for n, s in enumerate(sources)])
    for _ in range(2):
        model.reply("First.")
        model.reply("Second.")
        cell = kernel.run("%run other.ipynb", "runner")
        places = [cell.text.index(word) for word in ("before", "First.", "mid", "Second.")]
        assert (places, cell.buttons) == (sorted(places), [])
        assert "Waiting" not in cell.text
        assert prompts(model.requests[-1]) == ["One", "Two"]
        model.reply("Later.")
        kernel.run("%%agent\nThree", "below")


@pytest.mark.parametrize(
    ("source", "work"),
    [
        ("%%time\n%%agent\nGo", call("python", code="print('be' + 'gun')\nwhile True: pass")),
        (ASK.format("Go") + "\nwent_on = 1", call("bash", command="echo be''gun; sleep 300")),
    ],
)
@pytest.mark.parametrize("all_cells", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("press", ["button", "interrupt"])
def test_stop_stops_it_and_the_conversation_goes_on(kernel, model, source, work, all_cells, press):
    kernel.run(f"%config Truffle.all_cells = {all_cells}")
    model.reply(work)
    cell = kernel.start(source).wait_for("begun")
    cell.press_stop() if press == "button" else kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert not kernel.value("'went_on' in globals()")
    model.reply("ok")
    assert kernel.run("%%agent\nNext").status == "ok"
    assert "begun" in model.requests[-1].text


def test_without_autoawait_it_works_too(kernel, model):
    model.reply("Done.")
    kernel.run("%autoawait False")
    cell = kernel.run("%%agent\nGo")
    kernel.run("%autoawait asyncio")
    assert cell.text == "Done."


def test_tool_cannot_start_a_turn_within_the_turn(kernel, model):
    kernel.run(f"from truffle_magic import tool\n@tool\ndef again():\n 'Ask.'\n {ASK.format('In')}")
    model.reply(call("again"))
    model.reply("Done.")
    assert kernel.run("%%agent\nGo").status == "ok"
    assert "A turn is already running" in model.requests[-1].results[0]


def test_without_the_hooks_of_asyncio_it_is_refused_in_one_line(kernel, model):
    kernel.run("import asyncio; from truffle_magic.compat import parts")
    kernel.run("hook = vars(asyncio).pop('_leave_task')")
    cell = kernel.run("%%time\n%%agent\nGo")
    kernel.run("asyncio._leave_task = hook; parts._missing.clear()")
    assert "Give the prompt a cell of its own" in cell.error
    assert model.requests == []
