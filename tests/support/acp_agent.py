"""A scripted ACP agent. The last block of each prompt is Python, which calls the functions below.

It logs what it receives to the file $LOG. Its arguments are its quirks.
"""

import contextlib
import functools
import itertools
import json
import os
import queue
import subprocess
import sys
import threading

from mcp_client import McpClient

QUIRKS = sys.argv[1:]
answers, cancelled, numbers, setup = queue.SimpleQueue(), threading.Event(), itertools.count(), {}
commands = []


def send(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(*chunks, kind="agent_message_chunk"):
    for chunk in chunks:
        update(kind, content={"type": "text", "text": chunk})


def begin(title, kind="other", **fields):
    update("tool_call", toolCallId=(name := f"t{next(numbers)}"), title=title, kind=kind, **fields)
    return name


def end(name, text="", status="completed"):
    content = [{"type": "content", "content": {"type": "text", "text": text}}] if text else None
    update("tool_call_update", toolCallId=name, status=status, content=content)


def run(command):
    """In a session of its own, as real agents do. A cancel leaves it running, or kills it."""
    name, output = begin("Terminal", "execute"), ""
    update("tool_call_update", toolCallId=name, rawInput={"command": command})
    pipes = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(["bash", "-c", command], **pipes, text=True, start_new_session=True)
    commands.append(process)
    for line in process.stdout:
        end(name, output := output + line, "in_progress")
    end(name, output, "failed" if process.wait() else "completed")


def ask(name):
    options = [
        {"optionId": kind, "name": kind, "kind": kind}
        for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
    ]
    params = {"sessionId": "s", "toolCall": {"toolCallId": name}, "options": options}
    send(id="q", method="session/request_permission", params=params)
    outcome = answers.get()["result"]["outcome"]
    return outcome.get("optionId", outcome["outcome"])


@functools.cache
def kernel():
    (server,) = setup["mcpServers"]
    return McpClient([server["command"], *server["args"]])


def tool(name, **arguments):
    call = begin(f"mcp__truffle__{name}", rawInput=arguments)
    end(call, text := kernel().call(name, **arguments))
    return text


def follow(number, script):
    try:
        exec(script, globals())
    except Exception as error:
        send(id=number, error={"code": -32603, "message": str(error)})
    else:
        send(id=number, result={"stopReason": "end_turn"})


def main():
    for line in sys.stdin:
        with open(os.environ["LOG"], "a") as log:
            log.write(line)
        message = json.loads(line)
        number, params = message.get("id"), message.get("params")
        match message.get("method"):
            case "initialize" if "hangs" in QUIRKS:
                pass
            case "initialize":
                capabilities = {"loadSession": "loads" in QUIRKS}
                send(id=number, result={"protocolVersion": 1, "agentCapabilities": capabilities})
            case "session/new" if os.environ.get("LOGGED_OUT"):
                send(id=number, error={"code": -32000, "message": "Authentication required"})
            case "session/new" | "session/load" as method:
                setup.update(params)
                if method == "session/load":
                    say("An old reply.")
                send(id=number, result={"sessionId": "s"})
            case "session/prompt":
                prompt, script = number, params["prompt"][-1]["text"]
                if script.startswith("Tell"):
                    script = f"say({script.strip()!r})"
                threading.Thread(target=follow, args=[number, script], daemon=True).start()
            case "session/cancel" if "ignores cancel" not in QUIRKS:
                for process in commands if "kills" in QUIRKS else ():
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, 9)
                send(id=prompt, result={"stopReason": "cancelled"})
            case None:
                answers.put(message)


if __name__ == "__main__":
    main()
