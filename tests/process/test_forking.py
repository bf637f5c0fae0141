"""A forked keeper is as good as a fresh one."""

import os
import resource

import psutil
import pytest

from tests.support.trees import is_forker
from tests.support.waiting import wait_until
from truffle_magic.process.forking import dismiss_forker


@pytest.fixture
def forker(run):
    for _ in range(2):
        command = run("echo ready; sleep 300").until()
        parent = psutil.Process(command.pid).parent()
        command.stop()
    assert is_forker(parent, os.getpid())
    return parent


def test_command_inherits_what_has_changed_since_the_forker_started(run, forker, monkeypatch):
    assert "HOME" not in forker.environ()
    monkeypatch.setenv("ADDED", "é")
    monkeypatch.delenv("HOME")
    assert run('echo "$ADDED ${HOME-unset}"').finish().text == "é unset\n"
    mask, files = os.umask(0o027), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (333, files[1]))
    try:
        assert run("umask; ulimit -n").finish().text == "0027\n333\n"
    finally:
        os.umask(mask)
        resource.setrlimit(resource.RLIMIT_NOFILE, files)


def test_command_gets_none_of_the_forkers_descriptors(run, forker):
    assert run("ls /proc/$$/fd; :").finish().text.split() == ["0", "1", "2"]


@pytest.mark.parametrize("victim", ["forker", "spare"])
def test_killing_an_idle_process_harms_no_command(run, forker, marker, victim):
    running = run("echo ready; setsid sleep 300 & sleep 300").until()
    wait_until(lambda: len(forker.children()) == 2)
    (spare,) = [child for child in forker.children() if child.pid != running.pid]
    {"forker": forker, "spare": spare}[victim].kill()
    wait_until(lambda: psutil.STATUS_ZOMBIE in (forker.status(), spare.status()))
    assert [run("echo next").finish().text for _ in range(3)] == ["next\n"] * 3
    assert running.exit is None
    assert running.stop().notes == ()
    assert marker.survivors() == []


def test_forker_reaps_its_keepers_and_ends_with_the_last(run, forker):
    running = run("echo ready; sleep 300").until()
    wait_until(lambda: len(forker.children()) == 2)
    (spare,) = [child for child in forker.children() if child.pid != running.pid]
    dismiss_forker()
    assert forker.is_running()
    running.stop()
    wait_until(lambda: not (forker.is_running() or spare.is_running()))
