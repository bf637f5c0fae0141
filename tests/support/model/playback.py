"""Plays one scripted reply onto one connection."""

import json
import select
import socket
import struct
import time

from tests.support.model import script
from tests.support.model.stream import Block

_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
_LAST_CHUNK = b"0\r\n\r\n"


class Playback:
    def __init__(self, handler, wire, stream):
        self._handler = handler
        self._wire = wire
        self._stream = stream
        self._streaming = (
            stream.request.body.get("stream") and not handler.server.model.ignores_stream
        )
        self._started = False
        self._block = None
        self._holds = []

    def play(self, items):
        try:
            self._end(self._play_until_ending(items))
            self._handler.wfile.flush()
        except ConnectionError:
            for hold in self._holds:
                hold.mark_closed()
            raise

    def _play_until_ending(self, items):
        for item in items:
            match item:
                case str():
                    if not self._block:
                        self._open("text")
                    self._add(item)
                case script.Hold() | script.Pause():
                    self._add(item)
                case script.Think():
                    self._play_block(item.pieces, "think")
                case script.Call():
                    fresh = f"call_{self._stream.serial}_{len(self._stream.blocks)}"
                    call_id = fresh if item.id is script.FRESH_ID else item.id
                    fields = {"name": item.name, "call_id": call_id, "index": item.index}
                    self._play_block(item.pieces, "call", **fields)
                case script.Raw():
                    self._start()
                    self._send([item.data])
                case _:
                    return item
        called = any(block.kind == "call" for block in self._stream.blocks)
        return script.Finish("tool_calls" if called else "stop")

    def _end(self, ending):
        handler = self._handler
        match ending:
            case script.Drop():
                handler.wfile.flush()
                linger = struct.pack("ii", 1, 0)
                handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                return
            case script.Error() if not self._started:
                body = ending.body or self._wire.error_body(ending)
                handler.send_json(ending.status, body, ending.headers)
                return
            case script.Finish() if not self._streaming:
                handler.send_json(200, self._stream.whole(ending.reason))
                return
            case script.Error():
                self._send(self._stream.fail(ending))
            case script.Finish():
                self._start()
                self._close()
                self._send(self._stream.finish(ending.reason))
            case script.Cut():
                self._start()
            case _:
                raise TypeError(f"A reply cannot hold {ending!r}.")
        handler.wfile.write(_LAST_CHUNK)

    def _play_block(self, pieces, kind, **fields):
        self._open(kind, **fields)
        for piece in pieces:
            self._add(piece)
        self._close()

    def _start(self):
        if self._streaming and not self._started:
            self._started = True
            self._handler.send_head(200, _STREAM_HEADERS)
            self._send(self._stream.start())

    def _open(self, kind, **fields):
        self._start()
        self._close()
        self._block = Block(kind, len(self._stream.blocks), **fields)
        self._stream.blocks.append(self._block)
        self._send(self._stream.open(self._block))

    def _add(self, piece):
        if isinstance(piece, str):
            self._block.pieces.append(piece)
            self._send(self._stream.delta(self._block, piece))
            return
        self._handler.wfile.flush()
        if isinstance(piece, script.Pause):
            self._watch_client(piece.seconds)
            return
        self._holds.append(piece)
        piece.reached.set()
        while not piece.released.is_set():
            self._watch_client(0.005)

    def _close(self):
        if self._block:
            self._send(self._stream.close(self._block))
            self._block = None

    def _watch_client(self, seconds):
        connection = self._handler.connection
        deadline = time.monotonic() + seconds
        while select.select([connection], [], [], max(0, deadline - time.monotonic()))[0]:
            if not connection.recv(4096):
                raise ConnectionAbortedError

    def _send(self, events):
        for event in events if self._streaming else []:
            if isinstance(event, str):
                # Anthropic's SDK skips an event that has no name.
                text = "event: message\n" * self._wire.NAMES_EVENTS + f"data: {event}\n\n"
            elif self._wire.NAMES_EVENTS and "type" in event:
                text = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            else:
                text = f"data: {json.dumps(event)}\n\n"
            data = text.encode()
            self._handler.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
