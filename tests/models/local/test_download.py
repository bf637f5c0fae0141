import sys
import threading
from functools import partial

import pytest

from tests.support.waiting import wait_until
from truffle_magic import Aborted, AbortSignal, Agent
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice, Status
from truffle_magic.models.local.weights import DEFAULT

pytestmark = pytest.mark.anyio

full = partial(pytest.param, marks=pytest.mark.full)
LARGE = b"GGUF".ljust(25_000_000, b"\0")


async def test_the_default_is_announced_and_fetched_once_then_needs_no_hub_or_extra(
    hub, llama, opened, events, monkeypatch
):
    repository = DEFAULT.partition(":")[0]
    hub.repositories[repository] = {"m-Q8_0.gguf": b"GGUF", "m-Q4_K_M.gguf": LARGE}
    async with opened("local:default"):
        assert hub.downloads == ["m-Q4_K_M.gguf"]
    assert events[1:3] == [
        Notice(f"Downloading m-Q4_K_M.gguf (25 MB) from {repository} to {hub.cache}."),
        Status("Downloading: 0 MB of 25 MB"),
    ]

    hub.requests.clear()
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for name in ("default", repository, f"{repository}:m-Q4_K_M.gguf"):
        async with opened(f"local:{name}"):
            assert hub.requests == []
    assert len(llama.starts) == 1


def test_a_stopped_download_leaves_nothing_and_the_next_one_is_whole(hub, llama, model):
    first, second = "Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"
    hub.repositories["acme/m"] = {first: b"GGUF", second: LARGE}
    hub.stall_at = 12_000_000
    agent, stop = Agent("local:acme/m:q8_0"), AbortSignal()

    def stop_in_the_second_part(event):
        if event == Status("Downloading: 10 MB of 25 MB"):
            stop.abort()

    with pytest.raises(Aborted):
        agent.run_sync("Go", signal=stop, on_event=stop_in_the_second_part)

    assert llama.marker.survivors() == llama.starts == []
    wait_until(lambda: "truffle-command" not in [t.name for t in threading.enumerate()])
    assert [blob.stat().st_size for blob in hub.cache.glob("*/blobs/*")] == [4]

    hub.stall_at = None
    model.reply("Hello")
    assert agent.run_sync("Again") == "Hello"
    assert hub.downloads == [first, second, second]
    assert llama.starts[0]["options"]["--model"].endswith(first)


@pytest.mark.parametrize(
    ("files", "selector", "message"),
    [
        ((404, "RepoNotFound"), "", "does not exist, or is private"),
        full((403, "GatedRepo"), "", "gated. Accept its terms"),
        full((403, ""), "", "HTTP 403"),
        full({"model.safetensors": b""}, "", "holds no GGUF model"),
        full({"a.gguf": b"", "b.gguf": b""}, "", "several models.* a.gguf, b.gguf"),
        ({"m-Q8_0.gguf": b""}, ":Q2_K", "no model matching Q2_K.* m-Q8_0.gguf"),
    ],
)
def test_a_repository_that_will_not_do_is_explained(hub, files, selector, message):
    hub.repositories["acme/m"] = files
    with pytest.raises(TruffleError, match=message):
        Agent(f"local:acme/m{selector}").run_sync("Go")
    assert hub.downloads == []


@pytest.mark.full
def test_a_model_that_would_fill_the_disk_is_not_begun(hub):
    hub.repositories["acme/m"], hub.listed_size = {"m.gguf": b"GGUF"}, 10**18
    with pytest.raises(TruffleError, match="Make room, or set HF_HOME"):
        Agent("local:acme/m").run_sync("Go")
    assert hub.downloads == []


@pytest.mark.full
def test_a_cache_that_cannot_be_written_is_named(hub):
    hub.repositories["acme/m"] = {"m.gguf": b"GGUF"}
    hub.cache.parent.write_text("A file, where a folder should be.")
    with pytest.raises(TruffleError, match=r"Not a directory.*set HF_HOME"):
        Agent("local:acme/m").run_sync("Go")


@pytest.mark.full
def test_offline_mode_is_honoured(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(TruffleError, match="HF_HUB_OFFLINE is set"):
        Agent("local:acme/m").run_sync("Go")
    assert hub.requests == []


def test_a_download_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(TruffleError, match=r"extra \[local\]"):
        Agent("local:default").run_sync("Go")
