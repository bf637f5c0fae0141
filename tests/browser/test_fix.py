"""The Fix button."""

import pytest
from playwright.sync_api import expect

from tests.support.model import call, error

pytestmark = pytest.mark.full

NO_MODEL = "%load_ext truffle_magic\nimport os\nname = os.environ.pop('TRUFFLE_MODEL')"


def test_a_failed_cell_offers_a_fix_that_asks_nothing_until_it_is_pressed(lab, model):
    model.reply(error(401))
    model.reply(call("notebook", action="replace", cell="above", source="1 / 2", run=True))
    model.reply("It divided by zero.")
    others = ["raise KeyboardInterrupt", "%%agent\nGo", "os.environ['TRUFFLE_MODEL'] = name"]
    notebook = lab.open([NO_MODEL, "1 / 0", *others, "oops"], height=1600)
    buttons = notebook.page.get_by_role("button", name="Fix", exact=True)

    def run(*cells):
        for index in cells:
            notebook.run(index)
            notebook.wait_idle()

    run(0, 1, 2)
    expect(buttons).to_have_count(0)
    run(4, 3, 5)
    expect(buttons).to_have_count(2)
    assert "Fix" not in str(notebook.save())
    notebook.evaluate("panel.model.cells.get(5).sharedModel.setSource('1')")
    run(5)
    expect(buttons).to_have_count(1)
    assert len(model.requests) == 1

    notebook.cell(1).get_by_role("button", name="Fix", exact=True).focus()
    notebook.page.keyboard.press("Enter")
    expect(notebook.output(2)).to_contain_text("Changes: replaced cell “1 / 2”")
    expect(buttons).to_have_count(0)
    sources = [cell.source for cell in notebook.save().cells[1:3]]
    assert sources == ["1 / 2", "%%agent\nFix the cell above."]
