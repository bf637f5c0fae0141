"""Real agents, each set up to call a scripted model on loopback. See scripts/test-agents.

The model is not the strict one of the other tests, since these requests are not ours to judge.
"""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model.request import walk

NAMES = ["claude", "codex", "gemini", "opencode", "qwen"]
_SHELLS = {
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "Run it"},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 30_000},
    "run_shell_command": lambda command: {"command": command, "is_background": False},
}


def are_set_up():
    """Only with no network but loopback, since they also call their makers' servers."""
    is_cut_off = [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    return bool(os.environ.get("TRUFFLE_TEST_AGENTS")) and is_cut_off


def environment(name, url, home):
    """Also writes its settings into `home`."""

    def write(path, settings):
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(settings if isinstance(settings, str) else json.dumps(settings))

    key = "scripted-key-of-no-service"
    match name:
        case "claude":
            env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}
            env |= {"ENABLE_TOOL_SEARCH": "false", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        case "codex":
            provider = f'name = "s"\nbase_url = "{url}/v1"\nwire_api = "responses"\n'
            write(
                ".codex/config.toml",
                f'model = "scripted"\nmodel_provider = "s"\n[model_providers.s]\n{provider}',
            )
            env = {"INITIAL_AGENT_MODE": "workspace-write"}  # The usual one asks a model.
        case "gemini":
            security = {
                "auth": {"selectedType": "gemini-api-key"},
                "folderTrust": {"enabled": False},
            }
            write(".gemini/settings.json", {"security": security, "model": {"name": "scripted"}})
            env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key}
        case "opencode":
            options = {"baseURL": f"{url}/v1", "apiKey": key}
            provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
            write(".config/opencode/opencode.json", {"provider": {"s": provider}, "model": "s/m"})
            env = {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
        case "qwen":
            write(".qwen/settings.json", {"security": {"auth": {"selectedType": "openai"}}})
            env = {
                "OPENAI_BASE_URL": f"{url}/v1",
                "OPENAI_API_KEY": key,
                "OPENAI_MODEL": "scripted",
            }
    return {"HOME": str(home), **env}


class Puppeteer(ThreadingHTTPServer):
    """Each step is ("python", code), ("shell", command) or a text. With none left, it says Done."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_address[1]}", []
        self.script()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # An agent that is stopped resets its connections.

    def script(self, *steps):
        self._steps = list(steps)

    def next_step(self, body):
        """A request with no shell among its tools is one on the side, as for a title."""
        tools = [each for each in walk(body.get("tools")) if isinstance(each, dict)]
        names = [each["name"] for each in tools if isinstance(each.get("name"), str)]
        if not (shell := next((name for name in names if name in _SHELLS), None)):
            return "Done."
        self.requests.append(body)
        match self._steps.pop(0) if self._steps else "Done.":
            case "shell", command:
                return shell, _SHELLS[shell](command)
            case "python", code if "tool_call" in names:  # Qwen's way to its MCP tools.
                return "tool_call", {"name": "mcp__truffle__python", "arguments": {"code": code}}
            case "python", code:
                return next((name for name in names if name.endswith("python")), "python"), {
                    "code": code
                }
            case text:
                return text


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if not (wire := next((f for end, f in _WIRES.items() if path.endswith(end)), None)):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in wire(self.server.next_step(body), f"call_{os.urandom(6).hex()}"):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


def _messages(step, id):
    if isinstance(step, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": id, "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id}", "role": "assistant", "model": "m", "content": [], "usage": usage}
    reason = "end_turn" if isinstance(step, str) else "tool_use"
    yield {"type": "message_start", "message": {"type": "message", **message}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def _responses(step, id):
    yield {"type": "response.created", "response": {"id": id}}
    if isinstance(step, str):
        item = {"type": "message", "id": id, "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield {"type": "response.output_text.delta", "delta": step}
        item = {**item, "content": [{"type": "output_text", "text": step}]}
    else:
        item = {"type": "function_call", "call_id": id, "name": step[0]}
        item |= {"arguments": json.dumps(step[1])}
        item |= {"namespace": "mcp__truffle"} if step[0] == "python" else {}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": id}}


def _chat(step, id):
    delta, reason = {"content": step}, "stop"
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        delta = {"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}
        reason = "tool_calls"
    yield {"id": id, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


def _gemini(step, id):
    is_text = isinstance(step, str)
    part = {"text": step} if is_text else {"functionCall": {"name": step[0], "args": step[1]}}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_WIRES = {
    "/messages": _messages,
    "/responses": _responses,
    "/chat/completions": _chat,
    ":streamGenerateContent": _gemini,
}


def allowing(cell, is_done, timeout=120):
    """Says yes to each of the agent's questions, until `is_done()`."""

    def step():
        if cell.input_request:
            cell.answer("y")
        return is_done()

    cell.kernel.wait(step, lambda: f"the agent, in {cell!r}", timeout)
    return cell
