"""The process in which a place runs, so that it can finish a stop without the kernel."""

import json
import os
import signal
import sys

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.exit import Exit
from truffle_magic.process.places import module_of
from truffle_magic.process.places.owner import Order, Owner

_COULD_NOT_START = 126


def main() -> None:
    pid, link, fields = json.load(sys.stdin.buffer)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(link, False)
    order = Order(**fields)
    owner = Owner(pid, link, order.grace)
    owner.pause(0)
    try:
        stopped = Exit(128 + signal.SIGINT, stopped=True)
        ending = stopped if owner.stopping else module_of(order.on).run(order, owner)
    except TruffleError as error:
        ending = Exit(_COULD_NOT_START, problem=str(error))
    except Exception as error:
        owner.note(f"The process that followed the command failed: {error!r}.")
        raise
    owner.conclude(ending)
    os._exit(0)
