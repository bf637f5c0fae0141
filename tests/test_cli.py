"""The ``truffle`` command, as a terminal runs it."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from truffle_magic.cli import main
from truffle_magic.process.kept.directory import all_kept, start_or_attach
from truffle_magic.process.spec import CommandSpec

SAVES = "trap 'until [ -e go ]; do sleep 0.01; done; touch saved; exit' INT; echo ready; sleep 300"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    yield
    for job in all_kept(everywhere=True):
        job.end(0)
        job.gone.join()


@pytest.fixture
def truffle():
    with ExitStack() as stack:

        def start(*words):
            argv = [Path(sys.executable).with_name("truffle"), *words]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(argv, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def ready(script):
    job = start_or_attach(CommandSpec(script, keep="train")).command
    wait_until(lambda: "ready" in job.output())
    return job


def test_jobs_lists_every_folder_s_and_a_shared_name_needs_a_choice(tmp_path, capsys):
    assert main(["jobs"]) == 0
    assert "no kept jobs" in capsys.readouterr().out
    for status, folder in enumerate("ab", 3):
        (tmp_path / folder).mkdir()
        os.chdir(tmp_path / folder)
        start_or_attach(CommandSpec(f"exit {status} # \x1b[2J", keep="train")).command.join()
        os.chdir(tmp_path)
        assert main(["attach", "train"]) == (3 if folder == "a" else 1)
    assert "Choose with --folder" in capsys.readouterr().err
    assert main(["attach", "train", "--folder", "b"]) == 4
    os.chdir("a")
    assert main(["attach", "train"]) == 3
    main(["jobs"])
    _, first, second = capsys.readouterr().out.splitlines()
    assert first.split()[:4] == ["train", "exit", "status", "3"]
    assert str(tmp_path / "b") in second
    assert "\x1b" not in second
    assert main(["stop", "nothing"]) == 1
    assert (
        capsys.readouterr().err
        == "There is no kept job 'nothing'. Run truffle jobs to list them.\n"
    )


def test_attach_streams_and_ctrl_c_only_detaches(truffle):
    job = ready("echo ready; until [ -e go ]; do sleep 0.01; done; seq 3; exit 5")
    first, second = truffle("attach", "train"), truffle("attach", "train")
    assert first.stdout.readline() == second.stdout.readline() == "ready\n"
    first.send_signal(signal.SIGINT)
    assert "Detached. train is running" in first.communicate()[1]
    assert job.exit is None
    Path("go").touch()
    assert (second.stdout.read(), second.wait()) == ("1\n2\n3\n", 5)


def test_stop_shows_the_wait(truffle):
    job, stop = ready(SAVES), truffle("stop", "train")
    assert stop.stderr.readline().startswith("Waiting for")
    Path("go").touch()
    assert stop.wait() == 0
    assert "stopped" in stop.stderr.read()
    assert job.join().stopped
    assert Path("saved").exists()


@pytest.mark.parametrize("now", [True, False])
def test_now_or_ctrl_c_kills(truffle, now):
    job, stop = ready(SAVES), truffle("stop", "train", *["--now"] * now)
    if not now:
        stop.stderr.readline()
        stop.send_signal(signal.SIGINT)
    assert stop.wait(20) == 0
    assert job.join().stopped
    assert not Path("saved").exists()


def test_it_imports_neither_ipython_nor_pydantic():
    code = "import sys, truffle_magic.cli as c; c.main(['jobs']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"IPython", "pydantic", "pydantic_ai"} & set(loaded)


def test_stop_all_means_this_folder_and_names_the_others(truffle, monkeypatch):
    def start(name):
        return start_or_attach(CommandSpec("sleep 300", keep=name)).command

    theirs = start("theirs")
    os.mkdir("project")
    monkeypatch.chdir("project")
    ours = [start("a"), start("b")]
    process = truffle("stop", "all")
    assert "theirs belongs to" in process.communicate()[1]
    assert process.returncode == 0
    assert [job.join().stopped for job in ours] == [True, True]
    assert theirs.exit is None
