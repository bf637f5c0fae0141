"""One ssh session, from the greeting to its end."""

import os
import sys

assert sys.platform != "win32"

from truffle_magic.process.backends.ssh.host.channel import Link, Refusal
from truffle_magic.process.backends.ssh.host.script import run_script


def main(mark: str) -> None:
    link = Link(mark)
    try:
        link.send("hello")
        while not link.orders:
            link.wait(1)
        _, order = link.orders.pop(0)
        link.silence = order["silence"]
        try:
            if order["keep"]:
                from truffle_magic.process.backends.ssh.host.kept import follow_kept

                follow_kept(order, link)
            else:
                run_script(order, link)
        except Refusal as refusal:
            link.send("refused", str(refusal))
        link.flush()
    except ConnectionError:
        pass  # A keeper ends its tree when its owner has gone.
    os._exit(0)
