"""Undo and the fence on any system, with Python and shell builtins. Some tests need Windows."""

import os
import shutil
import stat
import sys
from types import SimpleNamespace

import pytest

from tests.support.model import call
from tests.support.project import bash, python
from tests.support.waiting import wait_until
from tests.support.windows_files import held, only_on_windows
from truffle_magic.jupyter.magics.commands.doctor.files import check_fence, check_undo
from truffle_magic.jupyter.magics.commands.doctor.front_end import Absent
from truffle_magic.jupyter.settings import Truffle

FILES = {"data/raw.csv": "a,b\r\n1,2\r\n", "data/big.bin": os.urandom(2 << 20), "é.txt": "\x1az"}
# Other tests cover the same on Linux.
pytestmark = [pytest.mark.full] if sys.platform == "linux" else []
full = pytest.mark.full


def run(code):
    return python(f"import os, shutil, pathlib\n{code}")


def rename(old, new):
    """In two steps, since Wine ignores a rename that changes only the case."""
    return run(f"os.rename({old!r}, 'between'); os.rename('between', {new!r})")


@pytest.mark.parametrize(
    ("change", "listed"),
    [
        (run("open('data/big.bin', 'w').close(); os.remove('é.txt')"), "wrote data/big.bin; rem"),
        pytest.param(run("shutil.rmtree('data')"), "removed data/big.bin, data/raw", marks=full),
        pytest.param(bash("echo x > data/big.bin; echo > b"), "wrote b, data/big.bin", marks=full),
        pytest.param(rename("data", "Data"), "wrote Data/big.bin", marks=full),
        pytest.param(rename("é.txt", "É.TXT"), "wrote É.TXT; removed é.txt", marks=full),
        pytest.param(run("os.replace('é.txt', 'data/big.bin')"), "wrote data/big.bin", marks=full),
        pytest.param(call("write", path="new/a.py", content="1\n"), "wrote new/a.py", marks=full),
    ],
)
def test_change_is_listed_undone_and_redone(project, change, listed):
    before = project.make(FILES)
    assert listed in project.turn(change).text
    after = project.state()
    for command, state in [("undo", before), ("redo", after), ("undo", before)]:
        said = project.truffle(command)
        assert project.state() == state, said
        assert "Not restored" not in said


@full
def test_read_only_files_come_back_and_go_and_so_do_their_copies(project):
    project.make(FILES)
    os.chmod(project / "data/big.bin", stat.S_IREAD)
    before = project.state()
    code = "os.chmod('data/big.bin', 0o666); os.remove('data/big.bin'); os.chmod('é.txt', 0o444)"
    project.turn(run(f"{code}; pathlib.Path('new').write_text('x'); os.chmod('new', 0o444)"))
    after = project.state()
    for command, state in [("undo", before), ("redo", after), ("undo", before)]:
        said = project.truffle(command)
        assert project.state() == state, said
    project.config(max_snapshot_bytes=1, require_snapshots=False)
    project.turn(run("1"))
    wait_until(lambda: not list(project.data.glob("truffle/snapshots/turns/*")), "an empty store")


@full
def test_fence_and_protect_hold_for_python_and_the_file_tools(project):
    before = project.make(FILES)
    project.config(protect=["data/*.csv"])
    raw = "DATA/Raw.CSV" if (project / "DATA").exists() else "data/raw.csv"
    cell = project.turn(
        run("shutil.copy2('é.txt', '../outside/a')"),
        call("write", path="../outside/a", content=""),
        run(f"os.remove({raw!r})"),
        call("write", path=raw, content=""),
        run("import tempfile; open(os.devnull, 'w').close(); tempfile.TemporaryFile().close()"),
        allow_stdin=False,
    )
    said = ["Outside the project", "Truffle.writable", *["covers data/raw.csv"] * 2, "(no output)"]
    assert [part in text for part, text in zip(said, cell.results, strict=True)] == [True] * 5, cell
    assert (project.state(), os.listdir(project.outside)) == (before, [])
    project.config(writable=["/"])
    project.turn(run("open('../outside/a', 'w').close()"))
    assert os.listdir(project.outside) == ["a"]


@full
def test_another_spelling_of_a_name_is_the_same_file(project):
    before = project.make(FILES)
    if not (project / "DATA").exists():
        pytest.skip("This file system minds case.")
    project.kernel.run_silently("import os; os.chdir(os.getcwd().upper())")
    cell = project.turn(run("1"), call("write", path="DATA/RAW.CSV", content="a,b\n"))
    assert "; wrote data/raw.csv." in cell.text
    assert "changed data/raw.csv: 1 row" in project.truffle("diff Data/Raw.csv")
    project.truffle(f"undo {os.path.join('Data', 'Raw.csv')}")
    assert project.state() == before


@full
def test_undo_survives_a_crash_in_mid_call(own_project):
    project, before = own_project, own_project.make(FILES)
    code = "shutil.rmtree('data'); print('re' + 'ady', flush=True); __import__('time').sleep(300)"
    project.start(run(code)).wait_for("ready")
    project.crash()
    project.truffle("resume")
    project.truffle("undo")
    assert project.state() == before


@full
def test_recording_has_the_same_results_on_every_system(project):
    project.make(FILES)
    edit = call("edit", path="data/raw.csv", edits=[{"old_text": "1,2\n", "new_text": "3,é\n"}])
    calls = edit, run("os.mkdir('out'); open('out/a', 'w').close()")
    project.truffle("record turn.jsonl")
    cell = project.turn(*calls)
    assert cell.results[1].endswith("[Files: made out/a.]")
    assert b"\r" not in (project / "turn.jsonl").read_bytes().replace(b"\\r", b"")
    shutil.rmtree(project / "out")
    project.make(FILES)
    project.truffle("reset")
    project.truffle("replay turn.jsonl --strict")
    assert project.kernel.run("%%agent\nGo").status == "ok"
    assert (project / "data/raw.csv").read_bytes() == "a,b\r\n3,é\r\n".encode()


@only_on_windows
def test_open_file_refuses_the_whole_undo_until_it_is_closed(project):
    before = project.make(FILES)
    project.turn(run("x = os.rename('data/raw.csv', 'moved.csv'); os.remove('é.txt')"))
    for command, name in [("undo", "moved.csv"), ("redo", "data/raw.csv")]:
        state = project.state()
        with open(project / name):
            error = project.kernel.run(f"%truffle {command}").error
        assert f"a program has {name} open. Close it there, and {command} again." in error
        assert project.state() == state
        project.truffle(command)
        assert (project.state() == before) == (command == "undo")


@full
@only_on_windows
def test_file_that_cannot_be_copied_asks_once(project):
    project.make(FILES)
    with held(project / "data/big.bin", others_may_read=False):
        refusal = project.turn(run("1"), allow_stdin=False).results[0]
    assert "a program has 'big.bin' open" in refusal
    project.config(max_snapshot_bytes=1 << 20)
    cell = project.start(run("1"))
    assert "as in 'big.bin', would have to be copied" in cell.wait_for_input()
    cell.answer("y")
    project.finish(cell)
    assert project.turn(run("2")).results == ["2"]


@full
@only_on_windows
def test_missing_drive_is_asked_about_like_any_folder(project):
    asking = python("1", writes_outside="Q:\\reports")
    assert "Truffle.writable" in project.turn(asking, allow_stdin=False).results[0]


@full
@only_on_windows
def test_first_command_asks(project):
    project.config(require_fence=True)
    cell = project.start(bash("echo > a"), bash("echo > b"))
    assert "cannot keep the agent's commands inside" in cell.wait_for_input()
    cell.answer("y")
    assert "wrote a, b" in project.finish(cell).text


@only_on_windows
def test_doctor_says_what_does_not_hold():
    session = SimpleNamespace(settings=Truffle())
    with pytest.raises(Absent, match=r"Copies up to 5\.0 GB"):
        check_undo(session)
    with pytest.raises(Absent, match="but not commands"):
        check_fence(session)
