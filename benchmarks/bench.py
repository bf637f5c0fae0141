"""What the groups share: kernels, the scripted model, and ways to time and weigh a cell."""

import re
import statistics
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import pytest

from benchmarks.installs import python_with
from benchmarks.rows import Capped
from tests.support.isolation import isolate
from tests.support.kernel import Kernel
from tests.support.model import ModelServer

ABORTED = "Aborted: Operation aborted"
LOAD_AI = "%load_ext jupyter_ai_magic_commands"
_LITELLM_DOWNLOADS = [
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
]
_OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_DOWNLOADS} | {"HF_HUB_OFFLINE": 1}


class Bench(ExitStack):
    """A fresh folder and model, away from the user's keys and settings. It ends its kernels."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
        isolate(self.enter_context(pytest.MonkeyPatch.context()), self.folder)
        self.model = self.enter_context(ModelServer())
        # %%ai takes only names that it knows. The address is the scripted model's.
        self.ai_cell = f"%%ai openai/gpt-4o --api-base {self.model.url}/v1\nGo"

    def kernel(self, install=None, load=True, cwd=None, env=None):
        """A kernel in this environment, or in the clean install of that name."""
        with ExitStack() as patches:
            if install:
                patches.enter_context(mock.patch("sys.executable", str(python_with(install))))
            env = self.model.env | _OFFLINE | (env or {})
            kernel = Kernel(7, env, load, cwd=cwd or self.folder)
        return self.enter_context(kernel)

    def script(self, kernel, *replies):
        """Begin a new conversation, in which the model gives these replies."""
        if kernel.loads_extension:
            kernel.run_silently("%truffle reset")
        kernel.forget()
        self.model.reset()
        for reply in replies:
            self.model.reply(*reply)

    def agent_kernel(self):
        """A kernel that has taken a turn, and so has imported the model's library."""
        kernel = self.kernel()
        self.script(kernel, ["Ready."])
        run(kernel, "%%agent\nGo")
        return kernel


def medians(rounds, *trials):
    """The median of each trial. They take turns, so that a busy spell falls on all alike."""
    results = [[trial() for trial in trials] for _ in range(rounds)]
    return [statistics.median_low(column) for column in zip(*results, strict=True)]


def run(kernel, code):
    cell = kernel.run(code, timeout=300)
    assert cell.status == "ok", cell
    return cell


def duration(cell):
    return cell.idle_at - cell.started_at


def seconds(kernel, code):
    """From the request to an idle kernel."""
    kernel.forget()
    return duration(run(kernel, code))


def ends_within(cell, cap):
    with suppress(AssertionError):
        cell.wait(cap)
    assert cell.kernel.alive, cell.kernel.log
    return cell.done


def stop_seconds(cell, press=None, cap=30):
    """From the press, which is an interrupt unless another is given, to an idle kernel."""
    assert not cell.done, cell
    pressed_at = (press or cell.kernel.interrupt)()
    return cell.idle_at - pressed_at if ends_within(cell, cap) else Capped(cap)


def stop_sleep(kernel):
    """The yardstick for a stop."""
    cell = kernel.start("!sleep 60")
    time.sleep(0.15)
    return stop_seconds(cell)


def memory(kernel, field="VmRSS"):
    status = Path(f"/proc/{kernel.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024


def peak_added(kernel, code):
    """How far the kernel's resident memory rises, at its highest, while `code` runs."""
    Path(f"/proc/{kernel.pid}/clear_refs").write_text("5")  # Resets the peak.
    before = memory(kernel)
    run(kernel, code)
    return max(0, memory(kernel, "VmHWM") - before)
