"""A real sshd on loopback, and an `ssh` that knows only its hosts."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until

_SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/authorized_keys
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
PermitRootLogin yes
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv HOME={folder}/home
Match User {stranger}
    PasswordAuthentication yes
"""
_CLIENT = """
Host *
    HostName 127.0.0.1
    Port {port}
    User {user}
    HostKeyAlias box
    IdentityAgent none
    IdentitiesOnly yes
    GlobalKnownHostsFile /dev/null
    UserKnownHostsFile {folder}/known_hosts
    KexAlgorithms curve25519-sha256
"""


class Sshd:
    """With `env` in the environment, ``ssh box`` logs in as this user, whose home there is `home`.

    Every name leads to this server. It would ask the user `STRANGER` for a password. Its limits
    are sshd's own, unless `settings` has lines that change them.
    """

    STRANGER = "truffle-test-stranger"

    def __init__(self, settings=""):
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not (program and (client := shutil.which("ssh"))):
            pytest.skip("Install openssh-server and openssh-client to run the tests over ssh.")
        with suppress(PermissionError):  # Only root's sshd needs it.
            os.makedirs("/run/sshd", exist_ok=True)
        self.folder = folder = Path(tempfile.mkdtemp(prefix="sshd-"))
        self.home, self.port, self._hosts = folder / "home", free_port(), ""
        self.home.mkdir()
        (folder / "authorized_keys").touch()
        (folder / "known_hosts").write_text(f"box {self.make_key('host_key').read_text()}")
        self.add_host("box")
        self._wrap(client)
        config = settings + _SERVER.format(folder=folder, port=self.port, stranger=self.STRANGER)
        (folder / "sshd_config").write_text(config)
        self._server = subprocess.Popen(
            [program, "-D", "-E", folder / "log", "-f", folder / "sshd_config"]
        )
        wait_until(self._listens, "sshd to listen")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in psutil.Process(self._server.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        self._server.terminate()
        self._server.wait()
        shutil.rmtree(self.folder)

    @property
    def env(self):
        return {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}

    def add_host(self, name, *, path=None, authorized=True, **options):
        """Another name for it, with ssh's `options`. `path` is the PATH that a login gets."""
        key = self.make_key(f"{name}_key").read_text()
        forced = rf'command="PATH={path}; eval \"$SSH_ORIGINAL_COMMAND\"" ' if path else ""
        with (self.folder / "authorized_keys").open("a") as keys:
            keys.write((forced + key) * authorized)
        options = {"IdentityFile": self.folder / f"{name}_key", **options}
        self._hosts += f"Host {name}\n" + "".join(f"    {k} {v}\n" for k, v in options.items())
        shared = _CLIENT.format(folder=self.folder, port=self.port, user=getpass.getuser())
        (self.folder / "config").write_text(self._hosts + shared)
        return name

    def add_jump_host(self, name, other, **options):
        """A name for the server `other`, in this one's config."""
        with (self.folder / "known_hosts").open("a") as known:
            known.write(f"jump {(other.folder / 'host_key.pub').read_text()}")
        key = other.folder / "box_key"
        options = {"Port": other.port, "HostKeyAlias": "jump", "IdentityFile": key, **options}
        return self.add_host(name, authorized=False, **options)

    def make_key(self, name, passphrase=""):
        path = self.folder / name
        argv = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase, "-f", path]
        subprocess.run(argv, check=True)
        return path.with_suffix(".pub")

    def _wrap(self, client):
        (self.folder / "bin").mkdir()
        command = shlex.join([client, "-F", str(self.folder / "config")])
        (wrapper := self.folder / "bin" / "ssh").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        wrapper.chmod(0o755)

    def _listens(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
