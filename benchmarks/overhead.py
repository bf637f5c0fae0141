"""What ordinary Python pays for our being there."""

import time
from functools import partial

import psutil

from benchmarks.bench import medians, run, seconds
from benchmarks.rows import Row, at_most, times
from tests.support.model import call

SET_UP = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
pool, processes, threads = multiprocessing.Pool(2), ProcessPoolExecutor(2), ThreadPoolExecutor(2)
"""
SMALL_TASKS = {
    "`Pool.imap`, 10,000 small tasks": "sum(pool.imap(abs, range(10_000)))",
    "`ProcessPoolExecutor`, 2,000 small tasks": "sum(processes.map(abs, range(2_000)))",
    "`ThreadPoolExecutor`, 20,000 small tasks": "sum(threads.map(abs, range(20_000)))",
}
THREADS = "[each.name for each in __import__('threading').enumerate()]"


def measure(bench):
    yield from small_tasks(bench)
    yield from at_rest(bench)


def small_tasks(bench):
    with bench.kernel() as on, bench.kernel() as off:
        run(on, "%config Truffle.all_cells = True")
        for kernel in (on, off):
            run(kernel, SET_UP)
        for work, code in SMALL_TASKS.items():
            ours, usual = medians(9, partial(seconds, on, code), partial(seconds, off, code))
            work += ", with `all_cells`"
            yield Row(work, ours, "the setting off", usual, times(1.3), times(1.05))


def at_rest(bench):
    """After shell cells, a plain cell's commands and a turn."""
    kernel = bench.kernel(load=False)
    before = kernel.value(THREADS)
    run(kernel, "%load_ext truffle_magic\n%config Truffle.all_cells = True")
    for code in ("%%shell\ntrue", "%%shell\ntrue", "!true", "import os; os.system('true')"):
        run(kernel, code)
    bench.script(kernel, [call("python", code="1"), call("bash", command="true")], ["Done."])
    run(kernel, "%%agent\nGo")
    time.sleep(3)
    # Also by their environment, since a helper may have left the kernel's tree.
    everyone = psutil.process_iter(["environ"])
    starter = psutil.Process(kernel.pid).environ()["JPY_PARENT_PID"]
    held = {
        each for each in everyone if (each.info["environ"] or {}).get("JPY_PARENT_PID") == starter
    }
    held |= set(psutil.Process(kernel.pid).children(recursive=True))
    processes = [each for each in held if each.pid != kernel.pid]
    threads = [name for name in kernel.value(THREADS) if name not in before]
    yield Row("processes that we hold while nothing runs", len(processes), must=at_most(0), unit="")
    yield Row("threads that we hold while nothing runs", len(threads), aim=at_most(0), unit="")
