import json

import pytest
from playwright.sync_api import expect

from tests.support.model import call, hold

LOAD = "%load_ext truffle_magic"
SLOW = "echo part$((1+1)); sleep 300"


def stop_button(notebook, index):
    return notebook.output(index).get_by_role("button", name="Stop")


@pytest.mark.parametrize("version", [7, 6])
@pytest.mark.full
def test_both_buttons_stop_and_the_saved_notebook_holds_only_final_output(lab, model, version):
    model.reply("Costs rose from $5 to $9.", call("bash", command="echo '$A and $B'"))
    model.reply(call("bash", command=SLOW))
    model.reply("Half a sentence", hold())
    notebook = lab.open([LOAD, "%%agent\nOne", "%%agent\nTwo"], kernel=version)

    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("part2")
    stop_button(notebook, 1).click()
    expect(notebook.output(1)).to_contain_text("Operation aborted")
    notebook.wait_idle()
    assert len(model.requests) == 2

    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("Half a sentence")
    notebook.interrupt()
    expect(notebook.output(2)).to_contain_text("Operation aborted")
    notebook.wait_idle()

    assert "widget" not in json.dumps(notebook.save())
    notebook.reopen_without_kernel()
    for text in ("from $5 to $9", "$A and $B", "part2", "[interrupted]"):
        expect(notebook.output(1)).to_contain_text(text)
    expect(notebook.output(2)).to_contain_text("Half a sentence")
    expect(notebook.page.locator(".jp-OutputArea button, mjx-container")).to_have_count(0)


@pytest.mark.full
def test_stop_is_reached_by_keyboard(lab):
    notebook = lab.open([LOAD, f"%%shell\n{SLOW}"])
    notebook.run_all()
    expect(stop_button(notebook, 1)).to_be_visible()
    notebook.cell(1).locator(".cm-content").click()
    notebook.page.keyboard.press("Escape")
    for _ in range(20):
        notebook.page.keyboard.press("Tab")
        if stop_button(notebook, 1).evaluate("button => button === document.activeElement"):
            break
    notebook.page.keyboard.press("Enter")
    expect(notebook.output(1)).to_contain_text("Operation aborted")


@pytest.mark.full
def test_job_updates_its_cell_and_has_its_own_stop(lab):
    script = f"until [ -e go ]; do sleep 0.01; done; {SLOW}"
    notebook = lab.open([LOAD, f"%%shell --bg\n{script}", "open('go', 'w').close()"])
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("part2")
    stop_button(notebook, 1).click()
    expect(notebook.output(1)).to_contain_text("has ended: stopped")
    expect(stop_button(notebook, 1)).to_have_count(0)
    assert "widget" not in json.dumps(notebook.save())


@pytest.mark.full
def test_question_can_be_answered_and_stopped_and_the_notebook_goes_on(lab, model, tmp_path):
    model.reply(call("bash", command="touch one"), call("bash", command="touch two"))
    notebook = lab.open([LOAD, "%%agent --ask\nGo", "6 * 7"])
    notebook.run(0)
    notebook.run(1)
    answer = notebook.output(1).locator(".jp-Stdin-input")
    answer.fill("y")
    answer.press("Enter")
    expect(notebook.output(1)).to_contain_text("touch two")
    expect(answer).to_have_count(1)
    expect(answer).to_have_value("")
    stop_button(notebook, 1).click()
    expect(notebook.output(1)).to_contain_text("Operation aborted")
    expect(answer).to_have_count(0)
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("42")
    assert [(tmp_path / name).exists() for name in ("one", "two")] == [True, False]


@pytest.mark.full
def test_long_run_keeps_its_latest_step_and_stop_in_view(lab, model):
    model.reply(*[call("python", code="print(('x' * 900 + '\\n') * 9)")] * 110)
    model.reply(call("bash", command=SLOW))
    notebook = lab.open([LOAD, "%%agent\nGo"])
    notebook.run_all()
    latest = notebook.output(1).get_by_text("part2")
    expect(latest).to_be_attached()
    latest.scroll_into_view_if_needed()
    expect(stop_button(notebook, 1)).to_be_in_viewport()
    stop_button(notebook, 1).click()
    expect(notebook.output(1)).to_contain_text("Operation aborted")
