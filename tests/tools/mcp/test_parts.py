import asyncio
import base64
import io
import re
import subprocess
import sys
from contextlib import closing

import PIL.Image
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from tests.support.waiting import DEADLINE, wait_until
from truffle_magic.agent.invoke import invoke
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError, advising_a_script
from truffle_magic.core.events import Notice
from truffle_magic.core.limits import Limits
from truffle_magic.core.tool import Call
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.mcp.masking import quoted, secrets_of
from truffle_magic.tools.mcp.servers import McpServers
from truffle_magic.tools.mcp.setting import Endpoint, Program, address_of
from truffle_magic.tools.mcp.tools import object_schema, result_of, safe_name

URL = "http://localhost/mcp"


def png():
    PIL.Image.new("RGB", (3, 2)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def image(data):
    return {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": "image/jpeg"}


def converted(*content, limits=None, **fields):
    reply = types.CallToolResult.model_validate({"content": content, **fields})
    return result_of(reply, limits or Limits(), Secrets.from_environment())


def test_a_connection_outlives_the_event_loop_that_opened_it(stdio):
    async def cell(name):
        tools = await servers.tools({"demo": stdio}, lambda event: None)
        return await invoke(tools[name], {}, AbortSignal(), Call())

    with closing(McpServers()) as servers:
        first = asyncio.run(cell("demo-pid"))
        assert asyncio.run(cell("demo-refuse")).failed
        assert asyncio.run(cell("demo-pid")) == first
        assert not first.failed


@pytest.mark.full
def test_servers_that_are_dropped_end(stdio):
    servers = McpServers()
    tools = asyncio.run(servers.tools({"demo": stdio}, lambda event: None))
    pid = int(asyncio.run(invoke(tools["demo-pid"], {}, AbortSignal(), Call())).text)
    del servers
    wait_until(lambda: not psutil.pid_exists(pid), "the server to end")


@pytest.mark.full
def test_a_script_that_never_closes_them_exits_and_takes_them_along(stdio, http_url):
    setting = {"near": {"url": f"{http_url}/mcp"}, "demo": stdio}
    script = f"""
import asyncio, psutil
from {McpServers.__module__} import McpServers
servers = McpServers()
assert {{"near-pid", "demo-pid"}} <= asyncio.run(servers.tools({setting!r}, id)).keys()
print(*(child.pid for child in psutil.Process().children(recursive=True)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=DEADLINE)
    assert (done.returncode, done.stderr) == (0, b"")
    pids = list(map(int, done.stdout.split()))
    assert len(pids) == 2
    wait_until(lambda: not any(map(psutil.pid_exists, pids)), "the server to end")


def test_a_script_is_told_of_bad_servers_in_its_own_terms():
    events, setting = [], {"bad": {}, "gone": {"command": "no-such-program"}}
    with advising_a_script(), closing(McpServers()) as servers:
        assert asyncio.run(servers.tools(setting, events.append)) == {}
    bad, gone = (event.text for event in events if isinstance(event, Notice))
    assert bad.startswith("Agent's mcp_servers['bad'] has no command")
    assert gone.endswith("env in Agent's mcp_servers. This turn runs without its tools.")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("npx hunter2", "is not a dict"),
        ({}, "no command and no url"),
        ({"command": "x", "url": URL}, "both a command and a url"),
        ({"command": "x", "headers": {"A": "hunter2"}}, "cannot take 'headers'"),
        ({"command": ["x", "hunter2"]}, "bad command"),
        ({"command": "x", "args": "hunter2"}, "bad args"),
        ({"command": "x", "args": ["hunter2\0"]}, "bad args"),
        ({"command": "x", "env": ["A=hunter2"]}, "bad env"),
        ({"command": "x", "env": {"A=hunter2": ""}}, "bad name in env"),
        ({"command": "x", "env": {"A": None}}, "bad value for A in env"),
        ({"url": "localhost/hunter2"}, "bad url"),
        ({"url": "http://localhost:hunter2"}, "bad url"),
        ({"url": URL, "headers": {"A: hunter2": ""}}, "bad name in headers"),
        ({"url": URL, "headers": {"A": "hunter2é"}}, "bad value for A in headers"),
    ],
)
def test_a_bad_entry_is_named_without_its_values(entry, cause):
    with pytest.raises(TruffleError, match=rf"^Truffle.mcp_servers\['db'\] .*{cause}.*\.$") as info:
        address_of("db", entry)
    assert "hunter2" not in str(info.value)


def test_a_short_value_is_masked_without_spoiling_other_words():
    program = Program(command="x", env={"DEBUG": "1", "EMPTY": ""})
    assert quoted("1 is wrong at 127.0.0.1", program) == "[masked:DEBUG] is wrong at 127.0.0.1"


def test_a_token_that_a_server_repeats_is_masked_without_its_scheme():
    endpoint = Endpoint(url=URL, headers={"Authorization": "Bearer 0123456789abcdef"})
    assert "0123" not in quoted("Unknown token 0123456789abcdef", endpoint)
    assert "0123" not in secrets_of(endpoint).mask("Your token is 0123456789abcdef")


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.text(min_size=1) | st.text("a-.", min_size=1, max_size=80)] * 2)))
def test_names_are_safe_unique_and_never_a_functions(pairs):
    taken = set()
    for server, tool in pairs * 2:
        name = safe_name(server, tool, taken)
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name)
        assert name not in taken
        assert not name.isidentifier()
        taken.add(name)


def test_a_schema_is_a_plain_object_at_its_top():
    either = {"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}, True]}
    assert object_schema(either) == {"type": "object", "properties": {"a": {}, "b": {}}}
    assert object_schema({"type": "object"}) == {"type": "object", "properties": {}}


def test_a_long_result_is_cut_and_says_so():
    result = converted({"type": "text", "text": "line\n" * 9}, limits=Limits(max_result_lines=2))
    assert result.text.startswith("line\nline\n[output truncated] It had 45 characters.")


def test_an_image_is_sent_as_what_it_is_and_a_bad_one_is_left_out():
    result = converted(image(png()), image(png()[:-9]), {**image(b""), "data": "a"})
    assert [each.media_type for each in result.images] == ["image/png"]
    assert result.text.count("An image was left out") == 2


def test_images_are_capped_in_size_and_number():
    limits = Limits(max_image_bytes=len(png()) + 1)
    assert len(converted(image(png()), image(png()), limits=limits).images) == 1
    assert len(converted(*[image(png())] * 30).images) == 10


@pytest.mark.parametrize(
    ("texts", "data", "notes"),
    [
        (["Found 1 row."], {"rows": [{"id": 7}]}, ('{"rows": [{"id": 7}]}',)),
        (['{\n "id": 7\n}'], {"id": 7}, ()),
        (["7"], {"result": "7"}, ()),
        (["7", "8"], {"result": [7, 8]}, ()),
    ],
)
def test_structured_content_is_sent_unless_the_text_repeats_it(texts, data, notes):
    result = converted(*({"type": "text", "text": text} for text in texts), structuredContent=data)
    assert (result.text, result.notes) == ("\n".join(texts), notes)


def test_other_content_becomes_text_and_never_base64():
    result = converted(
        {"type": "audio", "data": "QUJD", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "Report", "uri": "file:///r"},
        {"type": "resource", "resource": {"uri": "file:///t", "text": "words"}},
        {"type": "resource", "resource": {"uri": "file:///b", "blob": "QUJD"}},
        structuredContent={"rows": 3},
    )
    assert result.text.splitlines() == [
        '{"rows": 3}',
        "Some audio content was left out: only text and images are passed on.",
        "Report: file:///r",
        "file:///t:",
        "words",
        "file:///b was left out: it is binary data.",
    ]
