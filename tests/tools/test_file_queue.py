import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.files import file_queue
from truffle_magic.tools.edit import edit
from truffle_magic.tools.write import write


@pytest.fixture(autouse=True)
def no_entry_leaks(folder):
    yield
    assert file_queue._queues == {}


@pytest.fixture
def slow_disk(after):
    """Holds each write in flight until it is released."""
    disk = SimpleNamespace(busy=threading.Event(), release=threading.Event())
    after(os, "fsync", lambda: (disk.busy.set(), disk.release.wait(30)))
    yield disk
    disk.release.set()


def replace(path, old, new):
    edits = [{"old_text": old, "new_text": new}]
    return edit(path, edits, signal=AbortSignal(), call=Call())


@pytest.mark.anyio
async def test_edits_by_path_and_through_a_link_both_land(make):
    make({"a.txt": "one\ntwo\n"})
    os.symlink("a.txt", "link")
    await asyncio.gather(replace("a.txt", "one", "1"), replace("link", "two", "2"))
    assert Path("a.txt").read_text() == "1\n2\n"


def test_edits_from_several_event_loops_all_land(make):
    make({"a.txt": "abcdefgh"})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda old: asyncio.run(replace("a.txt", old, old.upper())), "abcdefgh"))
    assert Path("a.txt").read_text() == "ABCDEFGH"


@pytest.mark.anyio
@pytest.mark.parametrize("how", ["signal", "anyio", "asyncio"])
async def test_a_write_in_flight_settles_before_anything_is_released(how, slow_disk):
    signal, call, scope = AbortSignal(), Call(), anyio.CancelScope()

    async def first():
        with scope, suppress(Aborted):
            await write("a.txt", "one", signal=signal, call=call)

    task = asyncio.create_task(first())
    await asyncio.to_thread(slow_disk.busy.wait)
    for _ in range(20):
        {"signal": signal.abort, "anyio": scope.cancel, "asyncio": task.cancel}[how]()
        await asyncio.sleep(0)
    assert not task.done()
    assert call.change_lock.locked()
    assert list(file_queue._queues) == [os.path.realpath("a.txt")]
    slow_disk.release.set()
    await replace("a.txt", "one", "two")
    await asyncio.wait([task])
    assert task.cancelled() == (how == "asyncio")
    assert call.progress().text == "Wrote 3 bytes to a.txt."
    assert Path("a.txt").read_text() == "two"
