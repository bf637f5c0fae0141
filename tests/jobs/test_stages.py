"""What a kept job's cell does when it is run again."""

import os
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from truffle_magic import shell
from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs import registry
from truffle_magic.process.kept.directory import all_kept, find

GATE = "until [ -e go ]; do sleep 0.01; done"
PREP = "%%shell --keep prep --out r\necho prep >> runs; echo rows$?"
TRAIN = f"%%shell --keep train\necho train >> runs; echo up$?; {GATE}"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(registry, "_jobs", {})
    monkeypatch.setattr(registry, "_first_stage", None)
    yield
    for job in reversed(registry._jobs.values()):
        job.scope.kill()
    for job in all_kept(everywhere=True):
        job.end(0)
        assert job.gone.join(20)


def stage(script="cat raw/? > clean", **options):
    job = shell(script, **{"keep": "prep", "needs": "raw", "makes": "clean", "bg": True} | options)
    job.wait()
    return job


def runs():
    return Path("runs").read_text().split()


@pytest.fixture
def raw():
    os.mkdir("raw")
    Path("raw/a").write_text("1")


def test_a_stage_runs_again_only_after_a_change(raw):
    assert stage().why == "started, since there is no earlier run."
    Path("raw/a").write_text("1")
    os.mkdir("raw/__pycache__")
    Path("raw/__pycache__/x").touch()
    assert stage(timeout=60, needs=[Path("raw").absolute()]).why.startswith("up to date")
    Path("raw/b").write_text("2")
    assert stage().why == "started again, since raw has changed."
    os.remove("clean")
    assert stage().why == "started again, since clean is missing."
    assert "variables have changed" in stage(env={"N": 1}).why
    assert stage(env={"N": 1}, fresh=True).why == "started afresh, as fresh asks."


def test_a_large_input_goes_by_its_size_and_time():
    with open("raw", "wb") as file:
        file.truncate(10**11)
    os.mkdir("sub")
    options = {"cwd": "sub", "needs": "../raw"}
    assert stage("mkdir -p clean; date > clean/x", **options).result.status == 0
    assert stage("mkdir -p clean; date > clean/x", **options).why.startswith("up to date")
    os.utime("raw", (0, 0))
    assert "raw has changed" in stage("mkdir -p clean; date > clean/x", **options).why


def test_its_own_output_is_no_change_to_its_input_but_an_edit_meanwhile_is(raw):
    options = {"script": f"{GATE}; date > raw/out", "makes": "raw/out", "log": "raw/log"}
    job = shell(keep="prep", needs="raw", bg=True, **options)
    Path("raw/a").write_text("edited")
    Path("go").touch()
    job.wait()
    assert "raw has changed" in stage(**options).why
    assert stage(**options).why.startswith("up to date")


def test_a_partial_or_unwritten_output_never_counts(raw):
    script = "[ -e clean ] || { echo half > clean; exit 3; }"
    assert stage(script).result.status == 3
    job = stage(script)
    assert job.why == "started again, since the last run failed."
    assert job.failed
    assert "Delete it" in job.command.notes[0]
    with pytest.raises(TruffleError, match="did not write other"):
        shell("true", keep="prep", makes="other")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"needs": "absent"}, "needs absent, which is missing"),
        ({"needs": ""}, "is no path"),
        ({"makes": [None]}, "cannot be passed"),
        ({"makes": "x", "keep": None}, "Add keep=NAME"),
        ({"fresh": True, "keep": None}, "Add keep=NAME"),
    ],
)
def test_bad_input_starts_nothing(options, words):
    with pytest.raises(TruffleError, match=words):
        shell("touch ran", **{"keep": "prep"} | options)
    assert (all_kept(), os.path.exists("ran")) == ([], False)


def test_a_file_is_not_read_while_it_is_made_nor_made_while_it_is_read():
    prep = {"script": f"echo $N > clean; {GATE}", "keep": "prep", "makes": "clean", "bg": True}
    train = {"script": "sleep 300", "keep": "train", "needs": "clean", "bg": True}
    job = shell(**prep)
    with pytest.raises(TruffleError, match="which job prep is still making"):
        shell(**train)
    Path("go").touch()
    job.wait()
    running = shell(**train)
    with pytest.raises(TruffleError, match="would rewrite clean while job train needs it"):
        shell(**prep, env={"N": 2})
    assert shell(**train, fresh=True) is running


def test_what_a_failed_job_left_is_no_input_until_it_is_replaced(raw):
    stage("echo half > clean; exit 3")
    with pytest.raises(TruffleError, match="which job prep did not finish"):
        shell("true", keep="train", needs="clean")
    stage()
    assert shell("true", keep="train", needs="clean").status == 0


def test_attaching_says_that_an_input_has_changed(raw):
    options = {"script": GATE, "keep": "train", "needs": "raw", "bg": True}
    shell(**options)
    Path("raw/a").write_text("2")
    assert "not started again, though raw has changed." in shell(**options).why


def test_wait_fails_once_for_the_jobs_of_a_sweep_that_had_older_input(start_kernel, raw):
    call = "shell(script, env={'N': n}, keep=f'run{n}', needs='raw', makes=f'out{n}', bg=True)"
    script = f"cat raw/a > out$N; [ $N = 0 ] || {GATE}"
    code = f"from truffle_magic import shell\nscript = {script!r}\njs = [{call} for n in (0, 1)]"
    kernel = start_kernel()
    kernel.run(code, "sweep").wait_for("2 jobs: started, since there is no earlier run.")
    kernel.run("js[0].wait()")
    wait_until(lambda: os.path.exists("out1") and os.path.getsize("out1"))
    Path("raw/a").write_text("2")
    cell = kernel.run(code, "sweep").wait_for("ended unseen").wait_for("already running")
    Path("go").touch()
    error = kernel.run("%truffle wait").error
    assert "Out of date: job run0 (raw has changed), job run1 (raw has changed)." in error
    assert kernel.run("%truffle wait").status == "ok"
    cell.wait_for("2 jobs ended")
    kernel.run(code, "sweep")
    assert kernel.run("%truffle wait").status == "ok"
    assert [Path(f"out{n}").read_text() for n in (0, 1)] == ["2", "2"]


def test_each_running_job_has_its_own_slot():
    script = "echo $TRUFFLE_SLOT; until [ -e go$N ]; do sleep 0.01; done"
    jobs = [shell(script, env={"N": n}, bg=True, slots=2) for n in range(4)]
    for n in (1, 2, 3, 0):
        Path(f"go{n}").touch()
        jobs[n].wait()
    assert [job.result.stdout for job in jobs] == ["0\n", "1\n", "1\n", "1\n"]


@pytest.mark.full
def test_run_all_during_training_leaves_the_earlier_stage_alone(start_kernel):
    kernel = start_kernel()
    assert "Job prep: started" in kernel.run(PREP).text
    kernel.start(TRAIN).wait_for("up0")
    kernel.restart()
    assert "could rewrite the input of job train" in kernel.run(f"{PREP}; true").error
    assert "input of the unfinished job train" in kernel.run(PREP).text
    assert kernel.value("r.stdout") == "rows0\n"
    cell = kernel.start(TRAIN).wait_for("already running")
    Path("go").touch()
    assert cell.wait().status == "ok"
    assert runs() == ["prep", "train"]
    kernel.run(PREP)
    assert runs() == ["prep", "train", "prep"]


@pytest.mark.full
def test_a_stage_below_a_running_one_still_runs(start_kernel):
    kernel, train = start_kernel(), TRAIN.replace("train\n", "train --bg\n")
    Path("go").touch()
    for cell in (TRAIN, PREP):
        kernel.run(cell)
    os.remove("go")
    kernel.restart()
    kernel.run(train).wait_for("up0")
    assert "Job prep: started" in kernel.run(PREP).text


@pytest.mark.full
def test_a_runner_starts_afresh_what_nobody_saw_and_skips_what_is_up_to_date(start_kernel):
    cells = [
        "%%shell --keep prep --makes a --makes b\necho prep >> runs; touch a b",
        "%%shell --keep train --bg --needs a\necho train >> runs",
        "%truffle wait",
    ]
    for _ in range(2):
        kernel = start_kernel()
        assert [kernel.run(cell, allow_stdin=False).status for cell in cells] == ["ok"] * 3
    assert runs() == ["prep", "train", "train"]


@pytest.mark.full
def test_wait_and_stop_all_mean_this_notebook(start_kernel):
    theirs, ours = (start_kernel(env={"JPY_SESSION_NAME": f"{name}.ipynb"}) for name in "ab")
    theirs.run("%%shell --keep theirs --bg\nsleep 300")
    assert "this notebook's: theirs." in ours.run("%truffle wait").text
    ours.run("%%shell --keep ours --bg\nsleep 300")
    ours = start_kernel(env={"JPY_SESSION_NAME": "b.ipynb"})
    assert "this notebook's: theirs." in ours.run("%truffle stop all").text
    assert (find("ours").join().stopped, find("theirs").exit) == (True, None)
    error = ours.run("%truffle wait ours").error
    assert "Stopped before the end: job ours" in error
    assert "failed" not in error


@pytest.mark.full
def test_a_resumed_sweep_keeps_its_slots_and_says_that_a_stopped_job_starts_again(start_kernel):
    script = "echo $N:$TRUFFLE_SLOT >> runs; sleep 300"
    call = f"shell({script!r}, env={{'N': n}}, keep=f'run{{n}}', bg=True, slots=2)"
    kernel, code = start_kernel(), f"from truffle_magic import shell\nfor n in range(3): {call}"
    kernel.run(code)
    wait_until(lambda: os.path.exists("runs") and len(runs()) == 2)
    kernel.run("%truffle stop run2\n%truffle stop run0")
    wait_until(lambda: find("run0").is_past)
    kernel.restart()
    cell = kernel.run(code.replace("range(3)", "(2, 0, 1)"))
    cell.wait_for("2 jobs: started again, since the last run was stopped")
    cell.wait_for("2 running, 1 queued")
    wait_until(lambda: len(runs()) == 3)
    assert runs()[2] == "2:0"


@pytest.mark.full
def test_after_its_folder_is_renamed_a_cell_attaches(start_kernel, tmp_path):
    os.mkdir("old")
    kernel, train = start_kernel(), TRAIN.replace("train\n", "train --bg\n")
    kernel.run("%cd old")
    kernel.run(train).wait_for("up0")
    os.rename("old", "new")
    for _ in range(2):
        kernel.run(train).wait_for("already running")
        assert kernel.run("%truffle jobs").text.count("train  running") == 1
        kernel.restart()
        kernel.run("%cd new")
    assert Path("new/runs").read_text() == "train\n"
