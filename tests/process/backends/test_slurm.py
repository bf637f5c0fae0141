"""`%%shell --on slurm`, in a real kernel and on a real Slurm."""

import os
import shutil

import pytest

from tests.process.conftest import TRAINER
from tests.support.waiting import wait_until
from truffle_magic import shell
from truffle_magic.core.errors import TruffleError

pytestmark = pytest.mark.full
ON = "%%shell --on slurm"
PENDING = "#SBATCH --partition=closed\ntrue"


@pytest.fixture
def queue(request, tmp_path):
    (tmp_path / "train.py").write_text(TRAINER)
    yield request.getfixturevalue("slurm")
    wait_until(lambda: not list(tmp_path.rglob(".truffle-slurm-*")), "the job's folder to go")


@pytest.fixture
def kernel(kernel, queue):
    kernel.run_silently(f"%env SLURM_CONF={queue.env['SLURM_CONF']}")
    yield kernel
    kernel.run_silently("import os; os.environ.pop('SLURM_CONF', None)")


def test_it_runs_with_its_directives(kernel):
    cell = kernel.run(f'{ON}\n#SBATCH -J mine -c 2\necho "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK"')
    assert cell.text.strip() == "mine 2"


@pytest.mark.parametrize(
    ("script", "shown", "status"),
    [
        ("#!/bin/bash -e\necho one; (exit 3); echo two", "one", 3),
        ("#!/bin/bash -l\nshopt -q login_shell && echo login", "login", 0),
        (
            "#!/usr/bin/env python\n#SBATCH -J a\nimport os; print(os.getenv('SLURM_JOB_NAME'))",
            "a",
            0,
        ),
    ],
)
def test_its_first_line_names_what_runs_it(kernel, script, shown, status):
    kernel.run(f"{ON} --no-raise --out r\n{script}")
    assert kernel.value("r.stdout.split()[-1], r.status") == (shown, status)


def test_a_value_is_in_no_file_and_no_command_line(kernel, queue, tmp_path):
    kernel.run("token = 'hush' + 'hush'")
    cell = kernel.start(f"{ON} --var token\necho ready; sleep 300").wait_for("Running as Slurm")
    files = [*tmp_path.glob(".truffle-slurm-*/*"), *queue.folder.glob("spool/*/slurm_script")]
    assert len(files) > 2
    assert not [file for file in files if b"hushhush" in file.read_bytes()]
    assert not [child for child in kernel.children() if "hushhush" in str(child.cmdline())]
    cell.press_stop()
    cell.wait()


def test_its_own_output_files_are_written_too(kernel, tmp_path):
    cell = kernel.run(f"{ON}\n#SBATCH -o o.log -e e.log\necho one; echo two >&2")
    assert {"one", "two"} <= set(cell.text.split())
    assert [(tmp_path / name).read_text() for name in ("o.log", "e.log")] == ["one\n", "two\n"]


def test_a_pending_job_says_why_and_a_stop_cancels_it(kernel, queue):
    queue.run("sbatch", "-p", "closed", "--wrap", "true")
    (other,) = queue.jobs()
    cell = kernel.start(f"{ON}\n{PENDING}")
    cell.wait_for(f"Slurm job {int(other) + 1}, 2 of 2 in the queue: its partition is down")
    cell.press_stop()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert f"Slurm job {int(other) + 1} was cancelled." in cell.text
    assert list(queue.jobs()) == [other]


@pytest.mark.parametrize(
    "script", ["python train.py", "#!/bin/bash -eu\npython train.py", "srun python train.py & wait"]
)
def test_a_stop_lets_it_save_and_then_cancels_it(kernel, queue, tmp_path, script):
    cell = kernel.start(f"{ON}\n{script}\ntouch next").wait_for("ready")
    job = queue.wait_for("RUNNING")
    cell.press_stop()
    assert "saved" in cell.wait().text
    assert (tmp_path / "checkpoint").exists()
    assert queue.jobs() == {}
    wait_until(lambda: queue.run("squeue", "-ht", "all", "-j", job, "-o", "%T") == "CANCELLED")
    assert not (tmp_path / "next").exists()


def test_a_timeout_counts_the_wait_in_the_queue(kernel, queue):
    assert "timed out" in kernel.run(f"{ON} --timeout 0.3\n{PENDING}").error
    assert queue.jobs() == {}


@pytest.mark.parametrize("name", ["USR1", "TERM"])
def test_a_signal_for_the_batch_shell_reaches_the_script(kernel, queue, name):
    script = f"#SBATCH --signal=B:{name}@60\ntrap 'echo warned; exit' {name}\n"
    script += "echo ready; sleep 300 & wait"
    cell = kernel.start(f"{ON} --no-raise\n{script}").wait_for("ready")
    queue.run("scancel", "--batch", f"--signal={name}", queue.wait_for("RUNNING"))
    assert "warned" in cell.wait().text


def test_it_says_that_someone_else_cancelled_it(kernel, queue):
    cell = kernel.start(f"{ON}\necho ready; sleep 300").wait_for("ready")
    queue.run("scancel", job := queue.wait_for("RUNNING"))
    assert f"Slurm job {job}: cancelled from outside the notebook" in cell.wait().error


def test_it_says_that_it_ran_out_of_memory(kernel):
    script = "#SBATCH --mem=20\npython -c 'import time; x = b\"x\" * 10**8; time.sleep(300)'"
    assert "out of memory" in kernel.run(f"{ON}\n{script}").error


@pytest.mark.skipif("TRUFFLE_TEST_SLOW" not in os.environ, reason="Slurm takes up to 30 s to look.")
def test_it_says_that_it_reached_its_time_limit(kernel, queue):
    cell = kernel.start(f"{ON}\necho ready; sleep 300").wait_for("ready")
    queue.run("scontrol", "update", f"job={queue.wait_for('RUNNING')}", "EndTime=now+1")
    assert "time limit reached" in cell.wait(120).error


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("\n#SBATCH -p nowhere\ntrue", "Slurm rejected the job: invalid partition"),
        ("\n#SBATCH --nonsense\ntrue", "unrecognized option '--nonsense'"),
        ("\n#SBATCH --array=1-3\ntrue", "cannot be a job array"),
        ("\n#SBATCH -o train.py/no-folder\ntrue", "failed before the script began"),
        (" --tty\ntrue", "Leave out --tty"),
        (" --cwd absent\ntrue", "does not exist"),
    ],
)
def test_what_cannot_start_gets_one_line(kernel, queue, rest, words):
    (line,) = kernel.run(ON + rest).error.splitlines()
    assert words in line
    assert queue.jobs() == {}


def test_a_scheduler_that_is_down_gets_one_line(kernel, queue):
    config = queue.write_config("down.conf")["SLURM_CONF"]
    assert "scheduler does not answer" in kernel.run(f"{ON} --env SLURM_CONF={config}\ntrue").error


def test_a_stop_that_is_not_confirmed_says_how_to_finish_it(kernel, queue, tmp_path):
    config = shutil.copy(queue.env["SLURM_CONF"], tmp_path)
    cell = kernel.start(f"{ON} --grace 0 --env SLURM_CONF={config}\n{PENDING}").wait_for("queue:")
    shutil.copy(queue.write_config("down.conf")["SLURM_CONF"], config)
    cell.press_stop()
    assert f"End it with: scancel {queue.wait_for('PENDING')}" in cell.wait().text


def test_with_no_sbatch_it_says_so(monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(TruffleError, match="sbatch is not on PATH"):
        shell("true", on="slurm")
