"""A server made with the SDK. With a listening socket's descriptor as its argument, it serves HTTP.

There, /old refuses discovery as servers from before 2026 do, and /locked wants a token.
"""

import io
import json
import os
import socket
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("demo", instructions="Add up before you refuse.")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def total(numbers: list[int], call: int = 0, signal: int = 0) -> int:
    """Add numbers up."""
    return sum(numbers) + call + signal


@server.tool()
def pid() -> int:
    print("noise from the server", file=sys.stderr, flush=True)
    return os.getpid()


@server.tool()
def environment() -> str:
    return json.dumps(dict(os.environ))


@server.tool()
def refuse() -> str:
    raise ToolError("No such table")


@server.tool()
async def wait(note: str, context: Context) -> str:
    try:
        await context.report_progress(1, 2, "half way")
        await anyio.sleep_forever()
    except anyio.get_cancelled_exc_class():
        Path(note).touch()
        raise


@server.tool()
async def block(begun: str, until: str) -> str:
    """Holds the server's event loop, so that it hears nothing."""
    Path(begun).touch()
    while not Path(until).exists():
        time.sleep(0.01)
    return "done"


@server.tool()
def die() -> str:
    print("Fatal: out of luck", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
def screenshot() -> Image:
    import PIL.Image

    file = io.BytesIO()
    PIL.Image.frombytes("RGB", (700, 700), os.urandom(700 * 700 * 3)).save(file, "png")
    return Image(data=file.getvalue(), format="png")


@server.tool()
def grow() -> str:
    server.add_tool(lambda: "new", name="files/read.v2")
    return "grown"


def serve_http(descriptor):
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers, path = dict(scope.get("headers", [])), scope.get("path")
        if path == "/old" and headers.get(b"mcp-method") == b"server/discover":
            status = 400
        elif path == "/locked" and headers.get(b"authorization") != b"Bearer open-sesame":
            status = 401
        else:
            return await inner({**scope, "path": "/mcp"}, receive, send)
        await send({"type": "http.response.start", "status": status})
        return await send({"type": "http.response.body"})

    config = uvicorn.Config(app, log_level="critical")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_http(int(sys.argv[1]))
    else:
        print("A banner that is not JSON", flush=True)
        server.run()
        os._exit(0)  # Python takes half a second to unload the SDK.
