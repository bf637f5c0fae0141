"""The server: takes requests, checks them, and picks the reply."""

import contextlib
import itertools
import json
import re
import socket
import threading
import time
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

from tests.support.model import chat, messages, responses
from tests.support.model.playback import Playback
from tests.support.model.request import Rejected, Request
from tests.support.model.script import Error, Hold
from tests.support.waiting import DEADLINE, wait_until

_WIRES = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
_AZURE_PREFIX = re.compile(r"^/openai/(v1|deployments/[^/]+)")


@dataclass(frozen=True)
class Reply:
    items: object
    when: str | None = None
    usage: tuple | None = None


class ModelServer:
    """Serves from its creation until `close()`, or the end of a `with` block."""

    def __init__(self):
        self._lock = threading.Lock()
        self._serials = itertools.count(1)
        self._listener = _Listener(self)
        self.reset()
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "scripted-openai-key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "scripted-anthropic-key",
            "OLLAMA_BASE_URL": f"{self.url}/v1",
            "TRUFFLE_MODEL": "openai-chat:mock",
        }
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._listener.shutdown()
        self.reset()
        self._listener.server_close()

    def reset(self):
        for connection in list(self._listener.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.wait_until_disconnected()
        self.requests = []
        self.replies = []
        self.rejections = []
        self.allow_rejections = False
        self.respond = None
        self.max_request_bytes = None
        self.keep_alive = False
        self.ignores_stream = False
        # By path: an answer, an error, a hold, or a function of the headers that gives one.
        self.pages = {"/v1/models": {"object": "list", "data": [{"id": "mock", "object": "model"}]}}
        self.lookups = []

    def reply(self, *items, when=None, usage=None):
        """Queue one reply. `when` keeps it for a request whose first user message holds that."""
        with self._lock:
            self.replies.append(Reply(items, when, usage))

    def wait_for_requests(self, count, timeout=DEADLINE):
        wait_until(lambda: len(self.requests) >= count, f"{count} model requests", timeout)
        return self.requests

    def wait_until_disconnected(self, timeout=DEADLINE):
        what = "the model's connections to close"
        wait_until(lambda: not self._listener.connections, what, timeout)

    def _answer(self, handler, wire, request):
        try:
            reply = self._choose(wire, request)
        except Rejected as rejection:
            self.rejections.append(f"{rejection}\n{json.dumps(request.body)[-3000:]}")
            reply = Reply([Error(400, str(rejection))])
        stream = wire.Stream(request, next(self._serials), reply.usage)
        Playback(handler, wire, stream).play(reply.items)

    def _choose(self, wire, request):
        # One lock over both, so that a test that sees the request cannot change its reply.
        with self._lock:
            try:
                wire.read(request)
            except (KeyError, TypeError, AttributeError) as fault:
                raise Rejected(f"A field is missing or has the wrong type: {fault!r}") from None
            finally:
                self.requests.append(request)
            if self.max_request_bytes and request.size > self.max_request_bytes:
                return Reply([wire.overflow(request.size // 4, self.max_request_bytes // 4)])
            kept = [r for r in self.replies if r.when is not None and r.when in request.prompt]
            if fitting := kept or [reply for reply in self.replies if reply.when is None]:
                self.replies.remove(fitting[0])
                return fitting[0]
        if self.respond is None:
            raise Rejected("No reply is scripted for this request.")
        items = self.respond(request)
        return Reply([items] if isinstance(items, str) else items)


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.connections = set()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        # Without the usual half-close, which would turn a scripted reset into a clean end.
        request.close()
        self.connections.discard(request)

    def handle_error(self, request, client_address):
        self.model.rejections.append(f"The script failed:\n{traceback.format_exc()}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 16384

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def finish(self):
        with contextlib.suppress(ConnectionError):
            self.wfile.close()
        self.rfile.close()

    def log_message(self, *_):
        pass

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError
        path = urlsplit(self.path).path
        if wire := _WIRES.get(_AZURE_PREFIX.sub("/v1", path)):
            request = Request(path, self.headers, json.loads(data), size, time.perf_counter())
            self.close_connection = True
            self.server.model._answer(self, wire, request)
        else:
            self.do_GET()

    def do_GET(self):
        model, path = self.server.model, urlsplit(self.path).path
        model.lookups.append(f"{self.command} {self.path}")
        page = model.pages.get(path, Error(404, f"Unknown path {self.path}"))
        match page(self.headers) if callable(page) else page:
            case Error() as error:
                self.send_json(error.status, chat.error_body(error), error.headers)
            case Hold() as hold:
                hold.reached.set()
                with contextlib.suppress(ConnectionError):
                    self.rfile.read(1)  # Until the client goes away.
                self.close_connection = True
                hold.mark_closed()
            case answer:
                self.send_json(200, answer)

    def send_head(self, status, headers):
        self.send_response(status)
        # Without keep-alive, an open connection always means an unfinished reply.
        connection = "keep-alive" if self.server.model.keep_alive else "close"
        for name, value in {**headers, "Connection": connection}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, body, headers=None):
        data = json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(data)}
        self.send_head(status, usual | (headers or {}))
        self.wfile.write(data)
