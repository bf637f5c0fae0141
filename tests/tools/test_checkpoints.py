"""One test for each abort checkpoint. scripts/remove-checkpoints shows that each is needed."""

import asyncio
import os
import threading
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import pytest

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.files import change, search, tables
from truffle_magic.tools import find as find_module
from truffle_magic.tools import ls as ls_module
from truffle_magic.tools.edit import edit
from truffle_magic.tools.find import find
from truffle_magic.tools.grep import grep
from truffle_magic.tools.ls import ls
from truffle_magic.tools.read import read
from truffle_magic.tools.write import write

EDITS = [{"old_text": "old", "new_text": "new"}]
CALLS = {
    "read": (read, "a.txt"),
    "write": (write, "a.txt", "new"),
    "edit": (edit, "a.txt", EDITS),
    "ls": (ls, "."),
    "find": (find, "*"),
    "grep": (grep, "old"),
}


@pytest.fixture
def signal():
    return AbortSignal()


@pytest.fixture
def stopped(use, signal):
    """Runs a tool that must raise `Aborted`, and returns the text that the stop keeps."""

    def stopped(*args, **keywords):
        call = Call()
        with pytest.raises(Aborted):
            use(*args, **keywords, signal=signal, call=call)
        return call.progress().text

    return stopped


@pytest.mark.parametrize("name", CALLS)
def test_an_aborted_signal_raises_before_anything_is_touched(name, make, stopped, signal, after):
    make({"a.txt": "old"})
    touched = []
    for function in ("stat", "lstat", "open", "scandir", "mkdir", "getcwd"):
        after(os, function, lambda: touched.append(1))
    signal.abort()
    stopped(*CALLS[name])
    assert touched == []


def test_edit_stops_at_entry_before_it_judges_its_arguments(stopped, signal):
    signal.abort()
    assert stopped(edit, "a.txt", []) == ""


@pytest.mark.parametrize("call", [(read, "big.txt", 2), (grep, "absent", "big.txt")], ids=repr)
def test_a_file_is_left_at_the_next_chunk(call, make, stopped, signal, after):
    make({"big.txt": "x" * 500_000})
    chunks = []
    after(os, "read", lambda: (chunks.append(1), len(chunks) == 3 and signal.abort()))
    stopped(*call)
    assert len(chunks) == 3


def test_ls_stops_at_the_next_entry_and_keeps_those_before(make, stopped, signal, after):
    make({"a": "", "b": "", "c": ""})
    after(ls_module, "quoted", signal.abort)
    assert stopped(ls) in ("a", "b", "c")


def test_find_stops_at_the_next_entry_and_keeps_those_before(make, stopped, signal, after):
    make({"a": "", "b": "", "c": ""})
    after(find_module, "quoted", signal.abort)
    assert stopped(find, "*") == "a"


def test_grep_stops_at_the_next_entry_and_keeps_its_matches(make, stopped, signal, after):
    make({"a": "hit\n", "b": "", "c": ""})
    after(search, "excerpt", signal.abort)
    assert stopped(grep, "hit") == "a:1: hit"


def test_grep_stops_between_two_searches_of_one_chunk(make, stopped, signal, after):
    make({"a": "hit\n" * 3})
    after(search, "excerpt", signal.abort)
    assert stopped(grep, "h.t") == "a:1: hit"


def test_grep_does_not_wait_for_a_search_that_backtracks(make, stopped, signal, monkeypatch):
    make({"a": "a" * 80 + "!\n"})
    may_end, ended = threading.Event(), threading.Event()

    def search_until_released(*_):
        signal.abort()
        may_end.wait(5)
        ended.set()
        return 0

    monkeypatch.setattr(search.Pattern, "_search_patiently", search_until_released)
    stopped(grep, "^(a|aa)+$")
    assert not ended.is_set()
    may_end.set()


@pytest.fixture
def abort_as_the_write_starts(monkeypatch, signal):
    real = change.settle
    monkeypatch.setattr(change, "settle", lambda work: (signal.abort(), real(work))[1])


@pytest.mark.usefixtures("abort_as_the_write_starts")
def test_write_stops_before_making_folders(stopped):
    stopped(write, "new/a.txt", "new")
    assert os.listdir() == []


@pytest.mark.usefixtures("abort_as_the_write_starts")
def test_edit_stops_before_the_write_back(make, stopped):
    make({"a.txt": "old"})
    stopped(edit, "a.txt", EDITS)
    assert Path("a.txt").read_text() == "old"


def test_write_stops_after_making_folders_and_says_so(stopped, signal, after):
    after(os, "mkdir", signal.abort)
    assert stopped(write, "new/a.txt", "new") == "Made the folder for new/a.txt, but no file."
    assert os.listdir("new") == []


@pytest.mark.parametrize(("name", "truth"), [("write", "Wrote 3 bytes"), ("edit", "+new")])
def test_a_write_that_lands_just_before_the_abort_says_so(
    name, truth, make, stopped, signal, after
):
    make({"a.txt": "old"})
    after(os, "fsync", signal.abort)
    assert truth in stopped(*CALLS[name])
    assert Path("a.txt").read_text() == "new"


@pytest.mark.anyio
@pytest.mark.parametrize("held", ["change lock", "folder", "approval"])
async def test_a_stop_ends_a_wait_at_once(held, make, locked_folder):
    make({"a.txt": "old"})
    signal, call = AbortSignal(), Call()
    async with AsyncExitStack() as stack:
        if held == "change lock":
            await stack.enter_async_context(call.change_lock)
        elif held == "folder":
            stack.enter_context(locked_folder())
        else:
            call = Call(approve=lambda result: anyio.sleep_forever())
        asyncio.get_running_loop().call_later(0.05, signal.abort)
        task = asyncio.create_task(edit("a.txt", EDITS, signal=signal, call=call))
        with anyio.fail_after(5), pytest.raises(Aborted):
            await task
    assert Path("a.txt").read_text() == "old"
    await edit("a.txt", EDITS, signal=AbortSignal(), call=Call())
    assert Path("a.txt").read_text() == "new"


def test_read_stops_while_it_counts_a_tables_rows(make, stopped, signal, after):
    make({"big.csv": "a,b\n" * 10_000})
    after(tables, "_fit", signal.abort)
    assert stopped(read, "big.csv") == ""
