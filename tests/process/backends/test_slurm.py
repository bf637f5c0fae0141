"""`%%shell --on slurm`, in a real kernel and on a real Slurm."""

import os
import shutil
import time
from pathlib import Path

import pytest

from tests.process.conftest import TRAINER
from tests.support.slurm import cluster, slurm  # noqa: F401
from tests.support.waiting import wait_until
from truffle_magic.core.errors import TruffleError
from truffle_magic.process import places
from truffle_magic.process.places.tree import PlacedTree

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


def test_it_runs_with_its_directives_values_and_folder(kernel, tmp_path):
    folder = tmp_path / "a b%j'$(x)"
    folder.mkdir()
    kernel.run("v = '--x; $(touch hacked)\\n\"'")
    cell = kernel.run(
        f'{ON} --var v --env E=1 --cwd "{folder}" --out r --no-raise\n#SBATCH -J mine -c 2\n'
        'echo "$SLURM_JOB_NAME $SLURM_CPUS_PER_TASK $E $v"; pwd >&2; exit 3'
    )
    assert cell.status == "ok", cell
    assert kernel.value("r.stdout").strip() == 'mine 2 1 --x; $(touch hacked)\n"'
    assert kernel.value("r.stderr").strip() == str(folder)
    assert "exit status 3" in cell.text
    assert list(folder.iterdir()) == []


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


@pytest.mark.parametrize("script", ["python train.py", "srun python train.py & wait"])
def test_a_stop_lets_it_save_and_then_cancels_it(kernel, queue, tmp_path, script):
    cell = kernel.start(f"{ON}\n{script}\ntouch next").wait_for("ready")
    job = queue.wait_for("RUNNING")
    cell.press_stop()
    assert "saved" in cell.wait().text
    assert (tmp_path / "checkpoint").exists()
    assert queue.jobs() == {}
    wait_until(lambda: queue.run("squeue", "-ht", "all", "-j", job, "-o", "%T") == "CANCELLED")
    assert not (tmp_path / "next").exists()


def test_kill_now_does_not_wait_for_the_checkpoint(kernel, queue):
    cell = kernel.start(f"{ON} --grace 300\npython train.py never").wait_for("ready")
    pressed = cell.press_stop()
    cell.wait_for("saving").wait_for("Waiting for Slurm job")
    # A press within half a second of the first counts as the same one.
    wait_until(lambda: time.perf_counter() - pressed > 0.6)
    cell.press_stop("Kill now")
    cell.wait()
    assert queue.jobs() == {}


def test_a_timeout_cancels_it(kernel, queue):
    assert "timed out" in kernel.run(f"{ON} --timeout 0.3\n{PENDING}").error
    assert queue.jobs() == {}


def test_a_signal_for_the_batch_shell_reaches_the_script(kernel, queue):
    script = "trap 'echo warned; exit' USR1; echo ready; sleep 300 & wait"
    cell = kernel.start(f"{ON} --no-raise\n{script}").wait_for("ready")
    queue.run("scancel", "--batch", "--signal=USR1", queue.wait_for("RUNNING"))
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
        ("\n#SBATCH -o no/such/folder\ntrue", "failed before the script began"),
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
        places.prepare("slurm", "true")


def test_the_kernel_s_death_ends_a_plain_job_and_spares_a_kept_one(start_kernel, queue, tmp_path):
    kept = f"{ON} --keep fit\necho first; until [ -e go ]; do sleep 0.05; done; echo last"
    kernel = start_kernel(env=queue.env)
    kernel.run(f"{ON} --bg\npython train.py").wait_for("ready")
    kernel.start(kept).wait_for("first")
    kernel.kill()
    wait_until(lambda: len(queue.jobs()) == 1)
    assert Path(tmp_path, "checkpoint").exists()
    cell = start_kernel(env=queue.env).start(kept).wait_for("first")
    assert len(queue.jobs()) == 1
    (tmp_path / "go").touch()
    assert "first\nlast" in cell.wait().text


def test_a_kept_job_is_found_again_after_this_machine_shuts_down(queue, tmp_path):
    def follow():
        launch = places.prepare("slurm", script, str(tmp_path))
        tree = PlacedTree(launch, grace=5, timeout=None, tty=False, apart=False, keep="ab12")
        return tree, []

    script = "echo $SLURM_JOB_ID; until [ -e go ]; do sleep 0.05; done"
    before, _ = follow()
    job = queue.wait_for("RUNNING")
    before.leave()
    assert before.pump(lambda *_: None).lost
    (tmp_path / "go").touch()
    after, output = follow()
    assert after.pump(lambda data, *_: output.append(data)).status == 0
    assert b"".join(output).decode().split() == [job]
    for tree in (before, after):
        tree.release(lambda: None)
