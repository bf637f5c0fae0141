import asyncio
import errno
import fcntl
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.tool import Call
from truffle_magic.files import lock
from truffle_magic.tools.edit import edit
from truffle_magic.tools.write import write

EDITOR = """
import asyncio, sys
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.tools.edit import edit

async def main():
    for number in range(40):
        line = f"{sys.argv[1]}{number}"
        edits = [{"old_text": f"{line} old", "new_text": f"{line} new"}]
        await edit("a.txt", edits, signal=AbortSignal(), call=Call())

print(flush=True)
sys.stdin.read()
asyncio.run(main())
"""


def is_locked():
    descriptor = os.open(".", os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@pytest.fixture(autouse=True)
def no_lock_stays(folder):
    yield
    assert not is_locked()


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


def test_edits_from_two_processes_all_land_and_leave_no_file(make):
    text = "".join(f"{side}{number} old\n" for number in range(40) for side in "ab")
    make({"a.txt": text})
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with (
        start([sys.executable, "-c", EDITOR, "a"]) as a,
        start([sys.executable, "-c", EDITOR, "b"]) as b,
    ):
        for editor in (a, b):
            editor.stdout.readline()
        for editor in (a, b):
            editor.stdin.close()
    assert (a.returncode, b.returncode) == (0, 0)
    assert Path("a.txt").read_text() == text.replace("old", "new")
    assert os.listdir() == ["a.txt"]


def test_a_lock_that_is_never_released_is_named(make, locked_folder, monkeypatch):
    make({"a.txt": "old"})
    monkeypatch.setattr(lock, "_PATIENCE_SECONDS", 0.05)
    with locked_folder(), pytest.raises(TruffleError, match=r"locked for .* nothing was written"):
        asyncio.run(replace("a.txt", "old", "lost"))
    assert Path("a.txt").read_text() == "old"


def test_the_lock_is_free_during_a_question_and_held_for_the_write(use, after):
    seen = []

    async def approve(result):
        seen.append(is_locked())

    after(os, "fsync", lambda: seen.append(is_locked()))
    use(write, "a.txt", "new", call=Call(approve=approve))
    assert seen == [False, True]


@pytest.mark.parametrize("mount_has_locks", [True, False])
def test_edits_from_several_event_loops_all_land(mount_has_locks, make, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if not mount_has_locks:
        monkeypatch.setattr(lock, "_lock_out_other_processes", refuse)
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
    assert is_locked()
    slow_disk.release.set()
    await replace("a.txt", "one", "two")
    await asyncio.wait([task])
    assert task.cancelled() == (how == "asyncio")
    assert call.progress().text == "Wrote 3 bytes to a.txt."
    assert Path("a.txt").read_text() == "two"
