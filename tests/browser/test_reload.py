"""A run outlives the page. Each reload is a real one, of a notebook that was not saved."""

import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.model import call
from tests.support.waiting import wait_until

LOAD = "%load_ext truffle_magic"
GATED = "echo part$((1+1)); until [ -e go ]; do sleep 0.01; done; echo part$((1+2))"
SLOW = "echo part$((1+1)); sleep 300"
SAVES = """trap 'until [ -e go ]; do sleep 0.01; done; echo saved$?; exit' INT
echo part$((1+1)); sleep 300"""

pytestmark = pytest.mark.full


def button(output, name="Stop"):
    return output.get_by_role("button", name=name)


def running(lab, *cells, **options):
    notebook = lab.open([LOAD, *cells], **options)
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("part2")
    return notebook


def outputs_saved(notebook, index):
    return notebook.save().cells[index].outputs


def server_says(lab):
    return [kernel["execution_state"] for kernel in lab.server.api("kernels")]


@pytest.mark.parametrize("version", [7, 6])
def test_blocked_cell_is_live_again_looks_busy_and_stops(lab, model, version):
    model.reply(call("python", code="print(f'part{1+1}'); import time; time.sleep(300)"))
    notebook = running(lab, "%%agent\nGo", "6 * 7", kernel=version)
    notebook.reload()
    output = notebook.output(1)
    expect(output).to_contain_text("part2")
    expect(output).to_contain_text(re.compile(r"Running python · ([2-9]|\d\d) s"))
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[*]:")
    wait_until(lambda: notebook.evaluate("panel.sessionContext.session.kernel.status") == "busy")
    assert server_says(lab) == ["busy"]

    button(output).click()
    expect(output).to_contain_text("Operation aborted")
    expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[2]:")
    final, error = outputs_saved(notebook, 1)
    assert "part2" in final.data["text/plain"]
    assert error.ename == "Aborted"
    assert outputs_saved(notebook, 2) == []


def test_question_is_asked_again_after_a_reload(lab, model, tmp_path):
    model.reply(call("bash", command="touch part2"))
    model.reply("Done.")
    notebook = running(lab, "%%agent --ask\nGo")
    notebook.reload()
    box = notebook.output(1).get_by_label("Allow this bash call?")
    box.fill("y")
    box.press("Enter")
    expect(notebook.output(1)).to_contain_text("Done.")
    assert (tmp_path / "part2").exists()


def test_first_cell_s_question_leaves_no_trace_once_answered_after_a_reload(lab):
    notebook = running(lab, "%%shell --stdin\nread -p part$((1+1))? name; echo hello $name")
    notebook.reload()
    box = notebook.output(1).get_by_label("part2?")
    box.fill("Ada")
    box.press("Enter")
    expect(notebook.output(1)).to_contain_text("hello Ada")
    expect(button(notebook.output(1))).to_have_count(0)
    expect(notebook.output(1)).not_to_contain_text("pending")


def test_cells_that_were_never_saved_come_back_and_a_stop_counts_down(lab, tmp_path):
    notebook = lab.open([LOAD])
    source = json.dumps(f"%%shell\n{SAVES}")
    notebook.evaluate(f"void panel.model.sharedModel.addCell({{cell_type:'code',source:{source}}})")
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("part2")
    notebook.close_and_reopen()
    expect(notebook.cell(1)).to_contain_text("%%shell")
    button(notebook.output(1)).click()
    expect(notebook.output(1)).to_contain_text(re.compile(r"Stopping. Waiting for .* \(\d+ s\)"))
    expect(button(notebook.output(1), "Kill now")).to_be_visible()
    (tmp_path / "go").touch()
    expect(notebook.output(1)).to_contain_text("Operation aborted")
    expect(notebook.output(1)).to_contain_text("saved0")


@pytest.mark.parametrize("flags", ["", "--bg"])
def test_run_that_ended_unseen_fills_its_cell_once(lab, tmp_path, flags):
    notebook = running(lab, f"%%shell {flags} --log log\n{GATED}; exit 3")
    notebook.save()

    def end():
        (tmp_path / "go").touch()
        wait_until(lambda: "exit status" in (tmp_path / "log").read_text())

    notebook.close_and_reopen(end)
    expect(notebook.output(1)).to_contain_text("exit status 3")
    expect(button(notebook.output(1))).to_have_count(0)
    saved = outputs_saved(notebook, 1)
    assert [each.output_type for each in saved] == ["display_data", *["error"] * (not flags)]
    assert saved[0].data["text/plain"].count("part3") == 1

    notebook.command("notebook:clear-all-cell-outputs")
    notebook.save()
    notebook.close_and_reopen()
    notebook.run(0)
    notebook.wait_idle()
    assert outputs_saved(notebook, 1) == []


def test_two_tabs_each_show_it_once_and_either_stops_it(lab):
    first = running(lab, f"%%shell --bg\n{SLOW}", "print('mine')")
    second = first.second_tab()
    expect(second.output(1).get_by_text("part2")).to_have_count(1)
    button(second.output(1)).click()
    for notebook in (first, second):
        expect(notebook.output(1)).to_contain_text("has ended: stopped")
        expect(notebook.output(1).get_by_text("part2")).to_have_count(1)
        expect(notebook.output(2)).not_to_contain_text("part2")
    second.page.close()


def test_cell_that_is_run_again_shows_only_the_new_run(lab, tmp_path):
    notebook = running(lab, f"%%shell --bg --log log\n{GATED}")
    notebook.close_and_reopen()
    expect(notebook.output(1)).to_contain_text("part2")
    notebook.evaluate("panel.model.cells.get(1).sharedModel.setSource('6 * 7')")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("42")
    (tmp_path / "go").touch()
    wait_until(lambda: "exit status" in (tmp_path / "log").read_text())
    notebook.save()
    notebook.close_and_reopen()
    notebook.run(0)
    notebook.wait_idle()
    assert [each.output_type for each in outputs_saved(notebook, 1)] == ["execute_result"]


def test_kept_cell_that_is_run_again_while_busy_runs_once(lab, tmp_path):
    notebook = running(lab, f"%%shell --keep train\necho >>starts; {GATED}")
    notebook.run(1)
    (tmp_path / "go").touch()
    expect(notebook.output(1)).to_contain_text("part3")
    notebook.wait_idle()
    assert (tmp_path / "starts").read_text() == "\n"


def test_copy_of_a_live_cell_says_that_it_is_one(lab):
    notebook = running(lab, f"%%shell --bg\n{SLOW}")
    notebook.evaluate("void (panel.content.activeCellIndex = 1)")
    notebook.command("notebook:duplicate-below")
    expect(notebook.output(2)).to_contain_text("copied from a cell that was running")
    expect(button(notebook.output(2))).to_have_count(0)
    expect(button(notebook.output(1))).to_have_count(1)


def test_cleared_or_deleted_cell_loses_no_job(lab, tmp_path):
    notebook = running(lab, f"%%shell --bg --log log\n{GATED}", "")
    notebook.command("notebook:clear-all-cell-outputs")
    expect(notebook.output(1)).to_contain_text("part2")
    expect(button(notebook.output(1))).to_have_count(1)
    notebook.evaluate("panel.model.sharedModel.deleteCell(1)")
    (tmp_path / "go").touch()
    wait_until(lambda: "exit status 0" in (tmp_path / "log").read_text())
    notebook.evaluate("void panel.model.sharedModel.undo()")
    expect(notebook.output(1)).to_contain_text("has ended: exit status 0")


def test_no_cell_says_that_a_dead_job_is_running(lab):
    notebook = running(lab, f"%%shell --bg\n{SLOW}")
    notebook.save()
    notebook.restart()
    for _ in ("after the restart", "from the file"):
        expect(notebook.output(1)).to_contain_text("kernel ended")
        expect(notebook.output(1)).to_contain_text("part2")
        expect(notebook.output(1)).not_to_contain_text("is running")
        expect(button(notebook.output(1))).to_have_count(0)
        notebook.close_and_reopen()


def test_page_catches_up_after_the_network_was_lost(start_lab, tmp_path):
    lab = start_lab(arguments=["--MappingKernelManager.buffer_offline_messages=False"])
    with lab.server.behind_a_cable() as cable:
        notebook = running(lab, f"%%shell --log log\n{GATED}; exit 3")
        cable.unplug()
        (tmp_path / "go").touch()
        wait_until(lambda: server_says(lab) == ["idle"])
        status = "panel.sessionContext.session.kernel.connectionStatus"
        wait_until(lambda: notebook.evaluate(status) != "connected")
        cable.plug_in()
        expect(notebook.output(1)).to_contain_text("ended with exit status 3")
        expect(notebook.output(1).get_by_text("part3")).to_have_count(1)
        expect(notebook.cell(1).locator(".jp-InputPrompt")).to_have_text("[2]:")


def test_stop_reaches_code_that_holds_the_gil(lab, model):
    code = """import os, re, time; print(f'part{1+1}')
while not os.path.exists('go'): time.sleep(0.01)
open('held', 'w').close(); re.match('(a+)+$', 'a' * 60 + 'b')"""
    model.reply(call("python", code=code))
    notebook = running(lab, "%%agent\nGo")
    (notebook.path.parent / "go").touch()
    wait_until((notebook.path.parent / "held").exists)
    button(notebook.output(1)).click()
    expect(notebook.output(1)).to_contain_text("Operation aborted")


def test_notebook_7_under_a_base_url(start_lab, tmp_path):
    settings = ["open_browser=False", "expose_app_in_browser=True"]
    arguments = [f"--JupyterNotebookApp.{each}" for each in settings]
    lab = start_lab(app="notebook", arguments=[*arguments, "--ServerApp.base_url=/user/me/"])
    kernelspec = {"name": "truffle", "display_name": "truffle"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernelspec})
    notebook.cells = [nbformat.v4.new_code_cell(f"%%shell\n{SLOW}")]
    nbformat.write(notebook, tmp_path / "test.ipynb")
    page = lab.new_page()
    page.goto(f"{lab.server.url}notebooks/test.ipynb?token={lab.server.token}")
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"
    page.wait_for_function(f"() => {session}?.isReady && {session}.kernelDisplayStatus == 'idle'")
    page.get_by_role("button", name="Run this cell and advance").click()
    output = page.locator(".jp-Cell-outputArea").first
    expect(output).to_contain_text("part2")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(output).to_contain_text("part2")
    page.evaluate("jupyterapp.commands.execute('truffle:show-jobs')")
    expect(page.locator("#truffle-jobs")).to_contain_text("part2")
    button(output).click()
    expect(output).to_contain_text("Operation aborted")
    assert "/user/me/" in page.url


def test_shared_document_gets_each_output_once(start_lab, tmp_path):
    home = Path(sys.prefix, "collaboration")
    env = {"JUPYTER_PATH": home / "share/jupyter", "JUPYTER_CONFIG_PATH": home / "etc/jupyter"}
    ticks = "echo part$((1+1)); until [ -e go ]; do echo tick $((++n)); sleep 0.2; done; exit 3"
    first = running(start_lab(env | {"PYTHONPATH": home}), f"%%shell\n{ticks}")
    assert first.evaluate("panel.model.collaborative")
    second, third = first.second_tab(), first.second_tab()
    expect(second.output(1).locator(".truffle-status, .truffle-tail")).to_have_count(2)
    first.page.close()
    expect(second.output(1)).to_contain_text("tick")
    seen = max(map(int, re.findall(r"tick (\d+)", second.output(1).inner_text())))
    for notebook in (second, third):
        expect(notebook.output(1)).to_contain_text(f"tick {seen + 15}")
        expect(notebook.output(1).locator(".jp-OutputArea-child")).to_have_count(4)
        expect(button(notebook.output(1))).to_have_count(1)
    (tmp_path / "go").touch()
    for notebook in (second, third):
        expect(notebook.output(1)).to_contain_text("ended with exit status 3")
        expect(notebook.output(1).locator(".jp-OutputArea-child")).to_have_count(2)


def test_other_protocol_costs_one_line_and_stop_still_works(lab):
    other = (
        "import truffle_magic.jupyter.views.run_cache as b; "
        "b.PROTOCOL = 99; b.CONTROLS = 'a/b+json'"
    )
    notebook = lab.open([f"{LOAD}\n{other}", f"%%shell\n{SLOW}"])
    notebook.run_all()
    expect(notebook.page.get_by_text("speaks protocol 99")).to_have_count(1)
    button(notebook.output(1)).click()
    expect(notebook.output(1)).to_contain_text("Operation aborted")
    notebook.command("apputils:dismiss-notification", id="")
