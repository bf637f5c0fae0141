"""A `python` call through ``truffle mcp``, beside the same code as a plain cell."""

import time

from benchmarks.bench import medians, run, seconds
from benchmarks.rows import Goal, Row, times
from tests.support.mcp_client import McpClient

CODE, ROUNDS = "n + 1", 101
SETUP = """
from truffle_magic.core.tool import unguarded
from truffle_magic.undo.guard import Guard

n, watching = 41, Guard.watching
"""


def measure(bench):
    (project := bench.folder / "project").mkdir()
    for number in range(100):
        (project / f"{number}.py").write_text("pass")
    kernel = bench.kernel(cwd=project)
    kernel.run_silently(SETUP)
    run(kernel, "%truffle share")
    client = bench.enter_context(McpClient(cwd=project))

    def call(guard):
        kernel.run_silently(f"Guard.watching = {guard}")
        time.sleep(0.05)  # For the last snapshot's process to end.
        began = time.perf_counter()
        assert client.call("python", code=CODE) == "42"
        return time.perf_counter() - began

    def plain():
        time.sleep(0.05)
        return seconds(kernel, CODE)

    cell, bare, whole = medians(
        ROUNDS, plain, lambda: call("staticmethod(unguarded)"), lambda: call("watching")
    )
    yield Row("a `python` call, less its snapshot", bare, "a plain cell", cell, times(3))
    yield Row("a `python` call", whole, "a plain cell", cell, Goal(3, whole - bare))
