import os
import sys

import pytest

from tests.support.slurm import cluster, slurm  # noqa: F401
from tests.support.sshd import Sshd


@pytest.fixture(scope="module")
def sshd():
    with Sshd() as server:
        yield server


@pytest.fixture(
    params=[None, *(pytest.param(on, marks=pytest.mark.full) for on in ("ssh:box", "slurm"))],
    ids=["local", "ssh", "slurm"],
)
def on(request, monkeypatch):
    """Each backend in turn, ready for use by this process and its children."""
    if request.param == "slurm":
        request.getfixturevalue("slurm")
    elif request.param:
        monkeypatch.setenv("PATH", request.getfixturevalue("sshd").env["PATH"])
    return request.param


@pytest.fixture
def there(on, tmp_path):
    """The options that run a script on that backend, in the test's folder, with this Python."""
    path = f"{os.path.dirname(sys.executable)}:{os.defpath}"
    return {"on": on, "cwd": str(tmp_path), "env": {"PATH": path} if on == "ssh:box" else {}}
