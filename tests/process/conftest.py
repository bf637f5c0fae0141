import os
import subprocess
import sys

import pytest

from tests.support.trees import Marker
from tests.support.waiting import wait_until
from truffle_magic.core.limits import Limits
from truffle_magic.process import spawn, trees
from truffle_magic.process.command import Command
from truffle_magic.process.keeper.portable import PortableProcess
from truffle_magic.process.kept import directory
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.kept.directory import all_kept, start_or_attach
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope

# Saves slowly enough for a second signal or a dead reader to cut it short.
TRAINER = """
import pathlib, subprocess, sys, time
try:
    sys.stdout.write("ready\\n")  # In one write, which a stop cannot cut in two.
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print("saving")
    subprocess.run(["sleep", "0.3"], check=True)
    while len(sys.argv) > 1 and not pathlib.Path(sys.argv[1]).exists():
        time.sleep(0.01)
    print("saved")
    pathlib.Path("checkpoint").write_text("whole")
"""


class Steps:
    def watch(self):
        self.scope = Scope(self.grace)
        self.signal = self.scope.signal
        self.scope.add(self)

    @property
    def text(self):
        return self.tail(2000, 50_000).text

    def until(self, text="ready"):
        wait_until(lambda: self.exit or text in self.text)
        assert text in self.text
        return self

    def stop(self):
        self.signal.abort()
        return self.finish()

    def finish(self):
        wait_until(lambda: self.exit)
        return self


class Run(Steps, Command):
    def __init__(self, script, job_name=None, **options):
        super().__init__(CommandSpec(script, **options), job_name=job_name)
        self.watch()


class KeptRun(Steps, KeptCommand):
    def __init__(self, path, record):
        super().__init__(path, record)
        self.watch()


def outcome(found):
    """What `start_or_attach` found, in a word."""
    job = found.command
    if found.started:
        return "started"
    if job.lost or job.gone.reached:
        return "lost" if job.lost else "ended"
    return "elsewhere" if job.elsewhere else "differs" if found.changed else "attached"


@pytest.fixture
def like_macos(monkeypatch, tmp_path_factory):
    """No /proc, pidfds or subreaper of our own, and the bash that TRUFFLE_TEST_OLD_BASH names."""
    monkeypatch.setattr(spawn, "SYSTEM", "portable")
    monkeypatch.setattr(trees, "Platform", PortableProcess)
    if bash := os.environ.get("TRUFFLE_TEST_OLD_BASH"):
        folder = tmp_path_factory.mktemp("bin")
        (folder / "bash").symlink_to(bash)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(autouse=True)
def _all_like_macos(request):
    if os.environ.get("TRUFFLE_TEST_LIKE_MACOS"):
        request.getfixturevalue("like_macos")


@pytest.fixture
def marker():
    marker = Marker()
    yield marker
    marker.kill_survivors()


@pytest.fixture
def run(marker, tmp_path, monkeypatch):
    """Starts a command in a scratch folder, with a grace period that outlasts the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    (tmp_path / "train.py").write_text(TRAINER)
    runs = []

    def start(script, env={}, limits={}, **options):  # noqa: B006
        limits = Limits(**{"grace": 300, **limits})
        runs.append(Run(script, env={**marker.env, **env}, limits=limits, **options))
        return runs[-1]

    yield start
    for each in runs:
        each.scope.kill()
        each.join()


@pytest.fixture
def keep(run, marker, monkeypatch):
    """`start_or_attach`, in the same scratch folder."""
    monkeypatch.setattr(directory, "KeptCommand", KeptRun)

    def start(script, name="train", env={}, limits={}, **options):  # noqa: B006
        limits = Limits(**{"grace": 300, **limits})
        env = {**marker.env, **env}
        return start_or_attach(CommandSpec(script, keep=name, env=env, limits=limits, **options))

    yield start
    for job in all_kept(everywhere=True):
        job.end(0)
        assert job.elsewhere or job.gone.join(20)


@pytest.fixture(params=["plain", pytest.param("kept", marks=pytest.mark.full)])
def either(request, run, keep):
    def kept(script, **options):
        return keep(script, name=f"job-{os.urandom(4).hex()}", **options).command

    return run if request.param == "plain" else kept


@pytest.fixture
def owner(marker, tmp_path):
    """Starts a Python process that stands for a kernel, and returns once it prints a line."""
    processes, family = [], Marker("TRUFFLE_TEST_OWNER")

    def start(code):
        prelude = (
            "import os, subprocess, time\n"
            "from truffle_magic.process import spawn\n"
            "from truffle_magic.process.command import Command\n"
            "from truffle_magic.process.spec import CommandSpec\n"
            f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}\n"
            f"env = {marker.env!r}\n"
        )
        process = subprocess.Popen(
            [sys.executable, "-uc", f"{prelude}{code}\ninput()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | family.env,
        )
        processes.append(process)
        process.said = process.stdout.readline().strip()
        assert process.said
        return process

    yield start
    for process in processes:
        with process:
            process.kill()
    family.kill_survivors()
