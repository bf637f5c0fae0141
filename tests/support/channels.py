"""A kernel's sockets, served by one thread so that each message is timed as it arrives."""

import threading
import time

import zmq
from jupyter_client.session import Session

from tests.support.waiting import DEADLINE


class Channels:
    """Calls `receive(channel, message)`; a message has `received_at` and `size` added."""

    def __init__(self, manager, receive):
        self._receive = receive
        self._session = Session(key=manager.session.key)
        self._context = zmq.Context()
        self._context.linger = 0
        self._context.rcvhwm = 0
        self._context.reconnect_ivl = 10
        info = manager.get_connection_info()
        form = "ipc://{}-{}" if info["transport"] == "ipc" else "tcp://{}:{}"
        self._sockets = {
            channel: self._connect(channel, form.format(info["ip"], info[f"{channel}_port"]))
            for channel in ("iopub", "shell", "control", "stdin")
        }
        # A zmq socket belongs to one thread, so other threads hand over what they send.
        self._outbox = self._context.socket(zmq.PULL)
        self._outbox.bind("inproc://outbox")
        self._sender = self._context.socket(zmq.PUSH)
        self._sender.connect("inproc://outbox")
        self._sending = threading.Lock()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def message(self, kind, content, **options):
        return self._session.msg(kind, content, **options)

    def send(self, channel, message):
        """Returns the time of sending, on `time.perf_counter`."""
        with self._sending:
            frames = [channel.encode(), *self._session.serialize(message)]
            sent_at = time.perf_counter()
            self._sender.send_multipart(frames)
        return sent_at

    def close(self):
        with self._sending:
            self._sender.send(b"close")
        self._thread.join(DEADLINE)
        self._context.destroy()

    def _connect(self, channel, address):
        if channel == "iopub":
            socket = self._context.socket(zmq.SUB)
            socket.subscribe(b"")
        else:
            socket = self._context.socket(zmq.DEALER)
            socket.identity = self._session.bsession
        socket.connect(address)
        return socket

    def _serve(self):
        poller = zmq.Poller()
        for socket in (self._outbox, *self._sockets.values()):
            poller.register(socket, zmq.POLLIN)
        while True:
            ready = dict(poller.poll())
            if self._outbox in ready:
                channel, *frames = self._outbox.recv_multipart()
                if channel == b"close":
                    return
                self._sockets[channel.decode()].send_multipart(frames)
            for channel, socket in self._sockets.items():
                if socket in ready:
                    frames = socket.recv_multipart()
                    timing = {"received_at": time.perf_counter(), "size": sum(map(len, frames))}
                    _, frames = self._session.feed_identities(frames)
                    self._receive(channel, self._session.deserialize(frames) | timing)
