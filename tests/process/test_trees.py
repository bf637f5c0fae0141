"""Processes without a keeper end as a command's do."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.process.conftest import TRAINER
from tests.support.size import FULL
from tests.support.trees import TREES
from tests.support.waiting import wait_until
from truffle_magic.process import trees as module
from truffle_magic.process.keeper.portable import PortableProcess
from truffle_magic.process.trees import Trees

TRAIN = f"{sys.executable} -ISu train.py"
USUAL = ["sequence", "double-forked daemon", "worker pool", "ignores INT and TERM"]


def after(seconds):
    deadline = time.monotonic() + seconds
    return lambda: deadline


@pytest.fixture(params=["linux", "portable"])
def _each_platform(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(module, "Platform", PortableProcess)


@pytest.fixture
def trees():
    return Trees()


@pytest.fixture
def spawn(trees, marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(TRAINER)
    processes = []

    def start(script, owner=trees, **options):
        process = subprocess.Popen(
            ["bash", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | marker.env | owner.env,
            bufsize=0,
            **options,
        )
        processes.append(process)
        assert process.stdout.readline() == b"ready\n"
        owner.add(process.pid)
        return process

    yield start
    marker.kill_survivors()
    for process in processes:
        with process:
            pass


@pytest.fixture
def ending(trees):
    """Ends the trees on a thread, and returns once they are waiting for a handler."""
    with ThreadPoolExecutor() as thread:

        def start(**options):
            future = thread.submit(trees.end, lambda: start.deadline, **options)
            wait_until(lambda: trees.waiting)
            return future

        start.deadline = time.monotonic() + 300
        yield start
        start.deadline = 0


@pytest.mark.parametrize(
    "tree",
    [
        pytest.param(name, marks=() if name in USUAL else pytest.mark.full)
        for name in TREES
        if name != "pid hopper"  # Only a keeper, which owns the process group, is sure to catch it.
    ],
)
def test_nothing_is_left(trees, spawn, marker, tree):
    spawn(TREES[tree])
    assert trees.end(after(30)) == []
    assert marker.survivors() == []


@pytest.mark.usefixtures("_each_platform")
def test_a_handler_finishes_then_the_exit_trap_and_nothing_else(trees, spawn):
    child = spawn(f"trap 'echo cleaned' EXIT; timeout 300 {TRAIN} | tee log; echo next")
    assert trees.end(after(30)) == []
    assert child.stdout.read().split() == [b"saving", b"saved", b"cleaned"]


@pytest.mark.usefixtures("_each_platform")
def test_the_orphan_of_a_child_that_has_gone_ends(trees, spawn, marker):
    spawn("setsid sh -c 'echo ready; exec sleep 300' &").wait()
    trees.end(after(30))
    assert marker.survivors() == []


def test_the_grace_ends_with_a_note_and_the_status_stays_with_its_owner(trees, spawn):
    child = spawn(f"exec {TRAIN} never")
    (note,) = trees.end(after(0.7))
    assert note.startswith("Killed python")
    assert child.wait() == -signal.SIGKILL


def test_the_wait_is_named_and_an_earlier_deadline_cuts_it_short(trees, spawn, ending, marker):
    spawn(f"{TRAIN} never; true")
    future = ending()
    assert trees.waiting.deadline == ending.deadline
    assert any(name.startswith("python") for name in trees.waiting.names)
    ending.deadline = time.monotonic()
    assert (future.result(), trees.waiting, marker.survivors()) == ([], None, [])


def test_a_child_added_during_the_wait_is_interrupted_at_once(trees, spawn, ending):
    spawn(f"exec {TRAIN} go")
    future = ending()
    late = spawn(f"exec {TRAIN}")
    assert late.stdout.read() == b"saving\nsaved\n"
    Path("go").touch()
    assert future.result() == []
    again = spawn("echo ready; read")
    trees.end(after(30))
    assert again.poll() is not None


@pytest.mark.usefixtures("_each_platform")
def test_a_group_that_was_interrupted_gets_no_second_interrupt(spawn, ending):
    child = spawn(f"exec {TRAIN} go", process_group=0)
    other = spawn(f"exec {TRAIN}")
    os.killpg(child.pid, signal.SIGINT)
    assert child.stdout.readline() == b"saving\n"
    wait_until(lambda: psutil.Process(child.pid).children())
    wait_until(lambda: not psutil.Process(child.pid).children())
    future = ending(heard=lambda process: process.group == child.pid)
    Path("go").touch()
    assert (future.result(), child.wait(), other.wait()) == ([], 0, 0)


def test_spared_trees_and_those_of_others_run_on(trees, spawn):
    script = "(echo ready; read) && echo alive"
    spared, other, ours = spawn(script), spawn(script, Trees()), spawn(script)
    trees.end(after(30), spare=lambda pid: pid == spared.pid)
    assert ours.poll() is not None
    assert [child.communicate(b"\n")[0] for child in (spared, other)] == [b"alive\n"] * 2


def test_a_worker_that_was_added_ends_though_its_server_is_spared(trees, spawn):
    server = spawn("sleep 300 & echo ready; echo $!; wait; echo alive")
    trees.add(int(server.stdout.readline()))
    trees.end(after(30), spare=lambda pid: pid == server.pid)
    assert server.stdout.read() == b"alive\n"


def test_a_reused_pid_gets_nothing(trees):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as successor:
        trees.add(successor.pid)
        next(iter(trees.roots)).born -= 1
        trees.end(after(0))
    assert successor.returncode == 0


def test_short_lived_children_are_forgotten(trees, spawn):
    lasting = spawn("echo ready; read")
    for _ in range(1000 if FULL else 300):
        with subprocess.Popen(["true"]) as child:
            trees.add(child.pid)
    assert len(trees.roots) < 100
    assert lasting.pid in {root.pid for root in trees.roots}


def test_with_nothing_added_no_process_is_read(trees, monkeypatch):
    monkeypatch.setattr(module, "Platform", None)
    assert trees.end(after(30)) == []


def test_importing_it_does_not_load_psutil(owner):
    code = "import sys, truffle_magic.process.trees; print('psutil' in sys.modules)"
    assert owner(code).said == "False"
