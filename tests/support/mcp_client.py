"""An MCP client on the bare wire, so that a test can see each message and leave at any moment."""

import itertools
import json
import subprocess
import sys

TRUFFLE_MCP = [sys.executable, "-m", "truffle_magic.cli", "mcp"]


class McpClient:
    def __init__(self, argv=TRUFFLE_MCP, **options):
        self.process = subprocess.Popen(argv, stdin=-1, stdout=-1, text=True, **options)
        self.notifications, self._replies, self._numbers = [], {}, itertools.count(1)
        client = {"name": "tester", "version": "1"}
        greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self.greeting = self.wait(self.send("initialize", **greeting))
        self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.__exit__(None, None, None)

    def notify(self, method, **params):
        self._write(method=method, params=params)

    def send(self, method, **params):
        self._write(id=(number := next(self._numbers)), method=method, params=params)
        return number

    def start(self, name, **arguments):
        return self.send("tools/call", name=name, arguments=arguments, _meta={"progressToken": 1})

    def call(self, name, **arguments):
        return self.result(self.start(name, **arguments))

    def result(self, number):
        """Its text, after "failed: " if it is an error."""
        result = self.wait(number)
        return "failed: " * result.get("isError", False) + result["content"][0]["text"]

    def tools(self):
        return {tool["name"]: tool for tool in self.wait(self.send("tools/list"))["tools"]}

    def wait(self, number):
        while number not in self._replies:
            self._read()
        return self._replies.pop(number)["result"]

    def notification(self, method):
        while not (found := [each for each in self.notifications if each["method"] == method]):
            self._read()
        self.notifications.remove(found[0])
        return found[0].get("params")

    def _write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def _read(self):
        message = json.loads(self.process.stdout.readline())
        if "method" in message:
            self.notifications.append(message)
        else:
            self._replies[message["id"]] = message
