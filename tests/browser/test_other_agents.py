"""Other agents, in JupyterLab with the companion."""

import sys

import pytest
from playwright.sync_api import expect

from tests.bridge.conftest import SCRIPT
from tests.support.mcp_client import McpClient

pytestmark = pytest.mark.full


def test_an_agent_in_a_cell_asks_with_our_buttons_and_edits_the_page(lab, tmp_path_factory):
    home = tmp_path_factory.mktemp("agent")
    entry = {"command": sys.executable, "args": [str(SCRIPT)], "env": {"LOG": str(home / "log")}}
    setup = f"%load_ext truffle_magic\n%config Truffle.acp_agents = { {'mine': entry}!r}"
    script = (
        "update('plan', entries=[{'content': 'Mend the cell', 'status': 'in_progress'}])\n"
        "name = begin('Clean up', 'execute', rawInput={'command': 'rm -r old'})\n"
        "end(name, ask(name))\n"
        "tool('notebook', action='replace', cell='above', source='1 / 2', run=True)\n"
        "say('It divided by **zero**.')"
    )
    notebook = lab.open([setup, "1 / 0", f"%%agent -m acp:mine\n{script}"])
    notebook.run(0)
    notebook.wait_idle()
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("rm -r old")
    notebook.cell(2).get_by_role("button", name="Allow", exact=True).click()
    expect(notebook.output(2)).to_contain_text("Changes: replaced cell “1 / 2”")
    expect(notebook.output(1)).to_contain_text("0.5")


def test_a_shared_kernel_shows_asks_and_stops_also_after_a_reload(lab, tmp_path):
    notebook = lab.open(["%load_ext truffle_magic", "1 / 0", "%truffle share"], height=1200)
    notebook.run(0)
    notebook.run(2)
    output = notebook.output(2)
    stop = notebook.cell(2).get_by_role("button", name="Stop", exact=True)
    expect(output).to_contain_text("This kernel is shared.")
    expect(stop).to_have_count(0)
    with McpClient(cwd=tmp_path) as client:
        assert "1 / 0" in client.call("notebook", action="read")
        client.call("notebook", action="replace", cell="#2", source="1 / 2", run=True)
        expect(notebook.output(1)).to_contain_text("0.5")

        notebook.save()
        notebook.reload()
        number = client.start("python", code="print('dro' + 'pped')", irreversible=True)
        notebook.cell(2).get_by_role("button", name="Allow", exact=True).click()
        assert client.result(number) == "dropped"
        for turn, press in enumerate([stop.click, notebook.interrupt]):
            number = client.start("python", code=f"print('spin', {turn})\nwhile True: pass")
            expect(output).to_contain_text(f"spin {turn}")
            press()
            assert "The user stopped this call" in client.result(number)
            expect(stop).to_have_count(0)
        assert "1 / 2" in client.call("notebook", action="read")
    notebook.restart()
    expect(output).to_contain_text("Sharing ended with the kernel.")
