"""One model's one try at one question, in a kernel of its own."""

import re
import shutil
import time
from dataclasses import dataclass

from tests.support.kernel import Kernel

AGENT, ONE_PROMPT = WAYS = "agent", "one-prompt"
_FOR_CODE = (
    "Reply with one Python code block. I will run it once, as the next cell. "
    "It must print the answer in that format."
)
_BLOCK = re.compile(r"(?ms)^ *```[^\n]*\n(.*?)(?:^ *```|\Z)")
_SECONDS_TO_STOP = 60


@dataclass
class Attempt:
    id: int
    way: str
    fault: str = ""
    """The kind of failure. Empty for a pass."""
    error: str = ""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0
    answer: str = ""
    transcript: str = ""


def attempt(question, way, settings, folder):
    """`settings` are Truffle's. `folder` is made for the question, and removed."""
    result, started = Attempt(question.id, way), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)  # A run that was killed leaves it behind.
    folder.mkdir()
    try:
        shutil.copy(question.table, folder)
        with Kernel(cwd=folder) as kernel:
            lines = (f"%config Truffle.{name} = {value!r}" for name, value in settings.items())
            kernel.run_silently("\n".join(lines))
            kernel.run(f"import pandas as pd\n\ndf = pd.read_csv({question.table.name!r})", "load")
            try:
                _answer(question, kernel, settings["max_seconds"] + _SECONDS_TO_STOP, result)
            except AssertionError as error:
                result.fault, result.error = "kernel hung or died", str(error).partition("\n")[0]
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    result.seconds = round(time.monotonic() - started, 1)
    return result


def code_in(reply):
    """The last block, since a reply often tries a piece first. Else the whole reply."""
    fenced = re.sub(r"(?m)^</?code>$", "```", reply)
    blocks = [found for found in _BLOCK.finditer(fenced) if found[1].strip()]
    python = [found for found in blocks if found[0].lstrip().lower().startswith("```py")]
    return (python or blocks)[-1][1] if blocks else reply


def _answer(question, kernel, timeout, result):
    source = f"%%agent --out reply\n{question.prompt}"
    if result.way == ONE_PROMPT:
        source = f"%%agent --out reply --tools ''\n{question.prompt}\n\n{_FOR_CODE}"
    cell = kernel.run(source, "prompt", allow_stdin=False, timeout=timeout)
    result.transcript = cell.text
    usage = cell.metadata.get("truffle", {}).get("usage", {})
    for name in ("requests", "input_tokens", "output_tokens"):
        setattr(result, name, usage.get(name, 0))
    if cell.error:
        result.fault, result.error = "turn ended early", cell.error
        return
    result.answer = kernel.value("str(reply)")
    if result.way == ONE_PROMPT:
        cell = kernel.run(code_in(result.answer), allow_stdin=False, timeout=timeout)
        result.answer, result.error = cell.text, cell.error or ""
    result.fault = question.fault_in(result.answer)
    if result.fault and result.error:
        result.fault = "code raised"
    elif result.fault and result.way == AGENT and result.requests == 1:
        result.fault = "called no tool"
