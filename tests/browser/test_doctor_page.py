import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.full


def test_doctor_hears_from_the_companion(lab):
    no_model = "import os; del os.environ['TRUFFLE_MODEL']"
    notebook = lab.open([f"%load_ext truffle_magic\n{no_model}", "%truffle doctor"])
    notebook.run(0)
    notebook.wait_idle()
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("✗ model: No model is set")
    expect(notebook.output(1)).to_contain_text("✓ companion: the page answered, and shows")
    expect(notebook.output(1)).to_contain_text("✓ kernelspec")
