import nbconvert
import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.model import call
from truffle_magic.core.result import Result
from truffle_magic.display.final import final_output
from truffle_magic.display.transcript import Output, Transcript

pytestmark = pytest.mark.full

SHOWS = """
from IPython.display import SVG, Image, Math
import base64
print("first")
dot = (
"iVBORw0KGgoAAAANSUhEUgAAACgAAAACAQAAAAACsqOQAAAAC0lEQVR4nGNgQAAAAAwAAXxMRMIAAAAASUVORK5CYII="
)
display(Image(base64.b64decode(dot), retina=True))
print("second")
display(Math(r"\\sqrt{x}"))
"""
ANSWER = r"So $x^2$, \(y\) and \[z\] cost from $5 to $9."


def test_displays_render_and_stay_readable_untrusted_and_exported(lab, model, tmp_path):
    model.reply(call("python", code=SHOWS), call("agent", task="Count"))
    model.reply(call("python", code="for n in range(2000):\n    print(n)"))
    model.reply("Counted.")
    model.reply(ANSWER)
    notebook = lab.open(["%load_ext truffle_magic", "%%agent\nGo"])
    notebook.run_all()
    output = notebook.output(1)
    expect(output).to_contain_text("cost from $5 to $9.")
    notebook.wait_idle()
    expect(output.locator("mjx-container")).to_have_count(4)
    assert output.locator("img").bounding_box()["width"] == 20
    box = output.locator(".truffle-steps .truffle-output")
    expect(box).to_be_hidden()
    output.get_by_text("2 calls: python, agent").click()
    assert box.locator("pre").bounding_box()["y"] >= box.bounding_box()["y"]

    saved = notebook.save()
    for cell in saved.cells:
        cell.source += " "  # Its signature no longer fits.
        cell.metadata.pop("trusted", None)
    output = lab.open(saved.cells, name="untrusted").output(1)
    expect(output.locator("mjx-container")).to_have_count(4)
    assert output.locator("style").count() == 0
    expect(output.locator(".truffle-steps")).to_be_hidden()
    output.get_by_text("2 calls").click()
    assert output.bounding_box()["height"] < 1500
    expect(output.locator(".truffle-steps")).to_have_css("border-left-width", "2px")
    expect(output.locator(".truffle-call").first).to_have_css("border-left-width", "1px")

    page = lab.new_page()
    page.route("**/*", lambda route: route.abort())  # The export names scripts on the internet.
    page.set_content(nbconvert.HTMLExporter().from_notebook_node(saved)[0])
    expect(page.locator(".truffle-steps")).to_be_hidden()
    page.get_by_text("2 calls").click()
    assert page.locator(".truffle-steps").bounding_box()["height"] < 800


def test_untrusted_output_opens_at_its_end_without_the_companion(start_lab):
    transcript = Transcript()
    transcript.blocks.append(Output(Result("line\n" * 200), outcome="success"))
    outputs = [nbformat.v4.new_output("display_data", each) for each in final_output(transcript)]
    cell = nbformat.v4.new_code_cell("%%shell", outputs=outputs)
    box = start_lab(without=["truffle_magic"]).open([cell]).output(0).locator(".truffle-output")
    expect(box).to_be_visible()
    assert box.locator("pre").bounding_box()["y"] < box.bounding_box()["y"] - 1000


def test_a_replayed_cell_says_so(lab, model):
    model.reply("Done.")
    setup = "%reload_ext truffle_magic\n%truffle replay turns.jsonl --record-new"
    notebook = lab.open([setup, "%%agent\nGo"])
    for replayed_cells in (0, 1):
        notebook.run_all()
        notebook.wait_idle()
        expect(notebook.output(1)).to_contain_text("Done.")
        expect(notebook.page.locator(".truffle-replayed .truffle-caption")).to_have_count(
            replayed_cells
        )
