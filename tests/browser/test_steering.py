"""The box for a message, and the buttons of --ask."""

import pytest
from playwright.sync_api import expect

from tests.store.support import wait_for_file
from tests.support.model import call, hold

pytestmark = pytest.mark.full


def test_user_answers_by_button_and_steers_and_loses_no_draft(lab, model, tmp_path):
    slow = f"echo part$((1+1)); {wait_for_file('go')}"
    model.reply(call("write", path="a", content="line\n"), call("bash", command="touch b"))
    model.reply(call("bash", command="touch c"), call("bash", command=slow))
    model.reply("Nearly", held := hold(), " done.")
    notebook = lab.open(["%load_ext truffle_magic", "%%agent --ask\nGo"])
    notebook.run_all()
    output, keyboard = notebook.output(1), notebook.page.keyboard
    output.get_by_label("Allow this write call?").fill("Not there")
    output.get_by_role("button", name="Refuse").click()
    expect(output.get_by_label("Allow this bash call?")).to_be_visible()
    output.get_by_role("button", name="Allow", exact=True).click()
    expect(output).to_contain_text("touch c")
    output.get_by_role("button", name="Allow all in this cell").click()
    expect(output).to_contain_text("part2")

    box = output.get_by_label("Type a message to the agent")
    expect(box).not_to_be_focused()
    box.click()
    keyboard.type("Use <b>metres</b>\nHalf a")
    expect(output).to_contain_text("after the current step: Use <b>metres</b>")
    (tmp_path / "go").touch()
    expect(output).to_contain_text("Nearly")
    keyboard.type(" tho")
    held.release()
    expect(notebook.cell(2).locator(".cm-content")).to_be_focused()
    keyboard.type("ught")
    assert notebook.save().cells[2].source == "%%agent\nHalf a thought"
    assert [name for name in "abc" if (tmp_path / name).exists()] == ["b", "c"]
    assert model.requests[-1].results[0].endswith("They said: Not there")
    assert model.requests[-1].messages[-1].text == "Use <b>metres</b>"


@pytest.mark.parametrize("starts_in_time", [True, False])
def test_no_letter_is_lost_while_the_turn_ends(lab, model, starts_in_time):
    model.reply("Nearly", held := hold(), " done.")
    notebook = lab.open(["%load_ext truffle_magic", "%%agent\nGo"])
    notebook.run_all()
    output, keyboard = notebook.output(1), notebook.page.keyboard
    expect(output).to_contain_text("Nearly")
    box = output.get_by_label("Type a message to the agent")
    box.click()
    held.release()
    if not starts_in_time:
        notebook.wait_idle()
    typed = ""
    while box.count() or len(typed) < 20:
        keyboard.type("add x ")  # As shortcuts, these would add, delete and cut cells.
        typed += "add x "
    keyboard.type("and all the rest")
    expect(notebook.cell(2).locator(".cm-content")).to_be_focused()
    sources = [cell.source for cell in notebook.save().cells[1:]]
    assert sources == ["%%agent\nGo", f"%%agent\n{typed}and all the rest"]
