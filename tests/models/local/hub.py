"""A mock of the Hugging Face Hub, on loopback."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.support.waiting import DEADLINE

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        """For each, its files' contents by name, or the status and error code that it gives."""
        self.listed_size = None
        self.stall_at = None
        """After this many bytes, a download waits for its client to go away."""
        self.requests = []
        self.downloads = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    timeout = DEADLINE

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        repository, _, name = path.removeprefix("/api/models")[1:].partition("/resolve/main/")
        files = hub.repositories.get(repository, (404, "RepoNotFound"))
        if isinstance(files, tuple):
            self.respond(files[0], b"{}", {"X-Error-Code": files[1]})
        elif name:
            hub.downloads += [name] * (self.command == "GET")
            etag = hashlib.sha256(name.encode() + files[name]).hexdigest()
            self.respond(200, files[name], {"ETag": etag, "X-Repo-Commit": COMMIT}, hub.stall_at)
        else:
            listed = [{"rfilename": n, "size": hub.listed_size or len(files[n])} for n in files]
            listing = {"id": repository, "sha": COMMIT, "siblings": listed}
            self.respond(200, json.dumps(listing).encode(), {})

    do_HEAD = do_GET

    def respond(self, status, body, headers, stall_at=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            with suppress(OSError):
                self.wfile.write(body[:stall_at])
                if stall_at:
                    self.rfile.read(1)
