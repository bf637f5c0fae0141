"""The ways to a model, and ``%truffle models``."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.waiting import DEADLINE
from truffle_magic.models.ways_in import provider_options, signs, ways_in

KEY = "scripted-openai-key"


class Catalogue(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        self.server.reached.set()
        if self.server.body is None:
            self.rfile.read(1)  # Until the client hangs up.
            self.server.hung_up.set()
            return
        body = self.server.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def catalogue(kernel, model):
    """A server that only lists models. It is all that the kernel's environment points to."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Catalogue) as server:
        server.status, server.body, server.asked = 200, listing("b", "a"), []
        server.reached, server.hung_up = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        kernel.run(f"import os\nfor name in {list(model.env)}: del os.environ[name]")
        kernel.run(f"os.environ.update(OPENAI_BASE_URL='{server.url}/v1', OPENAI_API_KEY={KEY!r})")
        yield server
        server.shutdown()


def listing(*names):
    return {"data": [{"id": name} for name in names]}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("GEMINI_API_KEY OPENROUTER_API_KEY", "google openrouter"),
        ("AZURE_OPENAI_ENDPOINT AWS_PROFILE", "azure bedrock?"),
        ("AWS_BEARER_TOKEN_BEDROCK OLLAMA_HOST", "bedrock ollama"),
        ("OPENAI_API_KEY", "openai"),
        ("OPENAI_API_KEY OPENAI_BASE_URL", "openai-chat"),
        ("OPENAI_API_KEY OPENAI_API_BASE", "openai-chat?"),
    ],
)
def test_variables_point_to_their_providers_and_no_value_shows(monkeypatch, variables, expected):
    monkeypatch.setattr("truffle_magic.process.programs.find_program", lambda _: None)
    os.environ.update(dict.fromkeys(variables.split(), "the-value"))
    assert [sign.provider + "?" * (not sign.configured) for sign in signs()] == expected.split()
    assert "the-value" not in ways_in()
    assert all(sign.name in ways_in() for sign in signs())


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("gpu", "http://gpu:11434/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://example.com/llm/", "https://example.com/llm/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, address):
    os.environ["OLLAMA_HOST"] = host
    assert provider_options("ollama:x") == {"base_url": address}
    os.environ["OLLAMA_BASE_URL"] = "http://wins/v1"
    assert provider_options("ollama:x") == {}


def test_variables_alone_are_enough_and_the_names_then_complete(kernel, catalogue):
    assert kernel.run("%truffle models").text.splitlines() == [
        f"openai-chat has 2 models at {catalogue.url}/v1.",
        "openai-chat:a",
        "openai-chat:b",
    ]
    assert kernel.complete("%%agent -m openai-chat:") == ["openai-chat:a", "openai-chat:b"]
    ((path, headers),) = catalogue.asked
    assert (path, headers["Authorization"]) == ("/v1/models", f"Bearer {KEY}")


@pytest.mark.full
def test_each_configured_provider_is_listed(kernel, catalogue, model):
    kernel.run(f"os.environ.update(ANTHROPIC_BASE_URL='{catalogue.url}', ANTHROPIC_API_KEY='k')")
    kernel.run(f"os.environ.update(OLLAMA_HOST='{model.url.removeprefix('http://')}')")
    names = kernel.run("%truffle models").text.splitlines()
    assert {"anthropic:a", "openai-chat:a", "ollama:mock"} <= set(names)
    model.reply("Hello.")
    assert "Hello." in kernel.run("%%agent -m ollama:mock\nGo").text


def test_long_list_is_cut_and_can_be_narrowed(kernel, catalogue):
    catalogue.body = listing(*(f"m{n:03}" for n in range(150)), "\x1b[2J", 7, "x" * 999)
    lines = kernel.run("%truffle models").text.splitlines()
    assert (len(lines), lines[-1][:13]) == (102, "… and 50 more")
    narrowed = kernel.run("%truffle models openai-chat:M149").text
    assert narrowed.splitlines()[1:] == ["openai-chat:m149"]


def test_any_fault_takes_one_line(kernel, catalogue):
    faults = [
        (401, {"error": {"message": f"Bad {KEY}"}}, "%truffle login openai-chat"),
        (404, b"<title>Not here</title>", "HTTP 404: Not here. Check that a server is at"),
        (503, b"", "again later"),
        (200, b"<html>", "not JSON"),
        (200, {"data": 1}, "not a list of models"),
        (200, b" " * (16 * 2**20 + 1), "over 16 MB"),
    ]
    for catalogue.status, catalogue.body, expected in faults:
        (line,) = kernel.run("%truffle models").traceback
        assert expected in line
        assert KEY not in line
    assert "no provider named" in kernel.run("%truffle models nobody").error
    assert "sk-123" not in kernel.run("%truffle models sk-123").error
    kernel.run("%config Truffle.allowed_endpoints = ['https://llm.example.com']")
    assert "allowed_endpoints" in kernel.run("%truffle models").error
    kernel.run("del os.environ['OPENAI_BASE_URL'], os.environ['OPENAI_API_KEY']")
    assert "No provider has a key or an address" in kernel.run("%truffle models").error
    assert len(catalogue.asked) == len(faults)


def test_silent_server_can_be_stopped_and_is_given_up_on(kernel, catalogue):
    catalogue.body = None
    cell = kernel.start("%truffle models")
    assert catalogue.reached.wait(DEADLINE)
    kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert catalogue.hung_up.wait(DEADLINE)
    cell = kernel.run("%config Truffle.stall_timeout = 0.05\n%truffle models")
    assert "did not list its models in 0.05 s" in cell.error
