import os
import random
import tempfile

import pytest

from tests.support.model import call, hold
from tests.support.size import FULL

CELLS = int(os.environ.get("TRUFFLE_TEST_SOAK_CELLS", 100 if FULL else 10))
COUNTS = """(lambda gc, os, psutil, threading, comm: gc.collect() * 0 or dict(
    threads=sum("AnyIO" not in thread.name for thread in threading.enumerate()),
    comms=len(comm.get_comm_manager().comms),
    tasks=len(__import__("asyncio").all_tasks()),
    children=len(psutil.Process().children()),
    objects=len(gc.get_objects()),
    megabytes=psutil.Process().memory_info().rss >> 20,
))(*map(__import__, ["gc", "os", "psutil", "threading", "comm"]))"""
KEPT_LOGS = 200

# Each is a cell, the model's first reply, and whether the cell needs a stop to end.
KINDS = [
    ("%%shell\nseq 5000", None, False),
    ("%%shell\necho ready$?; sleep 300", None, True),
    ("%%shell --bg\ntrue", None, False),
    ("%%agent\nGo", ["Just words."], False),
    ("%%agent\nGo", [call("write", path="a", content="b"), call("grep", pattern="b")], False),
    ("%%agent\nGo", [call("python", code="x = list(range(100_000)); len(x)")], False),
    ("%%agent\nGo", [call("agent", task="Dig"), call("bash", command="seq 9")], False),
    ("%%agent\nGo", ["ready0", hold()], True),
    ("%%agent\nGo", [call("bash", command="echo ready$?; sleep 300")], True),
    ("%%agent\nGo", [call("python", code="print(f'ready{0}')\nwhile True: pass")], True),
]


@pytest.mark.soak
@pytest.mark.timeout(300 + CELLS)
def test_mixed_cells_and_stops_leave_the_kernel_as_it_was(start_kernel, model):
    def run(kinds):
        for code, reply, needs_a_stop in kinds:
            if reply:
                model.reply(*reply)
            cell = kernel.start(code)
            if needs_a_stop:
                cell.wait_for("ready0")
                kernel.interrupt() if chance.random() < 0.5 else cell.click("Stop")
            assert cell.wait().status == ("error" if needs_a_stop else "ok"), cell
            if "--bg" in code:
                cell.wait_for("has ended")
            model.requests.clear()
            kernel.forget()
            if chance.random() < 0.05:
                kernel.run("%truffle reset")

    def counts():
        # A conversation may hold memory, and so may the last turn's undo.
        kernel.run("%truffle reset")
        run(KINDS[:4])
        kernel.wait_for_views_to_rest()
        return kernel.value(COUNTS) | {"descriptors": kernel.count_descriptors()}

    with tempfile.TemporaryDirectory() as temporary:
        kernel, chance = start_kernel(env={"TMPDIR": temporary}), random.Random(0)
        model.respond = lambda request: ["Done."]
        run(KINDS * (3 if FULL else 1))
        before = counts()
        run(chance.choices(KINDS, k=CELLS))
        after = counts()
        files = sum(len(names) for _, _, names in os.walk(temporary))

    print(before, after, f"{files} temporary files", sep="\n")
    # Kept on purpose: the record of what ran, each turn's usage, ended jobs, and the outputs of
    # the latest runs, whose caches (200 and 2,000 runs) a short soak does not fill.
    assert after.pop("objects") - before.pop("objects") < 2_000 + 20 * CELLS
    assert after.pop("megabytes") - before.pop("megabytes") < 20 + CELLS / 100
    assert after.pop("descriptors") - before.pop("descriptors") < 5
    assert after == before
    assert files <= KEPT_LOGS + 1
