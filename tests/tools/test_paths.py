import os
import threading
from pathlib import Path
from unicodedata import normalize

import pytest

from truffle_magic.core.errors import TruffleError, advising_a_script
from truffle_magic.tools.edit import edit
from truffle_magic.tools.find import find
from truffle_magic.tools.grep import grep
from truffle_magic.tools.ls import ls
from truffle_magic.tools.read import read
from truffle_magic.tools.write import write

ARGUMENTS = {
    read: {},
    write: {"content": "new"},
    edit: {"edits": [{"old_text": "old", "new_text": "new"}]},
    grep: {"pattern": "old"},
    find: {"pattern": "*"},
    ls: {},
}
each_tool = pytest.mark.parametrize("tool", ARGUMENTS, ids=repr)


@pytest.fixture
def use_on(use):
    return lambda tool, path: use(tool, path=path, **ARGUMENTS[tool])


@pytest.mark.parametrize("tool", [read, write, edit, grep], ids=repr)
def test_a_pipe_is_refused_at_once(tool, use_on):
    os.mkfifo("pipe")
    with pytest.raises(TruffleError, match="pipe is a pipe"):
        use_on(tool, "pipe")
    assert not any("truffle" in thread.name for thread in threading.enumerate())


@pytest.mark.parametrize("tool", [read, write, edit], ids=repr)
def test_a_folder_is_not_a_file(tool, use_on):
    os.mkdir("data")
    with pytest.raises(TruffleError, match="data is a folder"):
        use_on(tool, "data")


@pytest.mark.parametrize("tool", [read, edit, grep, find, ls], ids=repr)
def test_a_missing_path_is_named(tool, use_on):
    with pytest.raises(TruffleError, match=r"absent.*Check the path"):
        use_on(tool, "absent")


@each_tool
@pytest.mark.parametrize("path", ["a\0b", "\ud83d", "x" * 300, "file/a\nb", "loop"], ids=ascii)
def test_an_impossible_path_gets_one_line(tool, path, make, use_on):
    make({"file": ""})
    os.symlink("loop", "loop")
    with pytest.raises(TruffleError) as caught:
        use_on(tool, path)
    assert str(caught.value).isprintable()


@each_tool
def test_a_deleted_current_folder_is_named(tool, folder, use_on):
    folder.rmdir()
    with pytest.raises(TruffleError, match=f"{folder} no longer exists.*%cd"):
        use_on(tool, "a.txt")


def test_a_script_is_not_told_of_magics(folder, use_on):
    folder.rmdir()
    with advising_a_script(), pytest.raises(TruffleError, match=r"with os\.chdir"):
        use_on(read, "a.txt")


@pytest.mark.parametrize(
    "forms", [("NFD", "NFD", "NFC"), ("NFC", "NFC", "NFD"), ("NFD", "NFC", "NFC")]
)
def test_a_name_is_reached_however_its_accents_are_stored(forms, make, use, use_on):
    top, name = normalize(forms[0], "données"), normalize(forms[1], "café が한.txt")
    stored = f"{top}/{name}"
    typed = normalize(forms[2], stored)
    typed_top, typed_name = typed.split("/")
    make({stored: "old"})
    assert use(read, typed).text == "old"
    assert use(ls, typed_top).text == name
    for pattern in (typed, typed_name, f"**/{typed}", f"{typed_top}*/caf? *"):
        assert use(read, use(find, pattern).text).text == "old"
    assert use(find, typed_name, typed).text == typed
    for where in ({"path": typed}, {"path": typed_top}, {"glob": typed_name}):
        assert use(grep, "old", **where).text.endswith(".txt:1: old")
    use_on(edit, typed)
    assert Path(stored).read_text() == "new"
    use(write, typed, "newer")
    assert Path(stored).read_text() == "newer"
    use(write, f"{typed_top}/more/a.txt", "")
    assert (os.listdir(), sorted(os.listdir(top))) == ([top], [name, "more"])


def test_of_two_twins_the_one_that_is_named_is_taken(make, use):
    make({"e\u0301": "decomposed", "\xe9": "composed"})
    if len(os.listdir()) == 1:
        pytest.skip("This file system keeps no twins.")
    assert [use(read, name).text for name in ("e\u0301", "\xe9")] == ["decomposed", "composed"]


def test_an_absolute_path_works_from_a_deleted_folder(folder, make, use):
    make({"kept/a.txt": "old", "gone/a.txt": ""})
    os.chdir("gone")
    os.unlink("a.txt")
    (folder / "gone").rmdir()
    assert use(grep, "old", str(folder / "kept")).text == "a.txt:1: old"


def test_a_tilde_is_the_home_folder(folder, use, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    use(write, "~/a.txt", "old")
    assert Path("home/a.txt").read_text() == use(read, "~/a.txt").text == "old"
    assert use(find, "~/*.txt").text == use(find, "*", "~").text == "home/a.txt"


@pytest.mark.parametrize("tool", [write, edit], ids=repr)
def test_a_read_only_file_is_refused(tool, ordinary_user, make, use_on):
    make({"a.txt": "old"})
    use_on(read, "a.txt")
    use_on(write, "b.txt")  # Imports what the tools need, while that is allowed.
    os.chmod("a.txt", 0o444)
    with ordinary_user(), pytest.raises(TruffleError, match="Permission denied"):
        use_on(tool, "a.txt")
    assert Path("a.txt").read_text() == "old"


def test_a_search_names_what_it_may_not_read(ordinary_user, make, use):
    make({"a.txt": "old", "b.txt": "old", "locked/c.txt": "old"})
    os.chmod("b.txt", 0)
    os.chmod("locked", 0)
    with ordinary_user():
        found = use(grep, "old").text
    assert found.startswith("a.txt:1: old\nCould not be read: b.txt, locked/.")
