"""``ssh:HOST``: the user's own ssh carries the keeper to the host's python3, for one script."""

import re

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.exit import Exit
from truffle_magic.process.launch import Away
from truffle_magic.process.places.owner import Order, Owner
from truffle_magic.process.programs import find_program

# No part begins with a dash. A ProxyCommand may hand the name to a shell, so it holds no syntax.
_HOST = re.compile(r"(\w[\w.+-]*@)*(?![^:]*:\d+$)[\w:][\w.:%+-]*")


def check(away: Away, *, tty: bool, stdin: bool) -> None:
    if not _HOST.fullmatch(host := away.on.partition(":")[2]):
        raise TruffleError(
            f"{host[:80]!r} is not a host's name. Write ssh:HOST or ssh:USER@HOST, and put any "
            "port or options in ~/.ssh/config."
        )
    if stdin:
        raise TruffleError(
            "A command over ssh cannot be typed to. Give it its input in the script."
        )
    if not find_program("ssh"):
        raise TruffleError(
            "ssh is not on PATH. Install OpenSSH's client, or add its folder to PATH."
        )


def run(order: Order, owner: Owner) -> Exit:
    from truffle_magic.process.places.ssh.following import Following  # The kernel only checks.

    return Following(order, owner).to_its_end()
