"""A conversation follows its notebook through what JupyterLab can do to the file."""

import pytest
from playwright.sync_api import expect

from tests.support.lab import Notebook
from tests.support.saved_notebooks import code_cell, write_notebook

pytestmark = pytest.mark.full

RESUME = "%reload_ext truffle_magic\n%truffle resume"
CELLS = [RESUME, "%%agent\nfirst", "%%agent\nin the copy"]


def test_conversation_follows_a_rename_a_move_and_save_as(lab, model):
    def run(notebook, index, shown):
        output = notebook.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell").nth(index)
        notebook.evaluate(f"panel.content.widgets[{index}].model.outputs.clear()")
        notebook.run(index)
        notebook.wait_idle()
        expect(output).to_contain_text(shown)

    def rename(old, new):
        manager = "jupyterapp.serviceManager.contents"
        notebook.evaluate(f"{manager}.rename('{folder}/{old}', '{folder}/{new}').then(() => 0)")
        wait_for_session(new)

    def wait_for_session(name):
        session = "jupyterapp.shell.currentWidget?.sessionContext?.session"
        notebook.page.wait_for_function(
            f"() => {session}?.path === '{folder}/{name}' && {session}.kernel?.status === 'idle'"
        )

    folder = lab.folder.relative_to(lab.server.root).as_posix()
    (lab.folder / "done").mkdir()
    notebook = lab.open(CELLS, "Untitled")
    run(notebook, 0, "no saved conversation")
    model.reply("One.")
    run(notebook, 1, "One.")
    rename("Untitled.ipynb", "sales.ipynb")
    rename("sales.ipynb", "done/sales.ipynb")
    notebook.restart()
    notebook.wait_idle()
    run(notebook, 0, "Resumed 1 turn, up to 'first'")

    notebook.evaluate("panel.context.save()")  # Or closing the original would ask whether to.
    notebook.evaluate("void jupyterapp.commands.execute('docmanager:save-as')")
    notebook.page.locator(".jp-Dialog input").fill(f"{folder}/copy.ipynb")
    notebook.page.locator(".jp-Dialog .jp-mod-accept").click()
    wait_for_session("copy.ipynb")
    run(notebook, 0, "This is a copy of the conversation of")
    model.reply("Two.")
    run(notebook, 2, "Two.")
    assert "One." in model.requests[-1].text
    run(notebook, 0, "Resumed 2 turns")

    write_notebook(lab.folder / "Untitled.ipynb", [code_cell("another-cell", RESUME)])
    for name, shown in [("done/sales", "Resumed 1 turn,"), ("Untitled", "no saved conversation")]:
        notebook.evaluate("panel.dispose()")
        notebook = Notebook(lab.server, notebook.page, lab.folder / f"{name}.ipynb")
        run(notebook, 0, shown)


def test_turn_of_a_deleted_cell_leaves_the_conversation(lab, model):
    notebook = lab.open(["%load_ext truffle_magic", "%%agent\nfirst", "%%agent\nsecond"])
    model.reply("One.")
    model.reply("Two.")
    for index in (0, 1):
        notebook.run(index)
        notebook.wait_idle()
    expect(notebook.page.locator(".jp-Cell").nth(1)).to_contain_text("One.")
    notebook.evaluate("panel.model.sharedModel.deleteCell(1)")
    notebook.run(1)
    expect(notebook.page.locator(".jp-Cell").nth(1)).to_contain_text("Two.")
    assert "One." not in model.requests[-1].text
