import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.models.local.hub import Hub
from tests.support.trees import Marker
from tests.support.waiting import wait_until
from truffle_magic.core.limits import Limits
from truffle_magic.models.choice import open_model
from truffle_magic.models.local.slot import SLOT


class StandIn:
    """The scripted llama-server on PATH, and what it knows of each time that it was started."""

    def __init__(self, folder):
        self.folder = folder
        self.marker = Marker()
        self.log = folder / "starts"
        self.log.touch()
        self.program = folder / "bin" / "llama-server"
        self.program.parent.mkdir()
        argv = [sys.executable, "-IS", str(Path(__file__).with_name("stand_in.py"))]
        if sys.platform == "win32":
            self.program = self.program.with_suffix(".bat")
            self.program.write_text(f"@{subprocess.list2cmdline(argv)} %*\n")
        else:
            self.program.write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
        self.program.chmod(0o755)

    @property
    def starts(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    @property
    def running(self):
        alive = {process.pid for process in self.marker.survivors()}
        return [start["pid"] for start in self.starts if start["pid"] in alive]

    def gguf(self, name="tiny.gguf", **script):
        """The model's name, for a file that scripts the stand-in."""
        (self.folder / name).write_bytes(b"GGUF" + json.dumps(script).encode())
        return f"local:{self.folder / name}"


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGINGFACE_"))]:
        monkeypatch.delenv(name)
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        hub.cache = tmp_path / "hf" / "hub"
        yield hub
        hub.shutdown()


@pytest.fixture(autouse=True)
def llama(model, tmp_path, monkeypatch):
    llama = StandIn(tmp_path)
    monkeypatch.setenv("PATH", str(llama.program.parent), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_STARTS", str(llama.log))
    monkeypatch.setenv("STAND_IN_MODEL_PORT", str(urlsplit(model.url).port))
    monkeypatch.setenv(llama.marker.name, llama.marker.value)
    yield llama
    SLOT.unload()
    wait_until(lambda: not llama.marker.survivors(), "the test's processes to end")


@pytest.fixture
def events():
    return []


@pytest.fixture
def opened(events):
    """Opens a model as a turn does."""
    return lambda name, **options: open_model(name, Limits(), events.append, **options)
