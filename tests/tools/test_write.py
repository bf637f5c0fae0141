import os
import stat
from pathlib import Path

import pytest

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.tool import Call
from truffle_magic.tools.edit import edit
from truffle_magic.tools.write import write

CHANGES = [(write, "a.txt", "new\n"), (edit, "a.txt", [{"old_text": "old", "new_text": "new"}])]
each_change = pytest.mark.parametrize("change", CHANGES, ids=["write", "edit"])


def test_a_new_file_gets_its_folders_its_exact_bytes_and_the_usual_mode(make, use):
    make({"usual": ""})
    result = use(write, "a/b/c.txt", "é\r\n")
    assert result.text == "Wrote 4 bytes to a/b/c.txt."
    assert result.diff == "--- /dev/null\n+++ a/b/c.txt\n@@ -0,0 +1 @@\n+é\n"
    assert Path("a/b/c.txt").read_bytes() == "é\r\n".encode()
    assert os.stat("a/b/c.txt").st_mode == os.stat("usual").st_mode


@each_change
def test_mode_owner_and_symbolic_links_survive(change, make, use):
    make({"real": "old\n"})
    os.symlink("real", "a.txt")
    owner = (os.geteuid() or 1234, os.getegid() or 1234)
    os.chown("real", *owner)
    os.chmod("real", 0o751)
    os.utime("real", (0, 0))
    use(*change)
    status = os.stat("real")
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o751, *owner)
    assert status.st_mtime > 0
    assert (os.readlink("a.txt"), Path("real").read_text()) == ("real", "new\n")
    assert sorted(os.listdir()) == ["a.txt", "real"]


@pytest.mark.parametrize("content", ["", "n", "much longer"])
def test_hard_links_stay_one_file(content, make, use):
    make({"a.txt": "old"})
    os.link("a.txt", "b.txt")
    use(write, "a.txt", content)
    assert Path("b.txt").read_text() == content


@pytest.mark.parametrize("names", [["a.txt"], ["a.txt", "hard link"]])
def test_a_full_disk_leaves_the_old_content_and_no_draft(names, make, use, full_disk):
    make({"a.txt": "old"})
    for name in names[1:]:
        os.link("a.txt", name)
    with pytest.raises(TruffleError, match="Cannot change"), full_disk(100):
        use(write, "a.txt", "x" * 200)
    assert Path("a.txt").read_text() == "old"
    assert sorted(os.listdir()) == names


@pytest.mark.parametrize(
    ("path", "content"), [("a", "\ud83d"), ("new/", "x"), ("", "x")], ids=ascii
)
def test_what_cannot_be_written_makes_nothing(path, content, use):
    with pytest.raises(TruffleError, match=r"half of a character|names no file"):
        use(write, path, content)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("old", "note"),
    [
        (b"\0\1", "2 bytes that this replaces"),
        (b"a\r\nb\n", "line ends change to LF"),
        (b"\xe9", "encoding changes"),
    ],
)
def test_what_a_diff_cannot_show_is_said(old, note, make, use):
    make({"a.txt": old})
    result = use(write, "a.txt", "a\n")
    assert note in result.text
    assert note in result.diff


def test_write_keeps_crlf(make, use):
    make({"a.txt": b"x\r\ny\r\n"})
    assert "line ends" not in use(write, "a.txt", "x\nz\n").text
    assert Path("a.txt").read_bytes() == b"x\r\nz\r\n"


@each_change
def test_approval_sees_the_diff_before_the_file_changes(change, make, use):
    make({"a.txt": "old\n"})
    seen = []

    async def approve(result):
        seen.append((result.diff, Path("a.txt").read_text()))

    result = use(*change, call=Call(approve=approve))
    assert seen == [(result.diff, "old\n")]
    assert Path("a.txt").read_text() == "new\n"


def test_a_no_makes_no_folder(use):
    async def refuse(result):
        raise TruffleError("No.")

    with pytest.raises(TruffleError, match="No"):
        use(write, "new/a.txt", "x", call=Call(approve=refuse))
    assert os.listdir() == []


@each_change
def test_a_file_that_changes_during_approval_is_left_alone(change, make, use):
    make({"a.txt": "old\n"})

    async def approve(result):
        make({"a.txt": "own\n"})

    with pytest.raises(TruffleError, match="changed in the meantime"):
        use(*change, call=Call(approve=approve))
    assert Path("a.txt").read_text() == "own\n"
