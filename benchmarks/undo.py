"""What undo's bookkeeping costs a turn, beside a 1 GB DataFrame that the turn does not touch."""

from functools import partial

from benchmarks.bench import medians, peak_added, run, seconds
from benchmarks.rows import MB, Row, at_most, times

SETUP = """
import time, numpy, pandas
from truffle_magic.agent.conversation import Turn
from truffle_magic.jupyter.undo.stack import UndoStack
from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.jupyter.settings import Truffle

big = pandas.DataFrame(numpy.ones((2**24, 8)), copy=False)
rows = list(range(100))
stack = UndoStack(get_ipython(), Truffle(), KernelRecord(get_ipython()))

def turn(code="rows.append(1); total = sum(rows)"):
    began = time.perf_counter()
    changes = stack.begin()
    with changes.running(code) as record:
        exec(code, globals())
        record.finished = 2
    stack.finish(changes, turn := Turn("Go"))
    assert "changed rows" in turn.effects
    return time.perf_counter() - began
"""


def measure(bench):
    kernel = bench.kernel()
    run(kernel, SETUP)
    peak = peak_added(kernel, "turn()")
    ours, peer = medians(15, partial(kernel.value, "turn()"), partial(seconds, kernel, "!true"))
    work = "undo's bookkeeping beside an untouched 1 GB frame"
    yield Row(work, ours, "`!true`", peer, times(1))
    yield Row(f"memory for {work}", peak, must=at_most(10 * MB), unit="B")
