"""``--on ssh:HOST``, against a real sshd on loopback."""

import ast
import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.cable import Cable
from tests.support.kernel import Kernel
from tests.support.model import call
from tests.support.sshd import free_port
from tests.support.waiting import wait_until
from truffle_magic import shell
from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends.ssh.session import sources

full = pytest.mark.full
ABORTED = "Aborted: Operation aborted"
TREE = (
    "setsid sleep 300 & (trap '' INT TERM; sleep 300) & nohup sleep 300 >&- 2>&- & echo up$?; wait"
)
COUNT = "echo run >> starts; i=0; until [ -e go ]; do echo $((i+=1)); sleep 0.01; done; echo $i > n"


@pytest.fixture(scope="module")
def shared_kernel(sshd, model_server, tmp_path_factory):
    env = model_server.env | sshd.env | {"ONLY_HERE": "1"}
    with Kernel(env=env, cwd=tmp_path_factory.mktemp("local")) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel, model):
    yield shared_kernel
    shared_kernel.run_silently("%truffle reset")


@pytest.fixture
def line(marker, tmp_path):
    """A cell's first line, for a host."""
    flags = f"--cwd {tmp_path} --env {marker.name}={marker.value}"
    yield lambda host="box": f"%%shell --on ssh:{host} {flags}"
    try:
        wait_until(lambda: not marker.survivors(), "the remote tree to end", 10)
    finally:
        marker.kill_survivors()


@pytest.fixture
def cable(sshd):
    """The way to the host `cable.host`."""
    with contextlib.closing(Cable(sshd.port)) as cable:
        cable.host = sshd.add_host(f"cable{cable.port}", Port=cable.port)
        yield cable


@pytest.fixture
def train(train):
    return train.replace("python", sys.executable)


def host_with(sshd, version, **options):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [*pyenv.glob(f"versions/{version}.*/bin/python3"), shutil.which(f"python{version}")]
    if not found[0] or subprocess.run([found[0], "-V"], capture_output=True).returncode:
        pytest.skip(f"Install Python {version} to test a host that has it.")
    folder = Path(tempfile.mkdtemp(prefix="python", dir=sshd.folder))
    (folder / "python3").symlink_to(found[0])
    return sshd.add_host(folder.name, path=f"{folder}:/usr/bin:/bin", **options)


def local_ssh(processes):
    (ssh,) = [each for each in processes if each.name() == "ssh"]
    return ssh


def test_all_that_is_sent_parses_as_python_3_8():
    assert "truffle_magic.process.keeper.main" in sources()
    for name, source in sources().items():
        ast.parse(source, name, feature_version=(3, 8))


@pytest.mark.parametrize(
    ("on", "cause"),
    [
        ("box", "not a place"),
        ("", "not a place"),
        ("ssh:", "not a host"),
        ("ssh:-V", "not a host"),
        ("ssh:me@-V", "not a host"),
        ("ssh:a b", "not a host"),
        ("ssh:a;b", "not a host"),
    ],
)
def test_bad_place_is_refused_before_anything_starts(on, cause):
    with pytest.raises(TruffleError, match=cause):
        shell("true", on=on)


def test_missing_ssh_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(TruffleError, match="ssh is not on PATH"):
        shell("true", on="ssh:box")


@full
def test_values_arrive_as_they_are_and_nothing_else_does(kernel, sshd):
    (sshd.home / "a b").mkdir()
    value = 'it\'s $(é) "x"\n;' + "y" * 70_000
    kernel.run_silently(f"v = {value!r}")
    script = (
        'printf %s "$v"; echo "$E ${ONLY_HERE-} $PWD ${SSH_CONNECTION%% *}" >&2; echo .; exit 255'
    )
    cell = kernel.run(f"%%shell --on ssh:box --var v --env E=-e --cwd '~/a b' --out r\n{script}")
    assert "ended with exit status 255. " in cell.error
    error = f"-e  {sshd.home}/a b 127.0.0.1\n"
    assert kernel.value("r.stdout, r.stderr") == (f"{value}.\n", error)
    assert kernel.value("r.output") == f"{value}{error}.\n"


@full
def test_cells_share_a_master_connection_and_a_stop_spares_it(kernel, sshd, line, tmp_path):
    options = {"ControlMaster": "auto", "ControlPath": sshd.folder / "master"}
    first = line(sshd.add_host("shared", **options))
    gated = "echo up$?; until [ -e go ]; do sleep 0.01; done"
    for name in "ab":
        kernel.run(f"{first} --bg --job {name}\n{gated}").wait_for("up0")
    assert kernel.value("a.stop() or a.wait().stopped")
    (tmp_path / "go").touch()
    assert kernel.value("b.wait().status") == 0
    wait_until(lambda: not (sshd.folder / "master").exists(), "the master to end")


@full
def test_stop_while_connecting_is_prompt_and_leaves_no_ssh(kernel, sshd):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        host = sshd.add_host("mute", Port=mute.getsockname()[1])
        cell = kernel.start(f"%%shell --on ssh:{host}\ntrue").wait_for("Connecting to mute")
        with mute.accept()[0]:
            cell.click("Stop")
            assert cell.wait(10).error == ABORTED
            assert "ssh" not in [each.name() for each in kernel.children()]


@full
def test_note_of_the_keeper_there_reaches_the_cell(kernel, sshd, line, tmp_path):
    gated = f"echo up$?; until [ -e {tmp_path}/go ]; do sleep 0.01; done"
    cell = kernel.start(f"{line()}\n{sshd.folder}/bin/ssh box '{gated}'").wait_for("up0")
    cell.click("Stop")
    cell.wait()
    (tmp_path / "go").touch()
    assert "may still be running on box" in cell.text


@full
def test_noisy_login_does_no_harm(kernel, sshd):
    noise = "/usr/bin:/bin; printf 'Welcome 1 [' ; echo Permission denied >&2"
    cell = kernel.run(
        f"%%shell --on ssh:{sshd.add_host('noisy', path=noise)} --tty\n[ -t 1 ] && echo a"
    )
    assert (cell.status, cell.text.strip()) == ("ok", "a")


@full
def test_host_with_the_oldest_python_can_do_it_all(kernel, sshd, line, train, tmp_path):
    first = line(host_with(sshd, "3.8"))
    cell = kernel.start(f"{first} --out r\n{train} | cat; touch after").wait_for("training")
    cell.click("Stop")
    cell.wait_for("saving").wait_for("Waiting for python")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == ABORTED
    assert kernel.value("r.stdout") == "training\nsaving\n"
    assert {path.name for path in tmp_path.iterdir()} == {"train.py", "may-finish", "checkpoint"}
    assert kernel.run(f"{first} --keep k --tty\necho ok$?").text.splitlines()[1:] == ["ok0"]


@full
def test_background_job_is_listed_and_what_it_leaves_can_be_stopped(kernel, line, marker, tmp_path):
    script = "sleep 300 & echo up$?; until [ -e go ]; do sleep 0.01; done"
    kernel.run(f"{line()} --bg --job j\n{script}").wait_for("up0")
    assert "running on box" in kernel.run("%truffle jobs").text
    (tmp_path / "go").touch()
    assert kernel.value("j.wait().status") == 0
    assert "sleep" in [each.name() for each in marker.survivors()]
    kernel.run(f"%truffle stop {kernel.value('j.name')}")


@full
@pytest.mark.parametrize("version", [None, "3.8"])
def test_cut_link_ends_the_tree_gently(kernel, sshd, line, cable, train, tmp_path, version):
    host = host_with(sshd, version, Port=cable.port) if version else cable.host
    before = set(sshd.home.rglob("prelude.sh"))
    cell = kernel.start(f"{line(host)}\n{train} & wait").wait_for("training")
    (tmp_path / "may-finish").touch()
    cable.unplug()
    assert "out of reach" in cell.wait().error
    assert f"The link to {host} was lost" in cell.text
    wait_until((tmp_path / "checkpoint").exists)
    wait_until(lambda: set(sshd.home.rglob("prelude.sh")) <= before, "its files to go")


@full
def test_silent_link_ends_the_tree_and_a_quiet_script_does_not(kernel, line, marker):
    kernel.run_silently("%env TRUFFLE_SSH_SILENCE=2")
    cell = kernel.start(f"{line()}\nsleep 2.5; {TREE}").wait_for("up0")
    follower = local_ssh(kernel.children()).parent()
    follower.suspend()  # So that it cannot close the link either.
    try:
        wait_until(lambda: not marker.survivors(), "the host to give up")
    finally:
        follower.resume()
    assert "was lost" in cell.wait().text
    kernel.run_silently("%env TRUFFLE_SSH_SILENCE=")


@full
def test_unconfirmed_stop_names_the_command_that_finishes_it(kernel, sshd, line, marker):
    cell = kernel.start(f"{line()} --keep far --grace 1\n{TREE}").wait_for("up0")
    everything = psutil.process_iter(["name", "cmdline"])
    config = str(sshd.folder / "config")
    local_ssh(each for each in everything if config in (each.info["cmdline"] or ())).suspend()
    cell.click("Stop")
    cell.wait_for("Waiting for box")
    assert cell.wait().error == ABORTED
    assert "The stop is not confirmed" in cell.text
    assert marker.survivors()
    command = re.search(r"run: (ssh box kill \d+)", cell.text)[1]
    assert kernel.run(f"%%shell\n{command}").status == "ok"


@full
def test_kept_job_loses_no_line_to_a_cut_link_or_a_dead_kernel(
    start_kernel, sshd, line, cable, tmp_path
):
    code = f"{line(cable.host)} --keep count --out r\necho up$?; {COUNT}"
    kernel = start_kernel(env=sshd.env)
    cell = kernel.start(code).wait_for("up0")
    cable.unplug()
    cell.wait_for("is reconnecting to")
    kernel.kill()
    kernel = start_kernel(env=sshd.env)
    cell = kernel.start(code).wait_for("is reconnecting to")
    cable.plug_in()
    cell.wait_for("is running on")
    cable.unplug()
    (tmp_path / "go").touch()
    cable.plug_in()
    assert cell.wait().status == "ok"
    count = int((tmp_path / "n").read_text())
    assert kernel.value("r.stdout").split() == ["up0", *map(str, range(1, count + 1))]
    assert (tmp_path / "starts").read_text() == "run\n"
    assert kernel.run(code).status == "ok"
    assert (tmp_path / "starts").read_text() == "run\nrun\n"


@full
def test_kept_job_is_found_again_after_this_machine_restarts(kernel, line, marker, tmp_path):
    code = f"{line()} --keep again --job j\necho run >> starts; {TREE}"
    kernel.run(code.replace("--job", "--bg --job")).wait_for("up0")
    psutil.Process(kernel.value("j.command.pid")).parent().terminate()
    kernel.value("j.wait().status")
    assert "may still run on ssh:box" in kernel.run("%truffle attach again").text
    assert "another script" in kernel.run(f"{code}; true").error
    cell = kernel.start(code).wait_for("up0").wait_for("no second one")
    cell.click("Stop")
    assert cell.wait().error == ABORTED
    assert marker.survivors() == []
    assert (tmp_path / "starts").read_text() == "run\n"


@full
def test_kept_job_leaves_no_files_on_the_host(kernel, sshd, line):
    before = set(sshd.home.rglob("job.json"))
    assert kernel.run(f"{line()} --keep brief\ntrue").status == "ok"
    assert set(sshd.home.rglob("job.json")) == before


FAULTS = {
    # An empty label fails without a question to any name server.
    "knows no host": lambda sshd: sshd.add_host("typo", HostName="no..such.invalid"),
    "Connection refused": lambda sshd: sshd.add_host("down", Port=free_port()),
    "refused your key": lambda sshd: sshd.add_host("locked", authorized=False),
    "is not known yet": lambda sshd: sshd.add_host("new", HostKeyAlias="new"),
    "wants a password": lambda sshd: f"{sshd.STRANGER}@box",
    "has no python3": lambda sshd: sshd.add_host("bare", path=sshd.home),
    "has Python 3.6": lambda sshd: host_with(sshd, "3.6"),
    "cannot run in /no/such": lambda sshd: "box --cwd /no/such",
    "cannot run in /no/kept": lambda sshd: "box --cwd /no/kept --keep nowhere",
}


@full
@pytest.mark.parametrize("cause", FAULTS)
def test_host_that_cannot_run_it_gets_one_line(kernel, sshd, cause):
    cell = kernel.run(f"%%shell --no-raise --on ssh:{FAULTS[cause](sshd)}\ntrue")
    assert cause in cell.error
    assert len(cell.traceback) == 1
    assert "\n" not in cell.error


@full
def test_stop_of_python_code_leaves_its_background_job_alone(kernel, model, tmp_path):
    script = "touch up; until [ -e go ]; do sleep 0.01; done"
    start = f"far = truffle_magic.shell({script!r}, on='ssh:box', cwd='{tmp_path}', bg=True)"
    model.reply(call("python", code=f"import time, truffle_magic; {start}; time.sleep(300)"))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "up").exists)
    kernel.interrupt()
    assert cell.wait().error == ABORTED
    (tmp_path / "go").touch()
    assert kernel.value("far.wait() and far.state") == "exit status 0"


@full
def test_agent_and_its_sub_agent_run_bash_there(kernel, model, marker):
    where = call("bash", command="echo ${SSH_CONNECTION%% *}/${ONLY_HERE-}")
    model.reply(where, call("agent", task="Look"))
    model.reply(where)
    model.reply(call("bash", command=marker.export + TREE))
    cell = kernel.start("%%agent --on ssh:box\nGo").wait_for("up0")
    cell.click("Stop")
    assert cell.wait().error == ABORTED
    assert marker.survivors() == []
    assert model.requests[2].results == ["127.0.0.1/"]
    assert all("another machine (ssh:box)" in each.text for each in model.requests)
    model.reply(where)
    model.reply("Done.")
    kernel.run("%%agent\nAnd here?")
    assert model.requests[-1].results[-1].endswith("/1")
    assert model.requests[-1].tools == model.requests[0].tools
    assert "not a place" in kernel.run("%%agent --on box\nGo").error
