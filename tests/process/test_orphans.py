"""A plain job whose kernel goes."""

import json
import os
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper import orphan
from truffle_magic.process.orphans import orphan_records

KEY = "sk-0123456789abcdefghij"
SLOW = "trap 'echo saving; sleep 1.3; seq 300000; touch saved; exit 7' INT; echo ready; sleep 300"


def start(owner, script, options=""):
    return owner(
        "from truffle_magic.core.limits import Limits\n"
        f"spec = CommandSpec({script!r}, env=env | {{'MY_KEY': {KEY!r}}}, {options})\n"
        "job = Command(spec, job_name='3')\n"
        "while 'ready' not in job.output(): time.sleep(0.01)\n"
        "print(job.log_path)"
    )


def ended():
    return wait_until(lambda: [job for job in orphan_records() if job.exit])[0]


@pytest.mark.parametrize(
    ("killed", "options"), [(True, ""), (False, "wants_result=True, stdin=True")]
)
def test_it_gets_its_grace_and_the_next_kernel_learns_how_it_ended(
    run, owner, marker, monkeypatch, killed, options
):
    kernel = start(owner, f": {KEY}\n{SLOW}", options)
    kernel.kill() if killed else kernel.communicate("\n")
    assert wait_until(orphan_records)[0].exit is None
    job = ended()
    assert (job.name, job.title, job.exit) == ("3", ": [masked:MY_KEY]", Exit(7, stopped=True))
    assert (job.log_path, job.killed) == (kernel.said, False)
    assert job.ended > job.started + 1.3
    lines = Path(job.log_path).read_text().splitlines()
    assert lines[:-1] == ["ready", "saving", *map(str, range(1, 300001))]
    assert lines[-1] == "[the kernel has gone] [interrupted] [exit status 7]"
    wait_until(lambda: not marker.survivors())
    monkeypatch.chdir("..")
    assert orphan_records() == []


def test_one_that_outlasts_its_grace_is_killed_and_its_log_stays_capped(run, owner, marker):
    limits = "limits=Limits(grace=0.3, max_log_bytes=1000, max_log_tail_bytes=100)"
    flood = "import signal as s, os; s.signal(2, lambda *_: os.system('yes'))\n"
    flood += "print('ready'); s.pause()"
    start(owner, f'python -c "{flood}"', limits).kill()
    job = ended()
    assert job.killed
    assert os.path.getsize(job.log_path) < 1200
    wait_until(lambda: not marker.survivors())


def test_a_job_that_ends_before_its_kernel_leaves_nothing(run, owner, marker):
    kernel = owner("j = Command(CommandSpec('true'), job_name='1'); j.join(); print(j.log_path)")
    kernel.communicate("\n")
    assert orphan_records() == []
    assert not Path(kernel.said).parent.exists()


def test_old_records_go_with_their_private_logs_only(tmp_path, monkeypatch):
    monkeypatch.setattr(orphan, "MAX_RECORDS", 1)
    (folder := tmp_path / "former").mkdir()
    for number, cap in enumerate([[9, 9], None, [9, 9]]):
        (log := tmp_path / f"{number}.log").touch()
        (folder / f"{number}.json").write_text(json.dumps({"log": str(log), "cap": cap}))
    orphan.prune(str(folder))
    assert os.listdir(folder) == ["2.json"]
    assert sorted(log.name for log in tmp_path.glob("*.log")) == ["1.log", "2.log"]
