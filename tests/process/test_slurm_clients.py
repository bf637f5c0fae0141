"""A stop of srun, salloc and sbatch in an ordinary script, on a real Slurm."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.slurm import cluster, slurm  # noqa: F401
from tests.support.waiting import wait_until
from truffle_magic.process.trees import Trees

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("slurm")]
READY = "ready\n"  # And not salloc's "ready for job".
WAITS = "sh -c 'echo ready; exec sleep 300'"


@pytest.fixture
def queue(request):
    return request.getfixturevalue("slurm")


@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("srun sleep 300", "RUNNING"),
        ("srun -p closed sleep 300", "PENDING"),
        ("srun -p closed sleep 300 & wait", "PENDING"),
        ("salloc sleep 300", "RUNNING"),
        ("salloc -p closed sleep 300", "PENDING"),
        ("sbatch --wait --wrap 'sleep 300'", "RUNNING"),
        ("id=$(sbatch -W --parsable -p closed --array 1-3 --wrap 'sleep 300')", "PENDING"),
    ],
)
def test_a_stop_ends_the_job(run, queue, marker, script, state):
    command = run(f"{script}\ntouch next")
    queue.wait_for(state)
    assert command.stop().notes == ()
    assert command.text.count("queued and waiting") <= 1
    assert queue.jobs() == {}
    assert not Path("next").exists()
    wait_until(lambda: not marker.survivors())


@pytest.mark.parametrize("script", ["srun {}", "salloc srun {} | tee log", "salloc {}"])
def test_a_program_saves_before_its_job_ends(run, queue, script):
    command = run(script.format("python train.py")).until(READY).stop()
    assert Path("checkpoint").read_text() == "whole"
    assert "saved" in command.text
    assert (queue.jobs(), command.notes) == ({}, ())


@pytest.mark.parametrize("script", ["srun {}", "salloc srun {}", "salloc {}"])
@pytest.mark.parametrize("gently", [True, False])
def test_a_kill_ends_the_job_too(run, queue, marker, script, gently):
    command = run(script.format("python train.py never")).until(READY)
    if gently:
        command.signal.abort()
        command.until("saving")
    command.end(0)
    assert command.finish().notes == ()
    assert queue.jobs() == {}
    wait_until(lambda: not marker.survivors())


def test_the_kernel_s_death_ends_the_job(owner, queue):
    kernel = owner("Command(CommandSpec('srun sleep 300', env=env)); print('started')")
    queue.wait_for("RUNNING")
    kernel.kill()
    wait_until(lambda: not queue.jobs())


def test_in_the_kernel_s_own_allocation_only_the_cell_s_step_ends(run, queue):
    queue.run("salloc", "--no-shell", "--ntasks=2")
    (job,) = queue.jobs()
    other, ours = (run(f"srun --overlap {WAITS}", env={"SLURM_JOB_ID": job}).until() for _ in "12")
    assert ours.stop().notes == ()
    assert other.exit is None
    other.end(0)
    other.finish()
    assert queue.jobs() == {job: "RUNNING"}


@pytest.mark.parametrize("script", ["{queue}; {wait}", "{wait} >id & {then}; {queue}; wait"])
def test_a_job_that_a_finished_sbatch_queued_is_left_alone(run, queue, script):
    submit = "sbatch -p closed --wrap 'sleep 300'"
    then = "until [ -s id ]; do sleep 0.01; done"
    command = run(script.format(queue=f"{submit} >kept", wait=f"{submit} --wait", then=then))
    wait_until(lambda: len(queue.jobs()) == 2 and Path("kept").read_text())
    wait_until(lambda: "Submitted" in command.text or Path("id").exists())
    command.stop()
    assert list(queue.jobs()) == Path("kept").read_text().split()[-1:]


def test_a_stop_that_slurm_does_not_confirm_says_how_to_finish_it(run, queue, tmp_path):
    config = tmp_path / "slurm.conf"
    config.write_text(Path(queue.env["SLURM_CONF"]).read_text())
    command = run("sbatch -W -p closed --wrap true", env={"SLURM_CONF": str(config)})
    job = command.until("Submitted").text.split()[-1]
    config.write_text(Path(queue.write_config("down.conf")["SLURM_CONF"]).read_text())
    command.end(0)
    (note,) = command.finish().notes
    assert note.endswith(f"may live on. End it with: scancel {job}")


def test_srun_that_python_started_saves_and_ends(run, queue):
    trees = Trees()
    argv = ["srun", "python", "-u", "train.py"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=os.environ | trees.env) as srun:
        trees.add(srun.pid)
        assert srun.stdout.readline().startswith(b"ready")
        deadline = time.monotonic() + 60
        assert trees.end(lambda: deadline) == []
    assert Path("checkpoint").exists()
    assert queue.jobs() == {}
