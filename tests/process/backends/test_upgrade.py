"""Kept jobs that the release's own code started, after the package is replaced under them."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil
import pytest

import truffle_magic
from tests.support.waiting import wait_until
from truffle_magic import shell
from truffle_magic.cli import main
from truffle_magic.process.kept.directory import find
from truffle_magic.process.orphans import orphan_records

RELEASE = "2f3c413"
PACKAGE = Path(truffle_magic.__file__).parent
GATED = "echo run >> starts; echo ready; until [ -e go ]; do sleep 0.02; done; echo done; exit 3"
START = """
import truffle_magic
assert truffle_magic.__file__.startswith({folder!r})
truffle_magic.shell({script!r}, keep="train", bg=True, **{options!r})
"""

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def archive():
    argv = ["git", "-C", PACKAGE.parent, "archive", RELEASE, PACKAGE.name]
    if not shutil.which("git") or (done := subprocess.run(argv, capture_output=True)).returncode:
        pytest.skip(f"This needs a git clone that has the commit {RELEASE}.")
    return done.stdout


@pytest.fixture
def options(there, marker):
    return there | {"env": there["env"] | marker.env}


@pytest.fixture
def site(archive, tmp_path):
    """Where the release is installed."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path / "site", filter="data")
    return tmp_path / "site"


def upgrade(site, keeper):
    if keeper:  # In its first moments, it imports what a stop needs.
        wait_until(lambda: list(site.rglob("own_tree.*.pyc")))
        wait_until(lambda: psutil.Process(keeper).status() == psutil.STATUS_SLEEPING)
    shutil.rmtree(site / PACKAGE.name)
    shutil.copytree(PACKAGE, site / PACKAGE.name)


@pytest.fixture
def start_then_upgrade(site, keep, options):
    def start(script):
        code = START.format(folder=str(site), script=script, options=options)
        env = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run([sys.executable, "-c", code], env=env, check=True)
        job = find("train").until()
        upgrade(site, keeper=None if options["on"] else job.pid)
        return job

    return start


def test_it_is_listed_and_followed_to_its_end(start_then_upgrade, options, capsys):
    start_then_upgrade(GATED)
    assert main(["jobs"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["train", "running"]
    job = shell(GATED, keep="train", bg=True, **options)
    Path("go").touch()
    assert main(["attach", "train"]) == 3
    assert capsys.readouterr().out == job.wait().output == "ready\ndone\n"
    assert Path("starts").read_text() == "run\n"


def test_it_is_stopped_and_gets_to_save(start_then_upgrade, marker):
    job = start_then_upgrade("python train.py")
    argv = [sys.executable, "-m", "truffle_magic.cli", "stop", "train"]
    subprocess.run(argv, check=True)
    assert job.finish().exit.stopped
    assert Path("checkpoint").read_text() == "whole"
    wait_until(lambda: not marker.survivors())


def test_one_on_another_machine_is_found_after_this_one_restarts(start_then_upgrade, there, keep):
    if not there["on"]:
        pytest.skip("A restart ends a job on this machine.")
    job = start_then_upgrade(GATED)
    psutil.Process(job.pid).parent().terminate()
    job.finish().mark_seen()
    again = keep(GATED, wants_result=True, **there).command.until()
    Path("go").touch()
    assert (again.finish().exit.status, again.stdout()) == (3, "ready\ndone\n")
    assert Path("starts").read_text() == "run\n"


def test_a_plain_job_still_saves_when_its_old_kernel_goes(site, run, owner, marker):
    kernel = owner(
        f"import sys; sys.path.insert(0, {str(site)!r})\n"
        "for name in [each for each in sys.modules if 'truffle' in each]: del sys.modules[name]\n"
        "from truffle_magic.process.command import Command\n"
        "job = Command('python train.py', env=env, log_name='1')\n"
        "while 'ready' not in job.output(): time.sleep(0.01)\n"
        "print(job.pid)"
    )
    upgrade(site, keeper=int(kernel.said))
    kernel.kill()
    (record,) = wait_until(lambda: [each for each in orphan_records() if each.exit])
    assert Path(record.log_path).read_text().startswith("ready\nsaving\nsaved\n")
