"""Opt-in: a real model under llama-server. With -rP, pytest shows the model's words."""

import json
import os
import shutil
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest

from tests.support.waiting import wait_until

GGUF = os.environ.get("TRUFFLE_TEST_GGUF")
SLOW = 240  # On a busy CPU, reading the first prompt takes minutes.
REPEATABLE = {"temperature": 0}
ENDLESS = REPEATABLE | {"extra_body": {"ignore_eos": True}}

pytestmark = [
    pytest.mark.skipif(
        not (GGUF and shutil.which("llama-server")),
        reason="Needs llama-server, and TRUFFLE_TEST_GGUF from scripts/make-test-model.",
    ),
    pytest.mark.timeout(3 * SLOW),
]


@pytest.fixture
def kernel(start_kernel):
    kernel = start_kernel()
    configure(kernel, model_settings=REPEATABLE, local_threads=1)  # Two crawl on a busy CPU.
    return kernel


def configure(kernel, **settings):
    kernel.run_silently("\n".join(f"%config Truffle.{k} = {v!r}" for k, v in settings.items()))


def start(kernel, prompt, flags=""):
    return kernel.start(f"%%agent -m 'local:{os.path.abspath(GGUF)}' {flags}\n{prompt}")


def ask(kernel, prompt, flags=""):
    cell = start(kernel, prompt, flags).wait(SLOW)
    print(f"> {prompt}\n{cell.text}\n({cell.idle_at - cell.started_at:.1f} s)")
    assert cell.status == "ok", cell
    return cell


def greet(kernel):
    ask(kernel, "Say hello.", "--tools '' --out greeting")
    assert kernel.value("greeting").strip()


def server_of(kernel):
    [server] = [child for child in kernel.children() if child.name() == "llama-server"]
    return server


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_makes_a_tool_call_that_runs(kernel, tmp_path):
    ask(kernel, "Use bash to run: echo hello > greeting.txt")
    assert (tmp_path / "greeting.txt").read_text() == "hello\n"


def test_a_stop_in_mid_stream_spares_the_server_and_the_conversation(kernel, press):
    configure(kernel, model_settings=ENDLESS)
    prompt = "Count from one to five hundred in words, separated by commas. Leave none out."
    cell = start(kernel, prompt, "--tools ''").wait_for("three", SLOW)
    server = server_of(kernel)
    pressed_at = press(cell)

    assert cell.wait().error == "Aborted: Operation aborted"
    print(f"> {prompt}\n{cell.text}\n(idle {cell.idle_at - pressed_at:.3f} s after the press)")
    assert "three" in cell.text
    assert "[interrupted]" in cell.text
    configure(kernel, model_settings=REPEATABLE)
    greet(kernel)
    assert server_of(kernel) == server


def test_the_server_listens_on_loopback_only_and_wants_its_key(kernel):
    greet(kernel)
    sockets = server_of(kernel).net_connections("inet")
    [address] = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"

    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1})
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with closing(HTTPConnection(*address)) as connection:
            connection.request("POST", "/v1/chat/completions", body, headers)
            assert connection.getresponse().status == 401


def test_the_server_unloads_when_idle_and_comes_back(kernel):
    configure(kernel, local_idle_seconds=0.1)
    for _ in range(2):
        greet(kernel)
        wait_until(lambda: not kernel.children(), "the idle server to end")


@pytest.mark.parametrize("killed", [False, True], ids=["shut down", "killed"])
def test_the_server_ends_with_the_kernel(kernel, killed):
    greet(kernel)
    server = server_of(kernel)
    kernel.kill() if killed else kernel.shutdown(now=False)
    wait_until(lambda: is_gone(server), "the server to end")
