"""With the companion, JupyterLab's own interrupt spares what earlier cells started."""

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until

pytestmark = pytest.mark.full

LOAD = "%load_ext truffle_magic"
SERVER = "import os, re, subprocess, time\nserver = subprocess.Popen(['sleep', '300'])"
WAIT = "print(os.system('touch up; exec sleep 300'))"
HOLD_GIL = "open('up', 'w').close(); re.match('(a+)+$', 'a' * 60 + 'b')"
REPORT = "print('server:', server.poll())"


def start(notebook, index):
    (up := notebook.path.parent / "up").unlink(missing_ok=True)
    notebook.run(index)
    wait_until(up.exists)


def expect_server(notebook, index, status):
    notebook.wait_idle()
    notebook.run(index)
    expect(notebook.output(index)).to_contain_text(f"server: {status}")


def test_toolbar_menu_and_keys_spare_a_server(lab):
    notebook = lab.open([f"{LOAD}\n{SERVER}", WAIT, "input('Name?')", REPORT])

    def keys():
        notebook.cell(1).locator(".jp-InputPrompt").click()
        notebook.page.keyboard.type("ii")

    notebook.run(0)
    for press in (notebook.interrupt, lambda: notebook.command("kernelmenu:interrupt"), keys):
        start(notebook, 1)
        press()
        notebook.wait_idle()
        expect(notebook.output(1)).to_have_text("2")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("Name?")
    notebook.interrupt()
    expect_server(notebook, 3, None)


@pytest.mark.parametrize(
    ("kernel", "first", "code", "server"),
    [("python3", "", WAIT, -2), ("python3", LOAD, HOLD_GIL, -2), ("truffle", "", HOLD_GIL, None)],
    ids=["no extension", "gil", "gil under the kernelspec"],
)
def test_interrupt_lands_when_the_kernel_cannot_answer(lab, kernel, first, code, server):
    notebook = lab.open([f"{first}\n{SERVER}", code, REPORT], kernel=kernel)
    notebook.run(0)
    start(notebook, 1)
    notebook.interrupt()
    expect_server(notebook, 2, server)
