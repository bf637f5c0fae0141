"""A scripted stand-in for llama-server, which relays chat requests to the scripted model.

What follows GGUF in the model file is JSON that scripts it.
"""

import json
import os
import select
import signal
import socket
import sys
import threading
from pathlib import Path

argv = [word for word in sys.argv[1:] if word != "--jinja"]
options = dict(zip(argv[::2], argv[1::2], strict=True))
script = json.loads(Path(options["--model"]).read_bytes()[4:].rstrip(b"\0") or "{}")


def send(client, status, body):
    data = json.dumps(body).encode()
    client.sendall(b"HTTP/1.0 %d \r\nContent-Length: %d\r\n\r\n%b" % (status, len(data), data))


def relay(client, start):
    with socket.create_connection(("127.0.0.1", int(os.environ["STAND_IN_MODEL_PORT"]))) as model:
        model.sendall(start)
        other = {client: model, model: client}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
            other[ready].sendall(data)


def answer(client):
    with client:
        start = client.recv(1 << 16)
        if "loads_after" in script and not os.path.exists(script["loads_after"]):
            send(client, 503, {"error": {"message": "Loading model"}})
        elif f"Bearer {os.environ['LLAMA_API_KEY']}\r\n".encode() not in start:
            send(client, 401, {"error": {"message": "Invalid API Key"}})
        elif start.startswith(b"GET /props "):
            window = min(int(options["--ctx-size"]), script.get("trained_on", 1 << 20))
            usual = {"default_generation_settings": {"n_ctx": window}}
            send(client, 200, usual | script.get("props", {}))
        else:
            relay(client, start)


signal.signal(signal.SIGINT, lambda *_: None if "loads_after" in script else os._exit(0))
listener = socket.create_server((options["--host"], int(options["--port"])))
with open(os.environ["STAND_IN_STARTS"], "a") as starts:
    facts = {"pid": os.getpid(), "options": options, "env": dict(os.environ), "cwd": os.getcwd()}
    starts.write(json.dumps(facts) + "\n")
print(script.get("prints", ""), file=sys.stderr, flush=True)
if "signal" in script:
    os.kill(os.getpid(), script["signal"])
if "status" in script:
    sys.exit(script["status"])
while True:
    threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()
