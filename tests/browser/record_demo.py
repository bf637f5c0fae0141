"""Records docs/images/stop.gif: a scripted model, with real tools, stops, reload and restart."""

import contextlib
import io
import json
import re
import tempfile
import time
from pathlib import Path

from PIL import Image

from tests.support.lab import Browser, Lab
from tests.support.lab_server import LabServer
from tests.support.model import ModelServer, call, pause

TARGET = Path(__file__).parents[2] / "docs/images/stop.gif"
TRAIN = """import time
rate = 0.5
try:
    for epoch in range(1, 200):
        print(f"epoch {epoch:2}/199  loss {1 / (1 + rate * epoch * 20):.3f}")
        time.sleep(0.5)
except KeyboardInterrupt:
    print("saving checkpoint.pt ...")
    time.sleep(2)
    print("saved")
"""
CAPTION = """text => {
    const box = window.caption ??= document.body.appendChild(document.createElement("div"));
    box.style = "position:fixed;right:60px;bottom:50px;padding:8px 14px;z-index:9999;"
        + "background:#333;color:white;font:16px sans-serif;border-radius:4px";
    box.textContent = text;
}"""
PROMPTS = ["Lower the learning rate in train.py, and train again.", "How far did it get?"]


def slowly(text):
    return [item for word in text.split(" ") for item in (f"{word} ", pause(0.08))]


def film(notebook, model):
    frames = []

    def until(condition, linger=0.0):
        end, deadline = None, time.monotonic() + 20
        while end is None or time.monotonic() < end:
            assert time.monotonic() < deadline, notebook.cell(0).inner_text()
            png = notebook.page.locator(".jp-NotebookPanel").screenshot()
            frames.append((time.monotonic(), Image.open(io.BytesIO(png)).convert("RGB")))
            end = end or (time.monotonic() + linger if condition() else None)

    def shows(cell, text):
        return lambda: text in notebook.output(cell).inner_text()

    edit = call("edit", path="train.py", edits=[{"old_text": "= 0.5", "new_text": "= 0.01"}])
    model.reply(
        *slowly("I'll lower the rate, then train."), edit, call("bash", command="python train.py")
    )
    model.reply(*slowly("You stopped it early, and it saved **checkpoint.pt** before it ended."))
    notebook.run(0)
    until(shows(0, "epoch  3"))
    stop = notebook.output(0).get_by_role("button", name="Stop")
    stop.hover()
    until(shows(0, "epoch  4"))
    stop.click()
    until(shows(0, "Operation aborted"), linger=1)
    notebook.run(1)
    until(shows(1, "ended"), linger=2)

    def caption(text):
        notebook.page.evaluate(CAPTION, text)

    def later_epoch():
        epoch = max(map(int, re.findall(r"epoch +(\d+)/", notebook.output(0).inner_text())))
        return shows(0, f"epoch {epoch + 3:2}/")

    source = json.dumps("%%shell --keep train --bg\npython train.py")
    notebook.evaluate(f"void panel.model.sharedModel.addCell({{cell_type:'code',source:{source}}})")
    notebook.evaluate("panel.model.sharedModel.deleteCellRange(0, 2)")
    notebook.save()
    caption("A kept job")
    notebook.run(0)
    until(shows(0, "epoch  4"))
    caption("Reloading the page")
    until(lambda: True, linger=1)
    notebook.reload()
    caption("After the reload")
    until(shows(0, "epoch"))
    until(later_epoch(), linger=1)
    caption("Restarting the kernel")
    notebook.restart()
    until(lambda: True, linger=1.5)
    caption("Running the cell again attaches to the same job")
    notebook.run(0)
    until(shows(0, "epoch"), linger=3)
    stop.click()
    until(shows(0, "has ended"), linger=2)
    return frames


with contextlib.ExitStack() as stack:
    folder, home = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
    (folder / "train.py").write_text(TRAIN)
    model = stack.enter_context(ModelServer())
    env = model.env | {"JUPYTER_DATA_DIR": home}
    server = stack.enter_context(contextlib.closing(LabServer(folder, home, env)))
    context = stack.enter_context(stack.enter_context(contextlib.closing(Browser())).new_context())
    cells = [f"%%agent\n{prompt}" for prompt in ["Warm up.", *PROMPTS]]
    notebook = Lab(server, context, folder).open(cells, kernel="truffle", width=900, height=700)
    model.reply("Warm.")
    notebook.run(0)
    notebook.wait_idle()
    notebook.command("notebook:delete-cell")
    times, images = zip(*film(notebook, model), strict=True)

lengths = [
    round((end - start) * 1000) for start, end in zip(times, [*times[1:], times[-1]], strict=True)
]
TARGET.parent.mkdir(exist_ok=True)
images[0].save(TARGET, save_all=True, append_images=images[1:], duration=lengths, loop=0)
