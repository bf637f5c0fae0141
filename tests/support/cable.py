"""A TCP relay on loopback that a test can unplug."""

import contextlib
import socket
import threading


class Cable:
    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._plugged = [], True
        threading.Thread(target=self._accept, daemon=True).start()

    def unplug(self):
        self._plugged = False
        while self._sockets:
            _cut(self._sockets.pop())

    def plug_in(self):
        self._plugged = True

    def close(self):
        self.unplug()
        _cut(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                if not self._plugged:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_carry, args=ends, daemon=True).start()


def _carry(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def _cut(end):
    with end, contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
