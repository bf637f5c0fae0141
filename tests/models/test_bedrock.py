"""Real boto3, against a server on loopback that speaks ConverseStream."""

import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.model import hold
from tests.support.model.fixtures import no_backoff, stop_once  # noqa: F401
from tests.support.waiting import DEADLINE
from truffle_magic import Agent, TruffleError
from truffle_magic.core.events import TextDelta

pytestmark = [pytest.mark.anyio, pytest.mark.full, pytest.mark.usefixtures("no_backoff")]

MODEL = "bedrock:us.amazon.nova-mock-v1:0"


def event(kind, **payload):
    fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = headers + json.dumps(payload).encode()
    lengths = struct.pack("!II", len(body) + 16, len(headers))
    message = lengths + struct.pack("!I", zlib.crc32(lengths)) + body
    return message + struct.pack("!I", zlib.crc32(message))


TEXT = [
    event("messageStart", role="assistant"),
    event("contentBlockDelta", contentBlockIndex=0, delta={"text": "Whole."}),
]
END = [
    event("contentBlockStop", contentBlockIndex=0),
    event("messageStop", stopReason="end_turn"),
    event("metadata", usage={"inputTokens": 9, "outputTokens": 2, "totalTokens": 11}),
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.signatures.append(self.headers["Authorization"])
        if isinstance(reply := self.server.reply, tuple):
            status, code, message = reply
            self._head(status, **{"x-amzn-ErrorType": code})
            reply = [json.dumps({"message": message}).encode()]
        else:
            self._head(200)
        for item in reply:
            if not isinstance(item, bytes):
                item.released.wait(DEADLINE)
                item.closed.set()
                return
            self.wfile.write(b"%x\r\n%b\r\n" % (len(item), item))
        self.wfile.write(b"0\r\n\r\n")

    def _head(self, status, **headers):
        self.send_response(status)
        for name, value in {
            **headers,
            "Transfer-Encoding": "chunked",
            "Connection": "close",
        }.items():
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def bedrock(monkeypatch, tmp_path):
    pytest.importorskip("boto3")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.signatures = []
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": str(tmp_path / "none"),
            "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("reply", "tries", "expected"),
    [
        ((500, "InternalServerException", "Broken"), 2, r"HTTP 500: Broken\. Try again"),
        ((429, "ThrottlingException", "Too many tokens, please wait"), 2, "HTTP 429: Too many"),
        ((403, "UnrecognizedClientException", "Bad token"), 1, r"Bad token\. Check the key"),
        ((400, "ValidationException", "Input is too long for requested model."), 1, "afresh"),
        ((400, "ValidationException", "with on-demand throughput"), 1, "inference profile"),
        (TEXT, 2, "cut short"),
    ],
    ids=["500", "429", "403", "overflow", "profile", "cut"],
)
async def test_each_visible_try_is_one_request(bedrock, reply, tries, expected):
    bedrock.reply = reply
    with pytest.raises(TruffleError, match=expected):
        await Agent(MODEL, max_retries=1).run("Go")
    assert len(bedrock.signatures) == tries


async def test_whole_reply_is_accepted(bedrock):
    bedrock.reply = TEXT + END
    assert await Agent(MODEL).run("Go") == "Whole."
    assert bedrock.signatures[0].startswith("AWS4-HMAC-SHA256 Credential=dummy/")


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("us.anthropic.claude-opus-5", {"thinking": {"type": "adaptive", "display": "summarized"}}),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None),
        ("us.amazon.nova-mock-v1:0", None),
    ],
)
async def test_only_a_claude_that_thinks_unasked_is_asked_for_a_summary(bedrock, name, fields):
    bedrock.reply = TEXT + END
    await Agent(f"bedrock:{name}").run("Go")
    assert bedrock.body.get("additionalModelRequestFields") == fields


async def test_missing_region_is_named(bedrock, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(TruffleError, match="Set AWS_DEFAULT_REGION"):
        await Agent(MODEL).run("Go")


async def test_stop_does_not_wait_for_a_stream_that_hangs(bedrock):
    bedrock.reply = [*TEXT, gate := hold()]
    try:
        await stop_once(Agent(MODEL), lambda screen: screen.of(TextDelta))
        assert not gate.closed.is_set()
    finally:
        gate.release()
