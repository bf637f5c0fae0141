"""``ssh:HOST``: the user's own ssh carries the keeper to the host's python3, for one script."""

import re
import sys

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends import remote
from truffle_magic.process.backends.remote import RemoteSupervisor
from truffle_magic.process.exit import Exit
from truffle_magic.process.programs import find_program
from truffle_magic.process.spec import CommandSpec, Launch

# No part begins with a dash. A ProxyCommand may hand the name to a shell, so it holds no syntax.
_HOST = re.compile(r"(\w[\w.+-]*@)*(?![^:]*:\d+$)[\w:][\w.:%+-]*")


def prepare(spec: CommandSpec) -> Launch:
    host = str(spec.on).partition(":")[2]
    if not _HOST.fullmatch(host):
        raise TruffleError(
            f"{host[:80]!r} is not a host's name. Write ssh:HOST or ssh:USER@HOST, and put any "
            "port or options in ~/.ssh/config."
        )
    if spec.stdin:
        raise TruffleError(
            "A command over ssh cannot be typed to. Give it its input in the script."
        )
    if not find_program("ssh"):
        raise TruffleError(
            "ssh is not on PATH. Install OpenSSH's client, or add its folder to PATH."
        )
    return remote.prepare(spec)


def run(spec: CommandSpec, supervisor: RemoteSupervisor) -> Exit:
    from truffle_magic.process.backends.ssh.follower import Follower  # The kernel only checks.

    return Follower(spec, supervisor).follow()
