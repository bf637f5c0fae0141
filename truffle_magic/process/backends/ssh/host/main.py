"""One ssh session, from the greeting to its end."""

import binascii
import os
import sys

assert sys.platform != "win32"

from truffle_magic.process.backends.ssh.host.channel import Link, Refusal
from truffle_magic.process.backends.ssh.host.script import private_folder, remove, run_script
from truffle_magic.process.keeper import transfer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(mark: str) -> None:
    link = Link(mark)
    order: dict[str, Any] = {"job_files": ""}
    try:
        link.send("hello")
        try:
            _await_the_run(order, link)
            link.silence = order["silence"]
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
    remove(order["job_files"])
    os._exit(0)


def _await_the_run(order: "dict[str, Any]", link: Link) -> None:
    """The job's inputs come first, if it has any."""
    while True:
        while not link.orders:
            link.wait(1)
        kind, *words = link.orders.pop(0)
        if kind == "run":
            return order.update(words[0])
        if kind == "sent":
            link.send("received")
        elif kind == "piece":
            folder = order["job_files"] = order["job_files"] or private_folder({})
            name, offset, text = words
            try:
                os.makedirs(os.path.join(folder, transfer.OUT), exist_ok=True)
                data = binascii.a2b_base64(text)
                transfer.receive(os.path.join(folder, transfer.IN), name, offset, data)
            except OSError as error:
                raise Refusal(f"cannot store the job's inputs: {error.strerror}.") from None
            link.send("alive")
