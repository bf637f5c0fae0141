"""The file tools on any system. Some tests need Windows."""

import os
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.windows_files import held, only_on_windows
from truffle_magic.core.errors import TruffleError
from truffle_magic.tools.edit import edit
from truffle_magic.tools.find import find
from truffle_magic.tools.grep import grep
from truffle_magic.tools.ls import ls
from truffle_magic.tools.read import read
from truffle_magic.tools.write import write

WRITER = """
import asyncio, sys
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.secrets.masking import Secrets
from truffle_magic.store.lines import LinesFile
from truffle_magic.tools.edit import edit

print(flush=True)
sys.stdin.read()
for number in range(20):
    edits = [{"old_text": f"{sys.argv[1]}{number} old", "new_text": "new"}]
    asyncio.run(edit("a.txt", edits, signal=AbortSignal(), call=Call()))
    LinesFile("a.jsonl", "a", "recording", 1 << 20).append([{"n": number}], Secrets())
"""


def test_paths_and_bytes_are_the_same_everywhere(make, use, folder):
    make({"src/é.py": "one\r\n\x1atwo é\r\n", "src/out/b.py": "two", ".gitignore": "out/\r\n"})
    assert use(ls, os.path.join("src", "")).text == "out/\né.py"
    assert use(find, os.path.join("src", "**", "*.py")).text == "src/é.py"
    assert use(find, str(folder / "src" / "*.py")).text == "src/é.py"
    assert use(grep, "é$", str(folder)).text.startswith("src/é.py:2: ")
    assert use(read, str(folder / "src/é.py"), limit=1).text.startswith("one\n")
    use(edit, "src/é.py", [{"old_text": "one\n", "new_text": "1\n2\n"}])
    use(write, os.path.join("new", "a"), "é\n")
    assert Path("src/é.py").read_bytes() == "1\r\n2\r\n\x1atwo é\r\n".encode()
    assert Path("new/a").read_bytes() == "é\n".encode()


@pytest.mark.full
def test_processes_lose_none_of_each_others_edits_and_lines(make):
    make({"a.txt": "".join(f"{name}{number} old\n" for name in "ab" for number in range(20))})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert Path("a.txt").read_text() == "new\n" * 40
    assert len(Path("a.jsonl").read_text().splitlines()) == 41


@only_on_windows
@pytest.mark.parametrize("path", ["nul", "aux.txt", "con/a", "a.txt:b", "a.", "a /b", "a?"])
def test_name_that_windows_reserves_makes_nothing(path, use):
    with pytest.raises(TruffleError, match="Windows allows no file named"):
        use(write, path, "x")
    assert os.listdir() == []


@only_on_windows
def test_open_file_gets_one_line_and_stays(make, use):
    make({"a.csv": "old"})
    with held("a.csv"), pytest.raises(TruffleError, match="a program has it open"):
        use(write, "a.csv", "new")
    with held("a.csv", others_may_read=False), pytest.raises(TruffleError, match="has it open"):
        use(read, "a.csv")
    assert (os.listdir(), Path("a.csv").read_text()) == (["a.csv"], "old")


@only_on_windows
def test_read_only_file_stays(make, use):
    make({"a.csv": "old"})
    os.chmod("a.csv", stat.S_IREAD)
    with suppress(PermissionError), open("a.csv", "ab"):
        pytest.skip("Under Wine, root may write any file.")
    with pytest.raises(TruffleError, match="change the permissions"):
        use(write, "a.csv", "new")


@only_on_windows
def test_path_as_gits_bash_prints_it(make, use, folder):
    make({"a.txt": "text"})
    drive, rest = folder.as_posix().split(":")
    assert use(read, f"/{drive.lower()}{rest}/../{folder.name}/a.txt").text == "text"
    assert use(find, f"/{drive.lower()}{rest}/*.txt").text == "a.txt"
    use(write, f"../{folder.name}/./b.txt", "text")
    assert Path("b.txt").read_text() == "text"
