"""Shift+Enter never takes a running cell out of view."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.model import call
from tests.support.waiting import wait_until

LOAD = "%load_ext truffle_magic"
GATED = "echo >>starts; echo part$((1+1)); until [ -e go ]; do sleep 0.01; done; echo part$((1+2))"

pytestmark = pytest.mark.full


def shift_enter(notebook, index):
    notebook.cell(index).locator(".cm-content").click()
    notebook.page.keyboard.press("Shift+Enter")


def loaded(lab, *cells):
    notebook = lab.open([LOAD, *cells])
    notebook.run(0)
    notebook.wait_idle()
    return notebook


@pytest.mark.parametrize(
    "source",
    [f"%%shell\n{GATED}", f"__import__('truffle_magic').shell({GATED!r});"],
    ids=["magic", "call"],
)
def test_running_cell_is_not_run_again_even_after_a_reload(lab, tmp_path, source):
    notebook = loaded(lab, source, "open('after', 'a').write('x')")
    output, page = notebook.output(1), notebook.page
    shift_enter(notebook, 1)
    expect(output).to_contain_text("part2")
    shift_enter(notebook, 1)
    expect(page.get_by_text("This cell is still running")).to_be_visible()
    expect(output.get_by_role("button", name="Stop")).to_be_visible()
    notebook.reload()
    expect(output).to_contain_text("part2")
    notebook.run_all()
    expect(page.get_by_text("Nothing was run")).to_be_visible()
    expect(output.get_by_role("button", name="Stop")).to_be_visible()
    notebook.run(2)
    (tmp_path / "go").touch()
    expect(notebook.output(2)).to_contain_text("1")
    expect(output).to_contain_text("part3")
    assert [(tmp_path / name).read_text() for name in ("starts", "after")] == ["\n", "x"]
    notebook.run(1)
    notebook.wait_idle()
    assert (tmp_path / "starts").read_text() == "\n\n"
    notebook.command("apputils:dismiss-notification", id="")


def test_box_takes_the_focus_shift_enter_and_ctrl_d(lab):
    notebook = loaded(lab, "%%shell --stdin\nread -p Name$?: name; echo hi $name; wc -l")
    output, keys = notebook.output(1), notebook.page.keyboard
    shift_enter(notebook, 1)
    expect(output.get_by_label("Name0:")).to_be_focused()
    assert output.inner_text().count("Name0:") == 1
    keys.press("Shift+Enter")
    keys.type("Ada")
    keys.press("Shift+Enter")
    expect(output).to_contain_text("hi Ada")
    expect(output.get_by_label("Type a line")).to_be_focused()
    keys.press("Control+d")
    notebook.wait_idle()
    assert notebook.save().cells[1].outputs[0].data["text/plain"] == "Name0:Ada\nhi Ada\n0"


def test_question_outlasts_shift_enter(lab, model, tmp_path):
    model.reply(call("bash", command="touch made"))
    model.reply("Done.")
    notebook = loaded(lab, "%%agent --ask\nGo")
    output = notebook.output(1)
    shift_enter(notebook, 1)
    expect(output.get_by_label("Allow this bash call?")).to_be_focused()
    notebook.page.keyboard.press("Shift+Enter")
    shift_enter(notebook, 1)
    expect(notebook.page.get_by_text("This cell is still running")).to_be_visible()
    output.get_by_role("button", name="Allow", exact=True).click()
    expect(output).to_contain_text("Done.")
    assert (tmp_path / "made").exists()
    notebook.command("apputils:dismiss-notification", id="")


def test_panel_puts_own_jobs_first_clears_and_stays_open(lab, start_kernel, tmp_path):
    other = start_kernel()
    other.run("%%shell --bg --keep theirs\nuntil [ -e go ]; do sleep 0.1; done")
    notebook = loaded(lab, f"%%shell --bg\n{GATED}", "%%shell\ntrue")
    page = notebook.page
    try:
        for _ in range(2):
            notebook.run_all()
            notebook.wait_idle()
        expect(notebook.output(1)).to_contain_text("no second copy")
        expect(notebook.output(1).get_by_role("button", name="Stop")).to_be_visible()
        notebook.command("truffle:show-jobs")
        rows = page.locator(".truffle-job:visible")
        expect(page.get_by_text("Other kept jobs in this folder (1)")).to_be_visible()
        expect(rows).to_have_count(3)
        expect(notebook.output(1).get_by_text("part2")).to_have_count(1)
        page.get_by_role("button", name="Clear ended").click()
        expect(rows).to_have_count(1)
        name = re.findall("workspaces/([0-9a-f]+)", page.url)[0]
        stored = f"{lab.server.url}lab/api/workspaces/{name}?token={lab.server.token}"
        wait_until(
            lambda: '"current": "truffle-jobs"' in json.dumps(page.request.get(stored).json())
        )
        notebook.save()
        page.reload()
        expect(rows).to_have_count(1)
        expect(rows.first).to_contain_text("part2")
        page.evaluate("jupyterapp.shell.collapseRight()")
    finally:
        other.run("%truffle stop theirs")
