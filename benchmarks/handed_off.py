"""From the press to an idle kernel, when a plain cell waits on a query or a pool."""

import os
import signal
import time
from contextlib import nullcontext
from functools import partial

from benchmarks.bench import medians, run, stop_seconds, stop_sleep
from benchmarks.rows import Row, times
from tests.support.postgres import find_postgres, postgres_server

SET_UP = """
import duckdb, psycopg, psycopg2, sqlite3, subprocess, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
lite, duck = sqlite3.connect(":memory:"), duckdb.connect(config={"threads": 2})
ENDLESS = "with recursive r(n) as (select 1 union all select n + 1 from r) select max(n) from r"
earlier = ProcessPoolExecutor(2); earlier.submit(int).result()
%config Truffle.all_cells = True
"""
WORK = {
    "a sqlite3 query": "lite.execute(ENDLESS)",
    "a DuckDB query": "duck.execute('select sum(range % 7) from range(1000000000000)').fetchall()",
    "a thread pool's commands": (
        "with ThreadPoolExecutor(2) as p: list(p.map(subprocess.run, [['sleep', '60']] * 8))"
    ),
    "a process pool": "with ProcessPoolExecutor(2) as p: list(p.map(time.sleep, [60] * 8))",
    "an earlier cell's process pool": "list(earlier.map(time.sleep, [60] * 8))",
}


def measure(bench):
    kernel, plain, work = bench.kernel(), bench.kernel(load=False), dict(WORK)
    run(kernel, SET_UP)

    def press():
        os.kill(kernel.pid, signal.SIGINT)  # The kernel alone, as under the truffle kernelspec.
        return time.perf_counter()

    def stop(code):
        cell = kernel.start(code)
        time.sleep(0.3)
        seconds = stop_seconds(cell, press)
        assert cell.status == "error", cell
        assert "Still running" not in cell.text, cell
        return seconds

    with postgres_server() if find_postgres() else nullcontext() as url:
        for driver in ("psycopg", "psycopg2") if url else ():
            run(kernel, f"on_{driver} = {driver}.connect({url!r}); on_{driver}.autocommit = True")
            work[f"a {driver} query"] = f"on_{driver}.cursor().execute('select pg_sleep(60)')"
        trials = [partial(stop, code) for code in work.values()]
        sleep, *results = medians(7, partial(stop_sleep, plain), *trials)
    for name, seconds in zip(work, results, strict=True):
        yield Row(f"stop {name}", seconds, "`!sleep 60`", sleep, times(1))
