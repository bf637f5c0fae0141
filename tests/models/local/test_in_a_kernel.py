import json

import pytest

from tests.support.model import call, hold
from tests.support.waiting import wait_until

pytestmark = pytest.mark.full

BLOCK = "open({!r}, 'w').close(); import time; time.sleep(60)"
WAYS = ("interrupt", "widget")  # Both in one kernel, since a new one takes seconds.


def stop(cell, way):
    cell.press_stop() if way == "widget" else cell.kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"


def test_the_server_outlives_a_stop_and_ends_with_a_killed_kernel(
    start_kernel, llama, model, tmp_path
):
    kernel, cell_text = start_kernel(), f"%%agent -m {llama.gguf()}\nGo"
    for way in WAYS:
        model.reply("part", hold())
        stop(kernel.start(cell_text).wait_for("part"), way)
        model.wait_until_disconnected()

        model.reply(call("python", code=BLOCK.format(way)))
        blocked = kernel.start(cell_text)
        wait_until((tmp_path / way).exists)
        stop(blocked, way)

    model.reply("Hello")
    last = kernel.run(cell_text)
    assert (last.status, last.metadata["truffle"]["usage"]["cost"]) == ("ok", 0)
    [start] = llama.starts
    assert start["env"]["LLAMA_API_KEY"] not in json.dumps(kernel.messages, default=str)

    kernel.kill()
    wait_until(lambda: not llama.marker.survivors(), "the server to end")


def test_a_stop_ends_a_download_and_a_start(start_kernel, llama, hub):
    hub.repositories["acme/m"], hub.stall_at = {"m.gguf": b"GGUF\0\0"}, 4
    kernel = start_kernel()
    for way in WAYS:
        hub.downloads.clear()
        downloading = kernel.start("%%agent -m local:acme/m\nGo")
        wait_until(lambda: hub.downloads)
        stop(downloading, way)
        assert kernel.children() == list(hub.cache.glob("*/blobs/*")) == []

        loading = kernel.start(f"%%agent -m {llama.gguf(loads_after='')}\nGo")
        wait_until(lambda: llama.running)
        stop(loading, way)
        assert kernel.children() == []
