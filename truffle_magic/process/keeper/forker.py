"""Forks keepers on request, which saves each command the start of an interpreter. Linux only.

A request is a keeper's arguments, its descriptors and how its environment differs. It answers with
its pid and a pidfd. A bare pid has that keeper reaped: until then, its session's id stays taken.
"""

import _socket
import gc
import marshal
import posix
import select
import sys

from . import call_libc
from .main import keep

MAX_REQUEST = 100_000  # Below the system's limit on one argument, so that none can be too long.
_MAX_DESCRIPTORS = 8


def main() -> None:
    owner, requests = int(sys.argv[1]), _socket.socket(fileno=int(sys.argv[2]))
    from . import ending, own_tree, procfs, relay  # noqa: F401 (once, for every keeper)

    call_libc("getpid")
    posix.set_inheritable(owner, False)
    gc.freeze()  # Or a collection in a keeper would copy all the pages that it shares.
    poll = select.poll()
    poll.register(owner, select.POLLIN)
    poll.register(requests, select.POLLIN)
    while owner not in dict(poll.poll()):
        data, extra, _, _ = requests.recvmsg(MAX_REQUEST, _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS))
        if not data:
            return
        if not extra:
            posix.waitpid(int(data), 0)
            continue
        descriptors = list(memoryview(extra[0][2]).cast("i"))
        if not posix.fork():
            try:
                requests.close()
                _become_keeper(owner, data, *descriptors)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                posix._exit(1)
        for descriptor in descriptors:
            posix.close(descriptor)


def _become_keeper(
    owner: int, request: bytes, answer: int, folder: int, script: int, sink: int, *passed: int
) -> None:
    numbers, arguments, changes = marshal.loads(request)
    posix.setsid()
    posix.fchdir(folder)
    # If the owner has given up waiting, this fails, and so the command does not run twice.
    handle, link = posix.pidfd_open(posix.getpid()), _socket.socket(fileno=answer)
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, handle.to_bytes(4, sys.byteorder)
    link.sendmsg([b"%d" % posix.getpid()], [rights])
    link.close()
    for descriptor, stream in ((script, 0), (sink, 1), (sink, 2)):
        posix.dup2(descriptor, stream)
    for descriptor in (handle, folder, script, sink):
        posix.close(descriptor)
    _change_environment(changes)
    here = {str(theirs): str(passed[n]) for n, theirs in enumerate(numbers)}
    arguments[2:5] = [here.get(number, number) for number in arguments[2:5]]
    ended = select.poll()
    ended.register(owner, select.POLLIN)
    keep(arguments, lambda: not ended.poll(0))


def _change_environment(changes: "dict[bytes, bytes | None]") -> None:
    for name, value in changes.items():
        if value is None:
            posix.unsetenv(name)
            posix.environ.pop(name, None)
        else:
            posix.putenv(name, value)
            posix.environ[name] = value
