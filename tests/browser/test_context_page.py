"""With the companion, the model is told of the page as it is now."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.full


def test_unsaved_cell_and_output_are_seen_and_a_corrected_prompt_replaces_its_turn(lab, model):
    load = "%load_ext truffle_magic\n%config Truffle.context = 'full'"
    notebook = lab.open([load, "pass", "print(6 * 7)", "%%agent\nWhy?", "%%agent\nNever run"])

    def edit(index, source):
        cell = f"panel.content.widgets[{index}].model.sharedModel"
        notebook.evaluate(f"{cell}.setSource({source!r})")

    def ask(answer):
        model.reply(answer)
        notebook.run(3)
        expect(notebook.output(3)).to_contain_text(answer)
        notebook.wait_idle()
        return model.requests[-1].text

    for index in (0, 2):
        notebook.run(index)
    expect(notebook.output(2)).to_contain_text("42")
    edit(1, "typed_but_not_run()")
    told = ask("First answer.")
    assert "test.ipynb. This is its open page." in told
    assert "(#2):\ntyped_but_not_run()" in told
    assert "(#3, In[2]):\nprint(6 * 7)\nOutput:\n42" in told
    edit(3, "%%agent\nHow?")
    assert "Why?" not in ask("Second answer.")
