"""Makes a recording and a saved conversation with every kind of line, from a scripted model.

Run it once for each new version of a format: ``python -m tests.store.make_fixtures``.
The files of earlier versions stay as they are, since they prove that those still open.
"""

import shutil
import tempfile
from pathlib import Path

from tests.store.support import FILE, FIXTURES, RECORD, ask, lines_of, say
from tests.support.kernel import Kernel
from tests.support.model import ModelServer, call, error, finish, hold, think

PICTURE = "from PIL import Image\ntotal = 42\nImage.new('RGB', (8, 8))"


def converse(kernel, model):
    kernel.run_silently(f"%config Truffle.context = 'none'\n{RECORD}")
    model.reply(error(401))
    ask(kernel, "Work it out")
    model.reply(think("A sum."), "Adding.", call("bash", command="echo $((6 * 7))"))
    model.reply(call("agent", task="Write it down"), call("bash", "{not json"))
    model.reply(call("write", path="answer.txt", content="42"))
    model.reply("Written.")
    say(kernel, model, "Work it out", "It is 42.")

    kernel.run_silently(f"{RECORD} --results")
    say(kernel, model, "Go on", "A first try.", cell_id="again")
    model.reply(call("python", code=PICTURE), call("bash", command="exit 3"))
    say(kernel, model, "Go on", "A second try.", cell_id="again")
    model.reply("Once more, at len", finish("length"))
    ask(kernel, "Go on")
    model.reply("The answer is 42.")
    kernel.run_silently("%truffle compact")

    model.reply(call("read", path="answer.txt"))
    model.reply(error(400))
    ask(kernel, "Fail")
    model.reply(call("bash", command="touch late"), usage=(100, 1))
    ask(kernel, "Overspend", "--max-tokens 10")
    model.reply("Half a", hold())
    cell = kernel.start("%%agent\nStop").wait_for("Half a")
    kernel.interrupt()
    cell.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        env = {"JUPYTER_DATA_DIR": folder, "JPY_SESSION_NAME": "/notes/example.ipynb"}
        env |= {"TRUFFLE_MODEL": "openai-chat:scripted"}
        with Kernel(env=model.env | env, cwd=folder) as kernel:
            converse(kernel, model)
        (saved,) = Path(folder).glob("truffle/conversations/*")
        for made, kind in [(Path(folder, FILE), "recording"), (saved, "conversation")]:
            fixture = FIXTURES / f"{kind}-v{lines_of(made)[0]['version']}.jsonl"
            if not fixture.exists():
                shutil.copyfile(made, fixture)
