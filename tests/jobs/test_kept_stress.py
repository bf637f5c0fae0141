"""Kernels are killed at random moments around kept jobs."""

import os
import random
import signal
import time
from pathlib import Path

import pytest

from tests.support.size import FULL
from tests.support.waiting import wait_until
from truffle_magic.process.kept.directory import all_kept, find

KILLS = int(os.environ.get("TRUFFLE_TEST_KILLS", 20 if FULL else 2))
# It counts each line in a file first, so the log can be checked against what was printed.
COUNTER = """echo started >> {name}.starts
until [ -e {name}.end ]; do echo $((++n)) >> {name}.lines; echo $n; sleep 0.02; done"""


def cell(name, flags):
    return f"%%shell --keep {name} {flags}\n{COUNTER.format(name=name)}"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch, marker):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    yield
    for job in all_kept():
        job.end(0)
    wait_until(lambda: not marker.survivors())


def finish_and_check(kernel, name, *, by_a_stop):
    job = find(name)
    wait_until(lambda: job.size or job.exit)
    if by_a_stop:
        assert kernel.run(f"%truffle stop {name}").status == "ok"
    else:
        Path(f"{name}.end").touch()
    assert job.gone.join(20)
    assert not job.lost
    assert job.exit.stopped if by_a_stop else job.exit.status == 0
    assert Path(f"{name}.starts").read_text() == "started\n"
    counted, logged = Path(f"{name}.lines").read_text().split(), job.output().split()
    assert logged == counted or (by_a_stop and logged == counted[:-1])


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_no_job_is_lost_doubled_or_unstoppable_and_no_line_is_missing(start_kernel, marker):
    dice, name, was_there, stopping = random.Random(11), None, False, False
    for round_ in range(KILLS + 1):
        kernel = start_kernel(env=marker.env)
        if name:
            assert find(name) or not was_there
            if not stopping:
                assert kernel.run(cell(name, "--bg")).status == "ok"
            finish_and_check(kernel, name, by_a_stop=stopping or dice.random() < 0.5)
        if round_ == KILLS:
            break
        name, moment = f"job-{round_}", dice.choice(["start", "start", "start", "attach", "stop"])
        code, stopping = cell(name, dice.choice(["", "--bg", "--out r"])), moment == "stop"
        kernel.run("%%shell\ntrue")  # Or most kills would fall into the first cell's imports.
        if moment != "start":
            kernel.run(cell(name, "--bg"))
            wait_until(lambda: find(name).size)  # noqa: B023
        kernel.start(f"%truffle stop {name}" if stopping else code)
        time.sleep(dice.random() ** 2 * (0.3 if moment == "start" else 0.03))  # The random moment.
        was_there = bool(find(name))
        dice.choice([os.kill, os.killpg])(kernel.pid, signal.SIGKILL)
        kernel.shutdown(now=False)
