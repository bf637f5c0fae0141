import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.model import call

DEMO = str(Path(__file__).with_name("demo_server.py"))


class HttpServer:
    """Holds its port from start to end. Connections are refused while no server runs."""

    def __init__(self):
        self._socket = self._bound(0)
        self._port = self._socket.getsockname()[1]
        self._process = None
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        self._socket.listen()
        descriptor = self._socket.fileno()
        self._process = subprocess.Popen(
            [sys.executable, DEMO, str(descriptor)],
            pass_fds=[descriptor],
            stderr=subprocess.DEVNULL,
        )
        self._socket.close()

    def stop(self):
        self.close()
        self._socket = self._bound(self._port)

    def close(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self._socket.close()

    @staticmethod
    def _bound(port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", port))
        return bound


@pytest.fixture(scope="session")
def http_url():
    with closing(HttpServer()) as server:
        server.start()
        yield server.url


@pytest.fixture
def own_http_server():
    with closing(HttpServer()) as server:
        yield server


@pytest.fixture
def stdio():
    return {"command": "python", "args": [DEMO]}


@pytest.fixture(params=["stdio", "http", pytest.param("http before 2026", marks=pytest.mark.full)])
def demo(request, stdio, http_url):
    """The demo server's entry in the setting, for each transport."""
    path = "/mcp" if request.param == "http" else "/old"
    return stdio if request.param == "stdio" else {"url": http_url + path}


@pytest.fixture
def configure(kernel):
    def configure(kernel=kernel, **servers):
        kernel.run_silently(f"%config Truffle.mcp_servers = {servers!r}")

    return configure


@pytest.fixture
def shorten(kernel):
    """Sets a constant of the MCP package in the kernel, for this test."""

    def shorten(constant, value):
        target = f"truffle_magic.tools.mcp.{constant}"
        kernel.run_silently(f"from unittest import mock; mock.patch({target!r}, {value}).start()")

    yield shorten
    kernel.run_silently("from unittest import mock; mock.patch.stopall()")


@pytest.fixture
def use(kernel, model):
    """Runs a cell that calls tools, each a name or a call. The cell gets their `results`."""

    def use(*calls, flags="", kernel=kernel):
        if calls:
            model.reply(*(call(item) if isinstance(item, str) else item for item in calls))
        model.reply("Done.")
        cell = kernel.run(f"%%agent {flags}\nGo")
        assert cell.status == "ok", cell
        results = model.requests[-1].results
        cell.results = results[len(results) - len(calls) :]
        cell.tools = [name for name in model.requests[-1].tools if "-" in name]
        return cell

    return use
