"""A Slurm job while its scheduler is busy or down, and how often that is asked."""

import os
import shutil
import signal
import time
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from tests.support.waiting import wait_until
from truffle_magic.cli import main
from truffle_magic.process.backends.slurm import polling
from truffle_magic.process.backends.slurm.scheduler import parse
from truffle_magic.process.exit import Exit

full = pytest.mark.full
PENDING = "#SBATCH --partition=closed\ntrue"
GATED = "echo run >> starts; echo ready; until [ -e go ]; do sleep 0.05; done"


@pytest.fixture
def wrap(slurm, tmp_path, monkeypatch):
    """Puts lines of bash before one of Slurm's programs, which they know as $real."""
    (folder := tmp_path / "bin").mkdir()
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", f"{folder}:{path}")

    def wrap(program, lines):
        real = shutil.which(program, path=path)
        script = f'#!/bin/bash\nreal={real}; cd {tmp_path}\n{lines}\nexec "$real" "$@"\n'
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)

    yield wrap
    shutil.rmtree(folder)


LISTINGS = {  # As each printed them.
    "22.05": """\
3|PENDING|closed|0|PartitionDown|/tmp/batch-1
1|FAILED|main|768|NonZeroExitCode|/tmp/batch-1
2|FAILED|main|15|JobLaunchFailure|/tmp/batch-1
""",
    "24.11": """\
3|PENDING|closed|0:0|PartitionDown|/tmp/batch-1
1|FAILED|main|3:0|NonZeroExitCode|/tmp/batch-1
2|FAILED|main|0:15|RaisedSignal:15(Terminated)|/tmp/batch-1
""",
}


@pytest.mark.parametrize("version", LISTINGS)
def test_the_listings_of_both_versions_read_alike(version):
    rows = [(row.job, row.state, row.status) for row in parse(LISTINGS[version])]
    assert rows == [("3", "PENDING", 0), ("1", "FAILED", 3), ("2", "FAILED", 143)]


def test_an_hour_of_wanting_news_asks_twice_a_minute(tmp_path, monkeypatch):
    start, allowed = time.time(), 0
    with open(tmp_path / "turn", "ab") as turn:
        for second in range(1, 3601, 7):
            monkeypatch.setattr(polling, "time", Mock(time=lambda now=start + second: now))
            allowed += polling._spend(turn.fileno())
    assert allowed == 2 * 60 + polling.BURST - 1


@full
def test_many_jobs_kept_or_not_share_their_questions(run, keep, slurm, wrap):
    wrap("squeue", 'echo "$*" >> questions')
    began = time.monotonic()
    jobs = [keep(PENDING, f"k{n}", on="slurm").command for n in range(6)]
    jobs += [run(PENDING, on="slurm") for _ in range(6)]
    wait_until(lambda: all("partition is down" in job.status for job in jobs))
    allowed = polling.BURST + (time.monotonic() - began) / polling.SECONDS_PER_QUESTION
    assert len(Path("questions").read_text().splitlines()) <= allowed


@full
def test_in_an_outage_it_is_unknown_is_not_doubled_and_still_gets_to_save(
    keep, slurm, start_kernel, capsys
):
    kernel, code = start_kernel(), "%%shell --on slurm --keep train --bg --job j\npython train.py"
    cell = kernel.run(code).wait_for("ready")
    (queued,) = slurm.jobs()
    with slurm.outage():
        kernel.run("%truffle stop train")
        wait_until(lambda: "unknown" in kernel.run("%truffle jobs").text)
        cell.wait_for("unknown")
        assert main(["jobs"]) == 0
        assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["train", "unknown:"]
        assert "unknown" in kernel.run(code).text
    assert kernel.value("j.wait().stopped")
    assert Path("checkpoint").exists()
    assert int(slurm.run("sbatch", "--parsable", "--wrap=true")) == int(queued) + 1


@full
def test_a_kept_job_that_was_given_up_in_an_outage_is_found_again(keep, slurm):
    job = keep(GATED, on="slurm").command.until()
    with slurm.outage():
        job.end(0)
        assert str(job.finish().exit) == "unknown"
    job.mark_seen()
    edited = keep(f"{GATED}; true", on="slurm").command.finish()
    assert "another script" in edited.exit.problem
    edited.mark_seen()
    again = keep(GATED, on="slurm").command.until()
    Path("go").touch()
    assert again.finish().exit == Exit(0)
    assert Path("starts").read_text() == "run\n"


@full
def test_silence_ends_no_job_and_a_script_s_own_end_needs_no_scheduler(run, slurm):
    running = run(GATED, on="slurm").until()
    pending = run(PENDING, on="slurm")
    slurm.wait_for("PENDING")
    with slurm.outage():
        wait_until(lambda: all(job.status.startswith("unknown") for job in (running, pending)))
        Path("go").touch()
        assert running.finish().exit == Exit(0)
        assert pending.exit is None
    assert pending.stop().exit.stopped


@full
@pytest.mark.parametrize("how", [{"on": "slurm"}, {}], ids=["on slurm", "srun"])
def test_a_signal_that_fails_is_sent_again(run, slurm, wrap, how):
    wrap("scancel", "[ -e failed ] || { touch failed; echo 'scancel: error: busy' >&2; exit 1; }")
    job = run("python train.py" if how else "srun python train.py", **how).until().stop()
    assert "saved" in job.text
    assert Path("failed").exists()
    assert slurm.jobs() == {}


@full
def test_a_job_whose_sbatch_timed_out_is_found(run, slurm, wrap):
    wrap("sbatch", '"$real" "$@"; echo $? > sbatch; exit "$(cat sbatch)"')
    controller = psutil.Process(slurm.controller.pid)
    controller.send_signal(signal.SIGSTOP)
    try:
        job = run(PENDING, on="slurm")
        wait_until(lambda: job.status.startswith("unknown"))
    finally:
        controller.send_signal(signal.SIGCONT)
    assert Path("sbatch").read_text() == "1\n"
    wait_until(lambda: job.exit or "partition is down" in job.status)
    (queued,) = slurm.jobs()
    assert job.stop().notes == (f"Slurm job {queued} was cancelled.",)
    assert slurm.jobs() == {}


@full
def test_an_sbatch_that_timed_out_and_made_no_job_says_so(run, wrap):
    wrap("sbatch", "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1")
    assert "too busy" in run("true", on="slurm").finish().exit.problem


@full
def test_a_job_that_slurm_has_forgotten_has_ended(run, wrap):
    wrap("sbatch", "echo 4242; exit")
    assert "no longer knows" in run("true", on="slurm").finish().exit.reason


@full
def test_a_job_that_requeues_itself_is_followed_through_its_next_run(run, slurm):
    script = '[ "$SLURM_RESTART_COUNT" ] && echo again || scontrol requeue "$SLURM_JOB_ID"'
    job = run(script, on="slurm", env={"SECONDS": "60"})
    wait_until(lambda: job.exit or "start time" in job.status)
    assert job.exit is None
    # Not at once: slurmd refuses a job in the second in which it killed it.
    slurm.run("scontrol", "update", f"job={slurm.wait_for('PENDING')}", "StartTime=now+2")
    assert job.finish().exit == Exit(0)
