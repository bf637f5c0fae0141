"""One run of ssh, as lines of news in and orders out, and why it failed if it did."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

assert sys.platform != "win32"

from truffle_magic.core.text import one_line
from truffle_magic.process import keeper
from truffle_magic.process.backends.ssh import host as host_package
from truffle_magic.process.backends.ssh.host.boot import UNFIT
from truffle_magic.process.keeper.messages import encode
from truffle_magic.process.spec import cannot_start

_OPTIONS = [
    "-T",
    "-oBatchMode=yes",
    "-oConnectTimeout=15",
    "-oExitOnForwardFailure=no",  # Only one job can have a LocalForward's port.
    "-oLogLevel=ERROR",  # The cause of a failure, and no banner.
    "-oRemoteCommand=none",
]
_ASKPASS = str(Path(__file__).with_name("askpass.sh"))
# Any login shell reads this alike, and nothing of the user's is in it.
_COMMAND = "python3 -I -S -c 'import sys;exec(sys.stdin.buffer.readline())' truffle-keeper"
_SAID_BYTES = 1 << 14
_NEEDS = (
    "A cell needs Linux there, with Python 3.8 or later as python3 on the PATH of ssh commands."
)
_NO_GREETING = re.compile(r"_exchange_identification|Connection (closed|reset) by \S+ port")
_CAUSES = {
    r"asked: (?!.*passphrase|The authenticity|Warning)(.*?):? *\n": (
        'A jump host on the way to {host} asks for "{0}", which a cell cannot give',
        "Run ssh-copy-id for it, or log in from a terminal with ControlMaster set.",
    ),
    r"asked: Enter passphrase for key (.*):": (
        "A jump host on the way to {host} needs the key {0}, which has a passphrase",
        "Load it with ssh-add.",
    ),
    r"asked: The authenticity of host '([^ ']*)": (
        "The host key of {0}, a jump host on the way to {host}, is not known yet",
        "Run ssh {host} once in a terminal, to check it.",
    ),
    r"(\S+): Permission denied \([\s\S]*(_exchange_identification|by UNKNOWN port)": (
        "{0}, a jump host on the way to {host}, refused your key",
        "Load the right one with ssh-add, or name it in ~/.ssh/config.",
    ),
    r"open failed: (.*?)\s*\nstdio forwarding failed": (
        "A jump host cannot reach {host} ({0})",
        "Check its HostName and Port in ~/.ssh/config.",
    ),
    r"Could not resolve hostname ([^\s:]*)": (
        "ssh knows no host {0}",
        "Check the name, your network and ~/.ssh/config.",
    ),
    r"IDENTIFICATION HAS CHANGED": (
        "The host key of {host} has changed",
        "Run ssh {host} in a terminal to see what to do.",
    ),
    r"Host key verification failed": (
        "The host key of {host} is not known yet",
        "Run ssh {host} once in a terminal, to check it.",
    ),
    r"Permission denied \(.*(password|keyboard-interactive)": (
        "{host} took no key and wants a password, which a cell cannot give",
        "Run ssh-copy-id {host}, or log in from a terminal with ControlMaster set.",
    ),
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused your key, or the key has a passphrase",
        "Load the right one with ssh-add, or name it in ~/.ssh/config.",
    ),
    UNFIT + r"(.*)": ("{host} {0}", _NEEDS),
    r"python3.*(not found|No such file)|(not found|Unknown command): python3": (
        "{host} has no python3",
        _NEEDS,
    ),
}


@cache
def sources() -> dict[str, str]:
    """All that is sent, by module."""
    return {
        f"{package.__name__}.{path.stem}".removesuffix(".__init__"): path.read_text("utf-8")
        for package in (keeper, host_package)
        for path in Path(package.__path__[0]).glob("*.py")
    }


class Session:
    def __init__(self, host: str, options: Sequence[str] = ()) -> None:
        self._mark, self._unread = os.urandom(8).hex(), b""
        # Not a pipe: a ControlPersist master would keep that open.
        self._said = tempfile.NamedTemporaryFile("a+b", delete=False)  # noqa: SIM115
        fcntl.fcntl(self._said, fcntl.F_SETFL, os.O_APPEND)
        asking = {"SSH_ASKPASS": _ASKPASS, "SSH_ASKPASS_REQUIRE": "force"}
        try:
            self._ssh = subprocess.Popen(
                ["ssh", *_OPTIONS, *options, "--", host, _COMMAND],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._said,
                env=os.environ | asking | {"TRUFFLE_SSH_SAID": self._said.name},
                process_group=0,
            )
        except OSError as error:
            self.end_login()
            raise cannot_start(error) from None
        assert self._ssh.stdout
        self.news = self._ssh.stdout.fileno()
        self._lines: SimpleQueue[Iterable[bytes]] = SimpleQueue()
        boot = sources()[f"{host_package.__name__}.boot"]
        self._lines.put([f"exec({boot!a});boot({sources()!a},{self._mark!a})\n".encode()])
        threading.Thread(target=self._write, daemon=True).start()

    def end_login(self) -> None:
        """Nothing more will be asked, so the file needs no name."""
        with suppress(OSError):
            os.unlink(self._said.name)

    def send(self, *words: object) -> None:
        """Never blocks, and is safe in any thread."""
        self.send_all([words])

    def send_all(self, orders: Iterable[object]) -> None:
        """Each is made only once the one before has gone."""
        self._lines.put(map(encode, orders))

    def receive(self) -> list[tuple[int, list[Any]]] | None:
        """Once `news` is ready: each piece, with its position in a kept job's. None at the end."""
        if not (data := keeper.read(self.news)):
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        ours = (line.partition(self._mark.encode())[2].partition(b" ") for line in lines)
        return [(int(position), json.loads(text)) for position, _, text in ours if text]

    def close(self) -> None:
        """Let ssh end by itself, since it may be the master of other sessions."""
        self._lines.put(())

    def cut(self, patience: float = 0) -> str:
        """End ssh, unless it ends by itself in time. Returns what it has complained of."""
        self.close()
        try:
            self._ssh.wait(patience)
        except subprocess.TimeoutExpired:
            os.killpg(self._ssh.pid, signal.SIGKILL)  # With its ProxyCommand.
            self._ssh.wait()
        with self._said as said:
            said.seek(max(0, said.seek(0, os.SEEK_END) - _SAID_BYTES))
            return said.read().decode(errors="replace")

    def _write(self) -> None:
        assert self._ssh.stdin
        with suppress(OSError), self._ssh.stdin as orders:
            while lines := self._lines.get():
                orders.writelines(lines)
                orders.flush()


def was_turned_away(said: str) -> bool:
    """As sshd does, with no reason given, while too many are logging in (MaxStartups)."""
    return bool(_NO_GREETING.search(said)) and not any(re.search(each, said) for each in _CAUSES)


def master_is_full(said: str) -> bool:
    """A shared connection has all the sessions that sshd allows it (MaxSessions)."""
    return "Session open refused by peer" in said


def through_master_only(host: str) -> list[str]:
    """Options that keep ssh from a login of its own, since a site may ban one who keeps failing."""
    with suppress(OSError, subprocess.TimeoutExpired):
        config = subprocess.run(["ssh", "-G", "--", host], capture_output=True, timeout=5).stdout
        # By its path, which may depend on the proxy that is replaced here.
        if path := re.search(rb"^controlpath (.*)", config, re.MULTILINE):
            return ["-S", os.fsdecode(path[1]), "-oProxyCommand=false"]
    return []


def explain(host: str, said: str) -> tuple[str, str]:
    """The cause, and a line with the way out too. `said` is ssh's standard error."""
    for pattern, (cause, way_out) in _CAUSES.items():
        if found := re.search(pattern, said):
            cause = cause.format(*found.groups(), host=host)
            return cause, f"{cause}. {way_out.format(host=host)}"
    cause = one_line(said.strip().rpartition("\n")[2], 200).rstrip(".") or "it gave no answer"
    check = f"Check that ssh {host} python3 -V works in a terminal."
    return cause, f"Cannot run on {host}: {cause}. {check}"
