"""Snapshots as macOS takes them, imitated on Linux, and the fence without Landlock."""

import os
import sys

import pytest

from tests.support import mac
from tests.support.project import bash, python, until
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It imitates another system.")
LARGE = os.urandom(3 << 20)


def test_clones_cover_more_than_could_be_copied_or_held_open(project):
    mac.imitate(project.kernel)
    before = project.make({"big": LARGE} | {f"images/{n}": str(n) for n in range(600)})
    project.config(max_snapshot_bytes=1 << 20)
    cell = project.turn(bash("echo > big; rm -r images"), allow_stdin=False)
    assert "wrote big; removed 600 files in images/" in cell.text
    project.truffle("undo")
    assert project.state() == before


@pytest.mark.full
def test_volume_without_clones_is_copied_or_the_call_is_refused(project):
    mac.imitate(project.kernel, clones=False)
    before = project.make({"big": LARGE})
    project.config(max_snapshot_bytes=1 << 20)
    assert "would have to be copied" in project.turn(bash("rm big"), allow_stdin=False).results[0]
    project.config(max_snapshot_bytes=1 << 30)
    project.turn(bash("rm big"))
    project.truffle("undo")
    assert project.state() == before


@pytest.mark.full
def test_what_the_page_and_the_users_job_write_during_a_call_stays(project):
    mac.imitate(project.kernel)
    project.make({"notes.txt": "old"})
    project.kernel.run(f"%%shell --bg\n{until('../go')}; echo 1 > checkpoint")
    cell = project.start(bash(f"touch ../tmp/ready; {until('checkpoint')}"))
    wait_until((project / "../tmp/ready").exists)
    project.make({"notes.txt": "typed", "../go": ""})
    project.finish(cell)
    project.truffle("undo")
    assert (project / "notes.txt").read_text() == "typed"
    assert (project / "checkpoint").exists()


@pytest.mark.full
def test_without_landlock_the_first_command_asks_and_python_stays_fenced(own_project):
    project = own_project
    project.kernel.run_silently(
        "from truffle_magic.process import landlock; landlock.is_available = lambda: False"
    )
    calls = bash("touch a"), python("!touch a"), python("import os; os.system('touch a')")
    cell = project.turn(*calls, python("a = 1 != 2; a"), allow_stdin=False)
    assert all("Truffle.require_fence" in result for result in cell.results[:3])
    assert (cell.results[3], project.state()) == ("True", {})
    cell = project.start(*calls)
    assert "cannot keep the agent's commands inside" in cell.wait_for_input()
    cell.answer("y")
    project.finish(cell)
    assert (project / "a").exists()
    assert "Outside the project" in project.turn(python("open('../outside/a', 'w')")).results[0]
    project.model.allow_rejections = True
    assert "but not commands" in project.truffle("doctor")
