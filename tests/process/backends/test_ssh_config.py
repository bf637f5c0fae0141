"""ssh as people and sites set it up: sshd's limits, jump hosts and the rest of ~/.ssh/config."""

import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.sshd import Sshd, free_port
from tests.support.waiting import wait_until
from truffle_magic.process.exit import Exit

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def client(sshd, monkeypatch):
    monkeypatch.setenv("PATH", sshd.env["PATH"])


@pytest.fixture(scope="module")
def jump(tmp_path_factory):
    (banner := tmp_path_factory.mktemp("jump") / "banner").write_text("Authorized users only\n")
    with Sshd(f"Banner {banner}\n") as server:
        yield server


def test_a_wide_sweep_runs_each_job_once(run, keep, tmp_path):
    script, there = "echo $N >> starts", {"on": "ssh:box", "cwd": str(tmp_path)}
    jobs = [run(script, env={"N": str(n)}, **there) for n in range(40)]
    jobs += [keep(script, f"k{n}", env={"N": str(n)}, **there).command for n in range(40, 45)]
    assert [job.join() for job in jobs] == [Exit(0)] * 45
    assert sorted(map(int, Path("starts").read_text().split())) == list(range(45))


def test_a_login_that_sshd_turns_away_is_tried_again(run, monkeypatch):
    with Sshd("MaxStartups 1\n") as busy, socket.socket() as other_user:
        monkeypatch.setenv("PATH", busy.env["PATH"])
        log = busy.folder / "log"
        wait_until(lambda: "Connection closed" in log.read_text(), "the probe to have gone")
        other_user.connect(("127.0.0.1", busy.port))
        job = run("echo in", on="ssh:box")
        wait_until(lambda: "past MaxStartups" in log.read_text())
        other_user.close()
        assert (job.finish().exit, job.output()) == (Exit(0), "in\n")


@pytest.mark.parametrize("can_log_in", [True, False], ids=["key", "one-time code"])
def test_more_jobs_than_a_shared_connection_takes(run, tmp_path, monkeypatch, can_log_in):
    with Sshd("MaxSessions 1\n") as sshd:
        monkeypatch.setenv("PATH", sshd.env["PATH"])
        sshd.add_host("shared", ControlMaster="auto", ControlPath=sshd.folder / "%C")
        with subprocess.Popen(["ssh", "-N", "shared"]) as master:
            try:
                wait_until(lambda: [path for path in sshd.folder.iterdir() if path.is_socket()])
                if not can_log_in:
                    (sshd.folder / "authorized_keys").write_text("")
                script = "echo ready; until [ -e go ]; do sleep 0.05; done"
                first = run(script, on="ssh:shared", cwd=str(tmp_path)).until()
                second = run(script, on="ssh:shared", cwd=str(tmp_path))
                log = sshd.folder / "log"
                if can_log_in:
                    second.until()
                else:
                    wait_until(lambda: log.read_text().count("no more sessions") > 1)
                    assert second.status == "waiting for a free session on shared"
                Path("go").touch()
                assert (first.finish().exit, second.finish().exit) == (Exit(0), Exit(0))
                assert log.read_text().count("authenticating user") == (0 if can_log_in else 1)
            finally:
                master.terminate()


def test_an_alias_for_a_terminal_works_through_a_jump_host(either, sshd, jump, tmp_path):
    name = f"alias{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        (included := tmp_path / "included").write_text(
            f"ProxyJump {sshd.add_jump_host(f'via-{name}', jump)}\n"
            "RequestTTY force\nRemoteCommand tmux attach\nExitOnForwardFailure yes\n"
            f"LocalForward 127.0.0.1:{taken.getsockname()[1]} 127.0.0.1:{sshd.port}\n"
            "PermitLocalCommand yes\nLocalCommand printf hello\n"
        )
        sshd.add_host(name, Include=included)
        logins = (jump.folder / "log").read_text().count("Accepted publickey")
        job = either("trap 'echo saved' INT; echo ready; sleep 300", on=f"ssh:{name}").until()
        assert job.stop().exit.stopped
    assert job.output() == "ready\nsaved\n"
    assert (jump.folder / "log").read_text().count("Accepted publickey") == logins + 1


def locked_key(jump):
    key = jump.make_key("locked", passphrase="open sesame")
    with (jump.folder / "authorized_keys").open("a") as keys:
        keys.write(key.read_text())
    return {"IdentityFile": key.with_suffix("")}


JUMP_FAULTS = {
    f'asks for "{Sshd.STRANGER}@jump\'s password"': lambda jump: {"User": Sshd.STRANGER},
    "which has a passphrase": locked_key,
    "is not known yet": lambda jump: {"HostKeyAlias": "new"},
    "refused your key": lambda jump: {"IdentityFile": jump.make_key("other").with_suffix("")},
}


@pytest.mark.parametrize("cause", JUMP_FAULTS)
def test_a_jump_host_that_would_ask_is_refused_in_one_line(run, sshd, jump, monkeypatch, cause):
    (dialog := Path("dialog").absolute()).write_text("#!/bin/sh\ntouch asked; sleep 300\n")
    dialog.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(dialog))
    monkeypatch.setenv("DISPLAY", "none")
    name, log = f"behind{free_port()}", jump.folder / "log"
    via = sshd.add_jump_host(f"via-{name}", jump, **JUMP_FAULTS[cause](jump))
    problem = run("true", on=f"ssh:{sshd.add_host(name, ProxyJump=via)}").finish().exit.problem
    assert cause in problem
    assert f"jump host on the way to {name}" in problem
    assert "\n" not in problem
    assert not Path("asked").exists()
    assert "Failed" not in log.read_text()


def test_a_jump_host_s_question_is_told_where_ssh_discards_its_words(run, sshd, jump):
    via = sshd.add_jump_host("via-persist", jump, User=Sshd.STRANGER)
    options = {"ControlMaster": "auto", "ControlPath": sshd.folder / "%C", "ControlPersist": 1}
    host = sshd.add_host("persist", ProxyJump=via, **options)
    assert "'s password" in run("true", on=f"ssh:{host}").finish().exit.problem


def test_a_host_that_the_jump_host_cannot_reach_is_named(run, sshd, jump):
    host = sshd.add_host("beyond", ProxyJump=sshd.add_jump_host("via", jump), Port=free_port())
    assert "cannot reach beyond" in run("true", on=f"ssh:{host}").finish().exit.problem


def test_the_host_frees_a_kept_job_s_output_once_it_is_delivered(keep, sshd, monkeypatch):
    monkeypatch.setenv("TRUFFLE_SSH_SILENCE", "12")
    job = keep("head -c 14000000 /dev/zero | tr '\\0' '\\n'; sleep 300", on="ssh:box").command
    wait_until(lambda: job.size == 14_000_000)
    wait_until(lambda: len(list(sshd.home.glob(".local/state/truffle/kept/*/[0-9]*"))) == 1)
