"""Run by scripts/check-install, in an environment that has only the package."""

import importlib.resources
import json
import sys
from pathlib import Path

from jupyter_client.manager import start_new_kernel

package = importlib.resources.files("truffle_magic")
assert Path(package).is_relative_to(sys.prefix)
assert (package / "py.typed").is_file()
companion = Path(sys.prefix, "share/jupyter/labextensions/truffle_magic")
manifest = json.loads((companion / "package.json").read_text())
assert (companion / manifest["jupyterlab"]["_build"]["load"]).is_file()

SCRIPTED_MODEL = """
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

async def stream(messages, info):
    if len(messages) == 1:
        yield {0: DeltaToolCall("bash", '{"command": "echo $((6 * 7))"}')}
    else:
        yield f"It is {messages[-1].parts[0].content.strip()}."

%config Truffle.model = FunctionModel(stream_function=stream)
"""


def run(code, stop_at=None):
    shown = []

    def follow(message):
        shown.append(json.dumps(message["content"].get("data")))
        if stop_at and stop_at in shown[-1]:
            manager.interrupt_kernel()

    reply = client.execute_interactive(code, output_hook=follow, timeout=120)["content"]
    assert reply.get("ename") == ("Aborted" if stop_at else None), reply
    return "".join(shown)


manager, client = start_new_kernel(kernel_name="truffle")
try:
    assert "part2" in run("%%shell\necho part$((1 + 1))")
    run(SCRIPTED_MODEL)
    assert "It is 42." in run("%%agent\nWhat is it?")
    assert "[interrupted]" in run("%%shell\necho part$((1 + 1)); sleep 300", stop_at="part2")
finally:
    client.stop_channels()
    manager.shutdown_kernel(now=True)
