"""The cost of installing and loading, from clean installs."""

import statistics
import time
from functools import partial

from benchmarks.bench import LOAD_AI, medians, memory, run, seconds, stop_seconds
from benchmarks.installs import RELEASE, beside_the_release, packages_in
from benchmarks.rows import Row, at_most, times

LOAD = "%load_ext truffle_magic"
IMPORTED = "sum(name.startswith('pydantic_ai') for name in __import__('sys').modules)"
WARM_UP = "%config Truffle.warm_up = True"
"""As it is by default. The tests' configuration turns it off."""


def measure(bench):
    yield from against_the_release(bench)
    yield from first_cell(bench)
    yield from during_the_warm_up(bench)
    yield from clean_installs(bench)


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


def clean_installs(bench):
    def sample(install, load, ask):
        with bench.kernel(install, load=False) as kernel:
            seconds(kernel, "pass")
            before = memory(kernel)
            found = {"load": seconds(kernel, load), "loaded": memory(kernel) - before}
            found["imported"] = kernel.value(IMPORTED)
            bench.script(kernel, ["Ready."])
            assert "Ready." in str(run(kernel, ask).outputs)
            found["asked"] = memory(kernel) - before
            seconds(kernel, "!true")  # The first one also imports pexpect.
            return found | {"true": seconds(kernel, "!true")}

    cells = [("ours", LOAD, "%%agent\nGo"), ("jupyter-ai", LOAD_AI, bench.ai_cell)]
    rounds = [[sample(*each) for each in cells] for _ in range(3)]
    ours, ai = (
        {key: statistics.median(found[key] for found in side) for key in side[0]}
        for side in zip(*rounds, strict=True)
    )
    yield Row("`%load_ext`", ours["load"], "`!true`", ours["true"], times(1), at_most(0.01))
    yield Row("`%load_ext`", ours["load"], "`%%ai`", ai["load"])
    yield Row("modules of pydantic-ai that it imports", ours["imported"], must=at_most(0), unit="")
    for key, when, share in (("loaded", "loading", 1 / 10), ("asked", "one cell", 1 / 2)):
        yield Row(
            f"memory added after {when}", ours[key], "`%%ai`", ai[key], times(share), unit="B"
        )

    ours, ai = (len(packages_in(name) - packages_in("ipykernel")) for name, *_ in cells)
    yield Row("packages installed", ours, "`%%ai`", ai, times(1 / 2), unit="")
