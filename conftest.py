"""At the root, so that it also covers the kernels that nbval starts for notebooks/."""

import signal
import tempfile
from pathlib import Path

import pytest

from tests.support.isolation import isolate

pytest_plugins = ["tests.support.turns"]


def pytest_configure(config):
    # Started with &, we would inherit an ignored SIGINT and pass it on to what the tests stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder = tempfile.TemporaryDirectory(prefix="truffle-", ignore_cleanup_errors=True)
    monkeypatch = pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(monkeypatch.undo)
    isolate(monkeypatch, Path(folder.name))
