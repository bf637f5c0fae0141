"""One model's one try at one task, in a kernel of its own."""

import re
import shutil
from dataclasses import dataclass

from tests.support.kernel import Kernel

AGENT, NO_TOOLS = WAYS = "agent", "no-tools"
_FOR_A_CELL = "Reply with one Python code block. I will run it as the next cell."
_FOR_A_SCRIPT = "Reply with one Python code block that holds the whole of the corrected {}."
_BLOCK = re.compile(r"(?ms)^ *```[^\n]*\n(.*?)(?:^ *```|\Z)")
_SECONDS_TO_STOP = 60


@dataclass
class Attempt:
    task: str
    split: str
    way: str
    fault: str = ""
    """Why the check failed. Empty for a pass."""
    error: str = ""
    """What ended the turn early, such as a limit."""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    transcript: str = ""


def attempt(task, way, settings, folder):
    """`settings` are Truffle's. `folder` is made for the task, and removed."""
    result = Attempt(task.name, task.split, way)
    folder.mkdir()
    try:
        with Kernel(cwd=folder) as kernel:
            lines = (f"%config Truffle.{name} = {value!r}" for name, value in settings.items())
            kernel.run_silently("\n".join(lines))
            task.prepare(kernel, folder)
            try:
                _ask(task, kernel, settings["max_seconds"], folder, result)
                result.fault = task.fault(kernel)
            except AssertionError as error:  # The model's code hung the kernel, or ended it.
                result.fault = str(error).partition("\n")[0][:200]
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return result


def code_in(reply):
    """The last block, since a reply often quotes the broken code first. Else the whole reply."""
    fenced = re.sub(r"(?m)^</?code>$", "```", reply)
    blocks = [found for found in _BLOCK.finditer(fenced) if found[1].strip()]
    python = [found for found in blocks if found[0].lstrip().lower().startswith("```py")]
    return (python or blocks)[-1][1] if blocks else reply


def _ask(task, kernel, seconds, folder, result):
    source = f"%%agent\n{task.prompt}"
    if result.way == NO_TOOLS:
        request = _FOR_A_SCRIPT.format(task.script) if task.script else _FOR_A_CELL
        source = f"%%agent --tools '' --out reply\n{task.prompt}\n\n{request}"
    cell = kernel.run(source, "prompt", allow_stdin=False, timeout=seconds + _SECONDS_TO_STOP)
    result.transcript, result.error = cell.text, cell.error or ""
    usage = cell.metadata.get("truffle", {}).get("usage", {})
    for name in ("requests", "input_tokens", "output_tokens"):
        setattr(result, name, usage.get(name, 0))
    if result.way == NO_TOOLS and not result.error:
        task.apply(code_in(kernel.value("reply")), kernel, folder)
