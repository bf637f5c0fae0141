"""Whatever a turn did to the project's files, undo takes it back, and nothing of the user's."""

import os
import subprocess

import psutil
import pytest

from tests.support.model import call, hold
from tests.support.project import bash, python, state_of, until
from tests.support.waiting import wait_until

LARGE = os.urandom(3 << 20)
"""Too large to be copied outright, so it is held by a lease."""
FILES = {
    "data/raw.csv": "a,b\n1,2\n3,4\n",
    "data/big.bin": LARGE,
    "data/deep/c.txt": "c",
    "notes.txt": "z\ny\n",
}
full = pytest.mark.full


@pytest.mark.parametrize(
    ("change", "listed"),
    [
        (
            python("import pandas as pd\npd.read_csv('data/raw.csv')[:1].to_csv('data/raw.csv')"),
            "wrote data/raw.csv",
        ),
        (bash("rm -r data"), "removed data/big.bin, data/deep/c.txt, data/raw.csv"),
        (bash("sort notes.txt > data/big.bin"), "wrote data/big.bin"),
        (bash("gzip data/big.bin"), "wrote data/big.bin.gz; removed data/big.bin"),
        (bash("mv data moved"), "wrote moved/big.bin"),
        (bash("mv data/big.bin x; mv notes.txt data/big.bin; mv x notes.txt"), "wrote data/big"),
        (bash("chmod 700 data/big.bin data"), "set the mode of data/, data/big.bin"),
        (bash("ln -sf data/raw.csv notes.txt"), "wrote notes.txt"),
        (bash("rm -r data/deep notes.txt; echo > data/deep; mkdir notes.txt"), "wrote data/deep"),
        (call("write", path="new/folder/a.py", content="1"), "wrote new/folder/a.py"),
        pytest.param(bash("mv data moved; ln -s moved data"), "wrote data, moved/big", marks=full),
        pytest.param(bash("rm -rf ./*"), "removed data/big.bin", marks=full),
        pytest.param(bash("ln data/big.bin twin; echo >> twin"), "wrote data/big.bin", marks=full),
        pytest.param(bash("cp -p data/big.bin x && rm data/big.bin"), "wrote x", marks=full),
        pytest.param(bash("echo > $'odd\\n\\xff name'"), "wrote 'odd\\n", marks=full),
        pytest.param(call("write", path="data/big.bin", content=""), "wrote data/big", marks=full),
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
    assert (project / "data/big.bin").stat().st_nlink == 1


def test_model_is_told_what_each_call_made_changed_and_removed(project):
    project.make(FILES)
    cell = project.turn(bash("echo 1 > new; echo 2 > notes.txt; rm data/raw.csv"), bash("echo hi"))
    assert cell.results[0].endswith("[Files: made new; changed notes.txt; removed data/raw.csv.]")
    assert cell.results[1] == "hi"


def test_turns_and_their_calls_are_undone_in_order(project):
    states = [project.make(FILES)]
    for calls in [
        [bash("mv data/big.bin b"), bash("echo x >> b"), call("write", path="c", content="1")],
        [bash("mv b d; sed -i s/1/2/ c")],
        [bash("echo y >> d"), bash("rm d c")],
    ]:
        project.turn(*calls)
        states.append(project.state())
    for state in states[-2::-1]:
        said = project.truffle("undo")
        assert project.state() == state, said
    for state in states[1:]:
        said = project.truffle("redo")
        assert project.state() == state, said


def test_dropped_table_comes_back_for_a_connection_that_stayed_open(project):
    project.kernel.run(
        "import sqlite3\ndb = sqlite3.connect('x.db')\n"
        "db.executescript('create table t(a); insert into t values (zeroblob(3000000))')"
    )
    project.turn(python("db.executescript('drop table t; vacuum')"))
    project.truffle("undo")
    assert project.kernel.value("db.execute('select length(a) from t').fetchall()") == [(3000000,)]


def test_write_through_the_users_open_memory_map_is_undone(project):
    project.kernel.run("import numpy\nm = numpy.memmap('m.bin', 'u1', 'w+', shape=9); m[:] = 1")
    assert "wrote m.bin" in project.turn(python("m[0] = 7")).text
    project.truffle("undo")
    assert project.kernel.value("m.tolist()") == [1] * 9


def test_users_tool_and_sub_agent_are_covered(project):
    before = project.make(FILES)
    project.kernel.run(
        "import os, truffle_magic\n@truffle_magic.tool\ndef tidy(): os.remove('data/big.bin')"
    )
    project.model.reply(call("tidy"), call("agent", task="Clean up"))
    project.turn(bash("rm notes.txt"), "It is clean.")
    assert len(project.state()) == len(before) - 2
    project.truffle("undo")
    assert project.state() == before


def test_git_state_is_untouched_and_a_removed_repository_comes_back(project):
    before = project.make(FILES | {".gitignore": "data"})
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q; git add .; {git} commit -qm 1", shell=True, cwd=project.path)
    repository = state_of(project / ".git")
    project.turn(bash("git clean -xfd"))
    project.truffle("undo")
    assert (project.state(), state_of(project / ".git")) == (before, repository)
    assert "files in .git/" in project.turn(bash("rm -rf .git")).text
    project.truffle("undo")
    assert state_of(project / ".git") == repository


def test_environments_and_caches_are_left_out(project):
    project.make({"env/pyvenv.cfg": "", "env/lib/a.py": "a"})
    cell = project.turn(bash("rm env/pyvenv.cfg; mkdir __pycache__; echo > __pycache__/a.pyc"))
    assert "Changes" not in cell.text


def test_one_file_is_undone_by_name_and_a_move_goes_back_whole(project):
    before = project.make(FILES)
    project.turn(bash("mv data/big.bin 'my copy'; echo new > notes.txt"))
    assert "Restored data/big.bin, my copy (removed)." in project.truffle("undo my copy")
    assert (project / "notes.txt").read_text() == "new\n"
    project.truffle("undo")
    assert project.state() == before


def test_users_later_edit_stays_and_the_earlier_version_is_named(project):
    project.make(FILES)
    project.turn(bash("echo agent > notes.txt"))
    project.make({"notes.txt": "mine"})
    said = project.truffle("undo")
    assert "Not restored: notes.txt, which has been changed since." in said
    assert (project / "notes.txt").read_text() == "mine"
    with open(said.partition("is kept as ")[2].splitlines()[0]) as kept:
        assert kept.read() == FILES["notes.txt"]


def test_new_copy_stays_if_the_old_path_cannot_come_back(project):
    project.make(FILES)
    project.turn(bash("cp data/raw.csv copy.csv; rm data/raw.csv"))
    project.make({"data/raw.csv": "mine"})
    assert "copy.csv, which may be the only copy" in project.truffle("undo")
    assert (project / "copy.csv").read_text() == FILES["data/raw.csv"]


def test_users_edits_between_two_calls_stay(project):
    project.make(FILES)
    project.model.reply(bash("echo 1 >> notes.txt"))
    project.model.reply(pause := hold(), bash("echo 3 >> notes.txt"))
    cell = project.start()
    pause.wait()
    mine = project.make({"notes.txt": "2\n", "mine.txt": "mine"})
    pause.release()
    assert "mine.txt" not in project.finish(cell).text
    project.truffle("undo")
    assert project.state() == mine


def test_what_is_saved_in_the_page_during_a_call_stays(project):
    project.make(FILES | {"a.ipynb": "{}"})
    cell = project.start(bash(f"rm data/raw.csv; echo ready; {until('../go')}"))
    wait_until(lambda: not (project / "data/raw.csv").exists())
    # This process stands where Jupyter Server does: it is the kernel's parent.
    saved = project.make({"a.ipynb": "{ }", "notes.txt": "typed", "new.py": "typed"})
    (project / "../go").touch()
    project.finish(cell)
    project.truffle("undo")
    assert project.state().items() > saved.items()
    assert (project / "data/raw.csv").exists()


@pytest.mark.parametrize(
    "checkpoint", ["echo $i > ckpt/$i", pytest.param("touch ckpt/$i", marks=full)]
)
def test_checkpoints_of_the_users_job_stay(project, checkpoint):
    project.make(FILES)
    os.utime(project / "data/raw.csv", (0, 0))  # Too old to be one of the job's own files.
    project.kernel.run(
        f"%%shell --bg\nmkdir ckpt; {until('../go')}; for i in 1 2 3; do {checkpoint}; done"
    )
    cell = project.start(
        python("open('notes.txt', 'w').write('agent')"), bash(f"rm data/raw.csv; {until('ckpt/3')}")
    )
    wait_until(lambda: not (project / "data/raw.csv").exists())
    (project / "../go").touch()
    project.finish(cell)
    project.truffle("wait")
    project.truffle("undo")
    assert sorted(os.listdir(project / "ckpt")) == ["1", "2", "3"]
    assert [(project / name).read_text() for name in ("notes.txt", "data/raw.csv")] == [
        FILES["notes.txt"],
        FILES["data/raw.csv"],
    ]


def test_agents_job_is_covered_after_its_turn_and_the_users_cells_are_not(project):
    project.make(FILES)
    script = f"{until('../go')}; echo x > data/big.bin; rm notes.txt"
    project.turn(call("jobs", action="start", command=script))
    project.kernel.run("open('mine.txt', 'w').write('mine')")
    before = project.state()
    (project / "../go").touch()
    project.truffle("wait")
    assert "changed data/big.bin" in project.truffle("diff")
    project.truffle("undo")
    assert project.state() == before


def test_stopped_call_is_undone_and_the_model_is_told(project, press):
    before = project.make(FILES)
    cell = project.start(bash("echo > data/big.bin; rm notes.txt; echo re''ady; sleep 300"))
    press(cell.wait_for("ready"))
    cell.wait()
    project.model.replies.clear()
    project.truffle("diff")
    project.turn()
    told = "".join(message.text for message in project.model.requests[-1].messages)
    assert "Before the stop, you wrote data/big.bin; removed notes.txt." in told
    project.truffle("undo")
    assert project.state() == before


@pytest.mark.full
def test_undo_and_redo_survive_a_crash_in_mid_call(own_project):
    project, before = own_project, own_project.make(FILES)
    project.start(bash("rm -r data; echo > notes.txt; echo re''ady; sleep 300")).wait_for("ready")
    after = project.state()
    project.crash()
    project.truffle("resume")
    project.truffle("undo")
    assert project.state() == before
    project.crash()
    project.truffle("resume")
    project.truffle("redo")
    assert project.state() == after


def test_file_can_be_named_after_its_conversation_has_gone(project):
    before = project.make(FILES)
    project.turn(bash("rm -r data"))
    project.truffle("reset")
    project.truffle("undo data")
    assert project.state() == before


def test_snapshot_is_no_child_of_the_kernel_and_ends_with_the_turn(project):
    project.make(FILES)
    cell = project.turn(python("import psutil; psutil.Process().children(recursive=True)"))
    assert "python" not in cell.results[0]

    def holders():
        lines = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
        return [line for line in lines if str(project.data) in " ".join(line)]

    wait_until(lambda: not holders(), "the holder to end")


@full
def test_more_files_than_a_process_may_open(own_project):
    project = own_project
    images = {f"images/{n}.png": os.urandom(99) for n in range(700)}
    before = project.make(images)
    project.kernel.run("import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (300, 300))")
    cell = project.turn(bash("for f in images/6*; do echo > $f; done; rm images/[1-5]*"))
    assert "wrote 111 files in images/; removed 555 files in images/" in cell.text
    project.truffle("undo")
    assert project.state() == before


def test_disk_use_follows_what_changed(project):
    project.make(FILES)
    for number in range(3):
        project.turn(bash(f"cat data/big.bin > /dev/null; echo {number} > notes.txt"))
    assert project.stored_bytes() < 100
    project.model.allow_rejections = True
    assert " used of 20.0 GB" in project.truffle("doctor")


@pytest.mark.parametrize(
    "look",
    [
        call("read", path="notes.txt"),
        pytest.param(bash("cat notes.txt"), marks=full),
        pytest.param(call("write", path="notes.txt", content="1"), marks=full),
    ],
)
def test_write_refuses_what_changed_since_the_model_saw_it(project, look):
    project.make(FILES)
    write = call("write", path="notes.txt", content="from memory")
    project.turn(look)
    project.make({"notes.txt": "with my line\n"})
    cell = project.turn(bash("sed -i s/my/a/ notes.txt"), write)
    assert "notes.txt has changed since you last saw it" in cell.results[-1]
    assert (project / "notes.txt").read_text() == "with a line\n"
    project.turn(call("read", path="notes.txt"), bash("echo own >> notes.txt"), write)
    assert (project / "notes.txt").read_text() == "from memory"


@full
def test_write_refuses_that_after_a_restart_too(own_project):
    own_project.make(FILES)
    own_project.turn(call("read", path="notes.txt"))
    own_project.crash()
    own_project.make({"notes.txt": "mine"})
    own_project.truffle("resume")
    own_project.turn(call("write", path="notes.txt", content="from memory"))
    assert (own_project / "notes.txt").read_text() == "mine"


@full
def test_name_never_reaches_a_file_of_another_project(own_project):
    project = own_project
    project.make({"notes.txt": "old"})
    project.turn(bash("echo new > notes.txt"))
    project.crash()
    assert "%truffle resume" in project.truffle("undo")
    project.kernel.run_silently(f"__import__('os').chdir({str(project.outside)!r})")
    assert project.kernel.run("%truffle undo notes.txt").error
    assert (project / "notes.txt").read_text() == "new\n"
