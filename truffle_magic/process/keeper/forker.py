"""Forks keepers ahead of need, which saves each command the start of an interpreter. Linux only.

A spare keeper offers its pid, a pidfd and a socket. It then waits there for its arguments, its
descriptors and how its environment differs. The owner sends the forker SPARE for another spare,
or a pid to have that keeper reaped: until then, its session's id stays taken.
"""

import _socket
import gc
import marshal
import posix
import select
import sys

from . import call_libc
from .main import keep

SPARE = b"spare"
MAX_REQUEST = 100_000  # Below the system's limit on one argument, so that none can be too long.
_MAX_DESCRIPTORS = 8


def main() -> None:
    owner, link = int(sys.argv[1]), _socket.socket(fileno=int(sys.argv[2]))
    from . import ending, own_tree, procfs, relay  # noqa: F401 (once, for every keeper)

    call_libc("getpid")
    posix.set_inheritable(owner, False)
    gc.freeze()  # Or a collection in a keeper would copy all the pages that it shares.
    order = SPARE
    while order:
        if order != SPARE:
            posix.waitpid(int(order), 0)
        elif not posix.fork():
            try:
                if request := _offer(owner, link):
                    _become_keeper(owner, request[0], *request[1])
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                posix._exit(1)
        order, _ = _receive(owner, link)


def _offer(owner: int, link: _socket.socket) -> "tuple[bytes, list[int]] | None":
    near, far = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    handles = posix.pidfd_open(posix.getpid()), far.detach()
    rights = b"".join(handle.to_bytes(4, sys.byteorder) for handle in handles)
    link.sendmsg([b"%d" % posix.getpid()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    link.close()
    for handle in handles:
        posix.close(handle)
    request = _receive(owner, near)
    near.close()
    return request if request[0] else None


def _receive(owner: int, link: _socket.socket) -> "tuple[bytes, list[int]]":
    """Empty once the owner has gone."""
    poll = select.poll()
    poll.register(owner, select.POLLIN)
    poll.register(link, select.POLLIN)
    if owner in dict(poll.poll()):
        return b"", []
    data, extra, _, _ = link.recvmsg(MAX_REQUEST, _socket.CMSG_SPACE(4 * _MAX_DESCRIPTORS))
    return data, list(memoryview(extra[0][2]).cast("i")) if extra else []


def _become_keeper(
    owner: int, request: bytes, folder: int, script: int, sink: int, *passed: int
) -> None:
    numbers, arguments, changes = marshal.loads(request)
    posix.setsid()
    for descriptor, stream in ((script, 0), (sink, 1), (sink, 2)):
        posix.dup2(descriptor, stream)
    posix.fchdir(folder)
    for descriptor in (folder, script, sink):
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
