"""The cost of loading, and of the warm-up."""

import statistics
import time
from functools import partial

from benchmarks.bench import medians, run, seconds, stop_seconds
from benchmarks.installs import RELEASE, beside_the_release
from benchmarks.rows import Row, at_most, times

LOAD = "%load_ext truffle_magic"
WARM_UP = "%config Truffle.warm_up = True"
"""As it is by default. The tests' configuration turns it off."""


def measure(bench):
    yield from against_the_release(bench)
    yield from first_cell(bench)
    yield from during_the_warm_up(bench)


def against_the_release(bench):
    def load(folder):
        with bench.kernel(load=False) as kernel:
            run(kernel, f"import sys, time; sys.path.insert(0, {str(folder)!r})")
            run(kernel, f"began = time.thread_time()\n{LOAD}\ntook = time.thread_time() - began")
            assert kernel.value("sys.modules['truffle_magic'].__file__").startswith(str(folder))
            return kernel.value("took")

    if copies := beside_the_release(bench.folder):
        ours, theirs = medians(7, *(partial(load, copy) for copy in copies))
        yield Row("`%load_ext`, CPU time", ours, RELEASE, theirs, times(1), at_most(0.01))


def first_cell(bench):
    def to_request(kernel):
        bench.model.reply("Ready.")
        cell = run(kernel, "%%agent\nGo")
        return bench.model.requests[-1].received_at - cell.started_at

    def sample():
        with bench.kernel() as kernel:
            run(kernel, WARM_UP)
            time.sleep(10)
            return to_request(kernel), statistics.median(to_request(kernel) for _ in range(5))

    first, later = map(statistics.median, zip(*(sample() for _ in range(3)), strict=True))
    work = "the first `%%agent` cell to its request, 10 s after loading"
    yield Row(work, first, "a later cell", later, times(5))


def during_the_warm_up(bench):
    """The import that is under way shares the GIL with the cell."""

    def sample(warm_up, delay):
        with bench.kernel() as kernel:
            run(kernel, f"import time\n%config Truffle.warm_up = {warm_up}")
            time.sleep(delay)
            cell = seconds(kernel, "sum(range(10**6))")
            time.sleep(1.3)  # Its next step starts after a second.
            sleeper = kernel.start("print('asleep', flush=True); time.sleep(60)")
            return cell, stop_seconds(sleeper.wait_for("asleep"))

    rounds = [[sample(on, delay) for on in (True, False)] for delay in (1.2, 1.4, 1.6, 1.8, 2.0)]
    on, off = (zip(*side, strict=True) for side in zip(*rounds, strict=True))
    for work, ours, peer in zip(("a plain cell", "a stop"), on, off, strict=True):
        ours, peer = statistics.median(ours), statistics.median(peer)
        yield Row(f"{work} in mid warm-up", ours, "with no warm-up", peer)
