"""Stands in for a server's detached keeper, since an MCP client needs a child to wait for and end.

It is the keeper's owner, and ends when the keeper or the kernel does.
"""

import os
import signal
import sys
import time

assert sys.platform != "win32"

from truffle_magic.process import spawn
from truffle_magic.process.detached import Detached
from truffle_magic.process.keeper import DETACHED_FROM
from truffle_magic.process.keeper.supervisor import silence
from truffle_magic.process.trees import Platform

_POLL_SECONDS = 0.1


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    kernel, *server = sys.argv[1:]
    env = {**os.environ, DETACHED_FROM: kernel}
    keeper = Platform.look_up(Detached(spawn.under_keeper(server), env=env, pass_fds=()).pid)
    silence(0, 1, 2)
    while os.getppid() == int(kernel) and keeper and keeper.now():
        time.sleep(_POLL_SECONDS)
