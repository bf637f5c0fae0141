import contextlib
import random
import time

import psutil
import pytest

from tests.support.size import FULL
from tests.support.trees import TREES
from tests.support.waiting import wait_until

ABORTED = "Aborted: Operation aborted"
KEPT_LOGS = 200
FOOTPRINT = """(
    __import__('threading').active_count(),
    len(get_ipython().kernel.comm_manager.comms), repr(__import__('signal').getsignal(2)),
)"""


def footprint(kernel):
    return kernel.value(FOOTPRINT), kernel.count_descriptors()


def marked_sleeps(marker):
    return sum(process.cmdline() == ["sleep", "300"] for process in marker.survivors())


def _parent(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.parent()


def marker_finds_the_tree(kernel, marker):
    """Whether it finds all that is below the keeper. If not, finding none later proves nothing."""
    found = set(kernel.children())
    tree = {child for child in found if _parent(child) in found}
    marked = set(marker.survivors())
    lasting = tree & set(kernel.children())
    return lasting and lasting <= marked


@pytest.mark.parametrize("tree", TREES)
def test_nothing_is_left_when_the_kernel_is_idle(kernel, marker, tree):
    cell = kernel.start(f"%%shell --env {marker.name}={marker.value}\n{TREES[tree]}")
    cell.wait_for("ready")
    wait_until(lambda: marker_finds_the_tree(kernel, marker), "the marker to find the tree")
    kernel.interrupt()
    assert cell.wait().error == ABORTED
    assert marker.survivors() == []


def test_stopped_cell_fails_though_the_shell_exits_0(any_kernel, press, tmp_path):
    cell = any_kernel.start("%%shell --out r\ntrap 'exit 0' INT TERM; echo ready; sleep 60")
    queued = any_kernel.start("open('queued', 'w')")
    cell.wait_for("ready")
    press(cell)
    assert cell.wait().error == ABORTED
    assert cell.text == "ready\n[interrupted]"
    assert queued.wait().status == "aborted"
    assert any_kernel.value("r.output, r.stopped") == ("ready\n", True)


def test_blocking_form_stops_too(kernel, press):
    cell = kernel.start("get_ipython().run_cell_magic('shell', '', 'echo ready; sleep 60')")
    cell.wait_for("ready")
    press(cell)
    assert cell.wait().error == ABORTED


def test_double_click_spares_the_checkpoint_and_skips_the_next_command(kernel, train, tmp_path):
    cell = kernel.start(f"%%shell\ntrap 'touch exit-trap' EXIT\n{train}\ntouch next")
    cell.wait_for("training")
    cell.click("Stop")
    kernel.interrupt()
    cell.wait_for("Waiting for python")
    assert cell.buttons == ["Kill now"]
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == ABORTED
    assert (tmp_path / "checkpoint").read_text() == "whole"
    assert (tmp_path / "exit-trap").exists()
    assert not (tmp_path / "next").exists()


def test_later_press_kills_at_once(any_kernel, press, train):
    cell = any_kernel.start(f"%%shell --grace 300\n{train}")
    cell.wait_for("training")
    press(cell)
    cell.wait_for("(299 s)")  # The countdown: by now this is no double click.
    assert any_kernel.children()
    press(cell, "Kill now")
    assert cell.wait().error == ABORTED
    assert any_kernel.children() == []


@pytest.mark.parametrize("ending", ["restart", "kill"])
def test_cell_and_job_end_with_the_kernel(start_kernel, marker, ending):
    kernel = start_kernel()
    script = f"--env {marker.name}={marker.value}\necho ready; sleep 300"
    kernel.run(f"%%shell --bg {script}").wait_for("ready")
    kernel.run("import multiprocessing; pool = multiprocessing.Pool(2)")
    workers = [psutil.Process(pid) for pid in kernel.value("[p.pid for p in pool._pool]")]
    kernel.start(f"%%shell {script}").wait_for("ready")
    wait_until(lambda: marked_sleeps(marker) == 2, "the marker to find both commands")
    getattr(kernel, ending)()
    try:
        wait_until(lambda: not marker.survivors(), "the commands to end")
    finally:
        for worker in filter(psutil.Process.is_running, workers):
            worker.kill()


@pytest.mark.soak
def test_starts_and_stops_at_random_moments_leave_nothing(start_kernel, marker, tmp_path):
    kernel, chance = start_kernel(env={"TMPDIR": tmp_path}), random.Random(7)
    magic = f"%%shell --env {marker.name}={marker.value}"
    kernel.run("%%shell\ntrue")
    kernel.wait_for_views_to_rest()
    before = footprint(kernel)
    first = kernel.start(f"{magic}\nsetsid sleep 300 & wait")
    wait_until(lambda: marked_sleeps(marker) == 1, "the marker to find the command")
    kernel.interrupt()
    assert first.wait().error == ABORTED
    scripts = ["true", "sleep 300", "yes", "sleep 300 & sleep 300 | cat", "setsid sleep 300 & wait"]
    for _ in range(200 if FULL else 20):
        cell = kernel.start(f"{magic}\n{chance.choice(scripts)}")
        kernel.wait(lambda cell=cell: cell.outputs or cell.done, lambda: "the cell to start")
        for _ in range(chance.choice([1, 1, 2])):
            time.sleep(chance.random() * 0.02)  # The moment is the input here, not a wait.
            kernel.interrupt()
        assert cell.wait().error in (ABORTED, None)
        kernel.forget()
    assert kernel.children() == []
    assert 0 < len(list(tmp_path.rglob("*.log"))) <= KEPT_LOGS + 1
    wait_until(lambda: footprint(kernel) == before, "threads and descriptors to settle")
