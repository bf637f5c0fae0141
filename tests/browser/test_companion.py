"""What the companion adds to a page: the jobs panel, notices, colours, questions and scrolling."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until

LOAD = "%load_ext truffle_magic"

pytestmark = pytest.mark.full


def test_panel_shows_stops_and_leads_to_each_job(lab):
    markup = "echo first; seq 3000; echo '<img src=x> last'; while :; do :; done"
    far_below = "\n".join(["pass"] * 80)
    notebook = lab.open([LOAD, f"%%shell --bg\n{markup}", "%%shell --bg\nexit 4", far_below, ""])
    notebook.run_all()
    notebook.wait_idle()
    notebook.command("truffle:show-jobs")
    page = notebook.page
    busy, failed = (page.locator(f".truffle-job-{look}") for look in ("running", "failed"))
    expect(failed).to_contain_text("exit status 4")
    expect(busy.locator(".truffle-job-line")).to_have_text("<img src=x> last")
    expect(busy.locator(".truffle-job-facts")).to_have_text(re.compile(r"running · \d+ s.*CPU.*MB"))

    busy.locator(".truffle-job-title").click()
    expect(notebook.cell(1)).to_be_in_viewport()
    assert notebook.evaluate("panel.content.activeCellIndex") == 1
    with page.expect_popup() as opened:
        busy.get_by_role("button", name="Log").click()
    expect(opened.value.locator("pre")).to_contain_text(re.compile(r"^first\s1\s2\s"))
    opened.value.close()

    busy.get_by_role("button", name="Stop").click()
    expect(busy).to_have_count(0)
    expect(notebook.output(1)).to_contain_text("has ended: stopped")
    page.evaluate("jupyterapp.shell.collapseRight()")


def test_long_run_that_ends_out_of_sight_is_announced(lab, tmp_path):
    long_enough = "import truffle_magic.jupyter.views.run_cache as b; b._SECONDS_WORTH_A_NOTICE = 0"
    job = "%%shell --bg\necho part$((1+1)); until [ -e go ]; do sleep 0.01; done; exit 3"
    notebook = lab.open([f"{LOAD}\n{long_enough}", job])
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("part2")
    notebook.command("launcher:create")
    (tmp_path / "go").touch()
    notice = notebook.page.locator(".Toastify__toast", has_text="exit status 3")
    notice.get_by_role("button", name="Show").click()
    expect(notebook.output(1)).to_be_in_viewport()


def test_cells_are_coloured_as_what_they_are(lab):
    cells = ["%%shell\nif true; then fi", "%%agent\n**for** it's `a`", "for x in y: pass"]
    notebook = lab.open(cells)
    types = "[...panel.model.cells].map(cell => cell.mimeType)"
    wait_until(lambda: "python" in notebook.evaluate(types)[2])
    shell, agent, python = notebook.evaluate(types)
    assert (shell, agent) == ("text/x-sh", "text/x-ipythongfm")
    expect(notebook.cell(0).locator(".cm-line span", has_text=re.compile("^fi$"))).to_have_count(1)
    notebook.evaluate("panel.model.cells.get(0).sharedModel.setSource('1 + 1')")
    assert notebook.evaluate(types)[0] == python


def test_command_takes_a_line_and_a_password_that_is_never_saved(lab):
    script = "read -p 'Name? ' name; read -sp 'Password: ' secret; echo; echo $name ${#secret}"
    notebook = lab.open([LOAD, f"%%shell --bg --stdin\n{script}"])
    notebook.run_all()
    for prompt, kind, answer in (("Name?", "text", "Ada"), ("Password:", "password", "hunter22")):
        box = notebook.output(1).get_by_label(prompt)
        expect(box).to_have_attribute("type", kind)
        box.fill(answer)
        box.press("Enter")
    expect(notebook.output(1)).to_contain_text("Ada 8")
    assert "hunter22" not in str(notebook.save())


def test_reader_keeps_their_place_while_a_command_prints_on(lab):
    script = "echo http://a-server; seq 100; while :; do echo tick $((++n)); sleep 0.1; done"
    notebook = lab.open([LOAD, f"%%shell --bg\n{script}"])
    notebook.run_all()
    box = notebook.output(1).locator(".truffle-tail")
    expect(box).to_contain_text("tick 2")
    box.hover()
    from_top = "box => box.scrollHeight - box.clientHeight + box.scrollTop"
    wait_until(lambda: notebook.page.mouse.wheel(0, -5000) or box.evaluate(from_top) < 2)
    ticks = box.inner_text().count("tick")
    expect(box).to_contain_text(f"tick {ticks + 10}")
    assert box.inner_text().lstrip().startswith("http://a-server")
    wait_until(lambda: box.evaluate(from_top) < 2, timeout=10)
