import asyncio
import inspect
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import Limits
from truffle_magic.core.tool import Call


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def make(folder):
    """Creates files in the current folder from a mapping of paths to text or bytes."""

    def make(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    return make


@pytest.fixture
def use(folder):
    """Runs a tool to its result. Keywords that start with max_ are limits."""

    def use(tool, *args, signal=None, call=None, **keywords):
        limits = {name: keywords.pop(name) for name in list(keywords) if name.startswith("max_")}
        call = call or Call(limits=Limits(**limits))
        result = tool(*args, **keywords, signal=signal or AbortSignal(), call=call)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    return use


@pytest.fixture
def after(monkeypatch):
    """Runs `action` each time that a real function returns."""

    def after(owner, name, action):
        real = getattr(owner, name)

        def wrapper(*args, **kwargs):
            result = real(*args, **kwargs)
            action()
            return result

        monkeypatch.setattr(owner, name, wrapper)

    return after


@pytest.fixture
def full_disk():
    """Within the block, the system refuses to let any file grow past `size` bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def full_disk(size):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return full_disk


@pytest.fixture
def locked_folder(folder):
    """Within the block, the current folder is locked as by another process."""
    fcntl = pytest.importorskip("fcntl")

    @contextmanager
    def locked_folder():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)

    return locked_folder


@pytest.fixture
def ordinary_user(folder):
    """Within the block, permissions bind even if the tests run as root."""

    @contextmanager
    def ordinary_user():
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            yield
        finally:
            os.seteuid(user)

    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o777)
        os.chdir(shared)
        yield ordinary_user
        os.chdir(folder)
