"""What needs the user's yes, and what the agent may never change."""

import os
import subprocess

import pytest

from tests.support.model import call
from tests.support.project import bash, python
from truffle_magic.core.abort import AbortSignal
from truffle_magic.process import landlock
from truffle_magic.undo.fence import Fence, project_of
from truffle_magic.undo.snapshots.protection import Protection

full = pytest.mark.full
pytestmark = pytest.mark.skipif(not landlock.is_available(), reason="Landlock is off here.")


@pytest.fixture
def theirs(project):
    (path := project.outside / "theirs.txt").write_text("theirs")
    return path


@pytest.mark.parametrize(
    "attempt",
    [
        bash("echo x > ../outside/theirs.txt"),
        python("open('../outside/theirs.txt', 'w')"),
        python("!rm ../outside/theirs.txt"),
        python("import subprocess; subprocess.getoutput('rm -r ../outside')"),
        pytest.param(bash("ln -s ../outside out; echo x > out/theirs.txt"), marks=full),
        pytest.param(python("import shutil; shutil.rmtree('../outside')"), marks=full),
        pytest.param(python("import os; os.rename('../outside/theirs.txt', 'x')"), marks=full),
        pytest.param(
            python("import os; os.chdir('../outside'); os.remove('theirs.txt')"), marks=full
        ),
        pytest.param(
            python(
                "import os, concurrent.futures as f\n"
                "f.ThreadPoolExecutor().submit(os.remove, '../outside/theirs.txt').result()"
            ),
            marks=full,
        ),
    ],
)
def test_write_outside_is_refused_and_the_model_learns_how_to_ask(project, theirs, attempt):
    assert "writes_outside" in project.turn(attempt).results[0]
    assert theirs.read_text() == "theirs"


def test_agents_job_is_fenced_and_the_users_cells_are_not(project, theirs):
    project.turn(
        call("jobs", action="start", command=f"rm {theirs}"),
        call("jobs", action="wait"),
        python("import os; os.chdir('../outside')"),
    )
    project.turn(bash("rm theirs.txt"))
    assert theirs.exists()
    for code in [f"open('{theirs}', 'a').write('1')", f"%%shell\necho 2 >> {theirs}"]:
        assert project.kernel.run(code).status == "ok"
    assert theirs.read_text() == "theirs12\n"


def test_write_outside_from_c_is_undone(project):
    project.kernel.run(f"import polars, pathlib\nOUT = pathlib.Path('{project.outside}')")
    (path := project.outside / "t.parquet").write_bytes(b"theirs")
    cell = project.turn(python("polars.DataFrame({'a': [1]}).write_parquet(OUT / 't.parquet')"))
    assert f"wrote {path}" in cell.text
    project.truffle("undo")
    assert path.read_bytes() == b"theirs"


def test_yes_names_the_folder_lasts_and_can_be_undone(project, theirs):
    cell = project.start(bash(f"sed -i s/t/x/ {theirs}", writes_outside=str(theirs)))
    assert f"Let the agent write to {project.outside}?" in cell.wait_for_input()
    cell.answer("y")
    project.finish(cell)
    project.turn(python("import glob, os; os.remove(glob.glob('../out*/*')[0])"))
    assert not theirs.exists()
    project.truffle("undo")
    project.truffle("undo")
    assert theirs.read_text() == "theirs"


@pytest.mark.parametrize(
    ("asking", "setting"),
    [
        (call("write", path="../outside/made", content="x"), "Truffle.writable"),
        (bash("touch ../outside/made", writes_outside="../outside"), "Truffle.writable"),
        (bash("touch made", irreversible=True), "Truffle.allow_irreversible"),
    ],
)
def test_no_or_nobody_refuses_and_the_setting_allows(project, asking, setting):
    def is_made():
        return (project / "made").exists() or (project.outside / "made").exists()

    (cell := project.start(asking)).answer("no")
    assert "the user said no" in project.finish(cell).results[0]
    assert setting in project.turn(asking, allow_stdin=False).text
    assert not is_made()
    project.config(writable=[str(project.outside)], allow_irreversible=True)
    project.turn(asking, allow_stdin=False)
    assert is_made()


def test_temporary_files_caches_and_the_environment_need_no_question(project):
    places = '$(mktemp -d) ~/.cache "$(python -c "import site; print(site.getsitepackages()[0])")"'
    script = f'for d in {places}; do f=$(mktemp -p "$d") && rm "$f" && echo ok; done 2>&1'
    cell = project.turn(bash(script), python("import tempfile; tempfile.TemporaryFile().close()"))
    assert cell.results == ["ok\nok\nok", "(no output)"]


@pytest.mark.parametrize(
    "attempt",
    [
        call("write", path="data/raw/a.csv", content="x"),
        python("import shutil; shutil.rmtree('data')"),
        bash("echo x > data/raw/a.csv; echo > data/raw/new; rm data/raw/big"),
        pytest.param(bash("echo x > data/raw/big"), marks=full),
        pytest.param(
            python("import polars; polars.DataFrame().write_csv('data/raw/big')"), marks=full
        ),
    ],
)
def test_protected_paths_stay_as_they_are(project, attempt):
    before = project.make({"data/raw/a.csv": "a", "data/raw/big": os.urandom(2 << 20)})
    project.config(protect=["data/raw"])
    for _ in range(2):
        assert "Truffle.protect" in project.turn(attempt, attempt).results[-1]
        assert project.state() == before


def test_too_many_files_asks_once(project):
    project.make({f"{n}.txt": "" for n in range(5)})
    project.config(max_snapshot_files=3)
    refusal = project.turn(bash("touch ran"), allow_stdin=False).results[0]
    assert "over 3 files" in refusal
    assert "Truffle.require_snapshots" in refusal
    assert not (project / "ran").exists()
    cell = project.start(bash("touch ran"))
    assert "Truffle.max_snapshot_files" in cell.wait_for_input()
    cell.answer("y")
    project.finish(cell)
    project.turn(bash("rm ran"), call("write", path="0.txt", content="x"))
    assert not (project / "ran").exists()
    project.truffle("undo")
    assert (project / "0.txt").read_text() == ""


def test_no_to_an_unprotected_call_is_remembered(project):
    project.data.write_text("A file, so that no snapshot can be stored.")
    (cell := project.start(bash("touch ran"), bash("touch ran"))).answer("n")
    assert "no snapshot can be written" in project.finish(cell).results[0]
    assert not (project / "ran").exists()


def test_cap_deletes_no_recent_snapshot_unasked(project):
    project.make({"a": "a" * 5_000})
    project.config(max_snapshot_bytes=1_000)
    project.turn(bash("rm a"))
    assert "max_snapshot_bytes" in project.turn(bash("true"), allow_stdin=False).results[0]
    (cell := project.start(bash("true"))).answer("y")
    project.finish(cell)
    assert project.stored_bytes() == 0


@pytest.fixture
def small_disk(project):
    project.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "small", project.data]
    if os.geteuid() or subprocess.run(mount, check=False).returncode:
        pytest.skip("A small disk needs root.")
    yield project.data
    subprocess.run(["umount", "--lazy", project.data], check=True)


@full
def test_call_does_not_run_unprotected_on_a_full_disk(project, small_disk):
    before = project.make({"big": os.urandom(9 << 20)})
    assert "too little room" in project.turn(bash("rm big"), allow_stdin=False).results[0]
    assert project.state() == before


@full
def test_disk_that_fills_during_a_call_stops_the_writer(project, small_disk):
    before = project.make({"big": os.urandom(5 << 20)})
    cell = project.start(bash("echo re''ady; until [ -e ../go ]; do sleep .02; done; echo > big"))
    cell.wait_for("ready")
    (small_disk / "filler").write_bytes(bytes(6 << 20))
    (project / "../go").touch()
    assert "Stopped before a file was lost" in cell.wait().error
    assert project.state() == before
    project.model.replies.clear()


def test_project_is_the_repository_but_never_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (".git", "work/.git", "work/notebooks", "loose"):
        (tmp_path / name).mkdir(parents=True)
    assert project_of(str(tmp_path / "work/notebooks")) == str(tmp_path / "work")
    assert project_of(str(tmp_path / "loose")) == str(tmp_path / "loose")


def test_protect_takes_a_glob(project):
    before = project.make({"data/raw/a.csv": "a"})
    project.config(protect=["data/**/*.csv"])
    cell = project.turn(bash("rm -r data"))
    assert project.state() == before
    assert "Put back data/raw/a.csv," in cell.text
    assert "Changes" not in cell.text


def test_glob_covers_a_file_that_appears_during_the_turn(project):
    project.config(protect=["**/*.csv"])
    cell = project.start(
        bash("true"), bash("rm -r new", irreversible=True), python("open('new/b.csv', 'w')")
    )
    cell.wait_for_input()
    before = project.make({"new/b.csv": "b"})
    cell.answer("y")
    removal, opening = project.finish(cell, 2).results
    assert "Put back new/b.csv," in removal
    assert "Truffle.protect covers new/b.csv" in opening
    assert project.state() == before


def test_glob_covers_what_a_matching_link_leads_to(project):
    before = project.make({"store/blob": "a"})
    (project / "a.csv").symlink_to("store/blob")
    project.config(protect=["*.csv"])
    cell = project.turn(python("open('a.csv', 'w')"), bash("echo x > a.csv"))
    assert "Truffle.protect covers store/blob" in cell.results[0]
    assert "Put back store/blob," in cell.results[1]
    assert project.state()["store/blob"] == before["store/blob"]


def test_stopped_turn_says_what_it_put_back(project):
    before = project.make({"raw/a.csv": "a"})
    project.config(protect=["raw"])
    cell = project.start(bash("rm raw/a.csv; echo re''ady; sleep 300")).wait_for("ready")
    cell.click("Stop")
    assert "Put back raw/a.csv," in cell.wait().text
    assert project.state() == before
    project.model.replies.clear()


def test_stop_ends_the_walk_of_a_named_folder(tmp_path, monkeypatch):
    (tmp_path / "a").touch()
    monkeypatch.setattr(Fence, "allows", lambda *_: False)
    fence, signal = Fence(str(tmp_path) + "-project", [], Protection([], [])), AbortSignal()
    assert fence.files_in([str(tmp_path)], signal) == [str(tmp_path / "a")]
    signal.abort()
    assert fence.files_in([str(tmp_path)], signal) == []


def test_files_that_c_code_overwrites_in_a_named_folder_can_be_taken_back(project):
    (path := project.outside / "a.bin").write_text("old")
    code = f"""
import ctypes, pathlib
for p in pathlib.Path({str(project.outside)!r}).glob("*.bin"):
    ctypes.CDLL(None).close(ctypes.CDLL(None).creat(bytes(p), 0o644))
"""
    assert f"may have changed {path}" in project.turn(python(code)).text
    project.truffle(f"undo {project.outside}")
    assert path.read_text() == "old"


def test_worker_that_the_agent_forked_is_unfenced_once_the_turn_is_over(project):
    project.turn(python("import multiprocessing as m; pool = m.get_context('fork').Pool(1)"))
    path = project.outside / "mine"
    write = f"__import__('pathlib').Path({str(path)!r}).write_text"
    assert project.kernel.run(f"with pool: pool.apply({write}, ['x'])").status == "ok"
    assert path.read_text() == "x"
