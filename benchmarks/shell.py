"""`%%shell` with no output and with a flood of it."""

from functools import partial

from benchmarks.bench import duration, ends_within, medians, peak_added, run, seconds
from benchmarks.rows import KB, MB, Capped, Row, at_most, more_by, times

CAP = 15
SIZES = (2_000_000, 20_000_000)
PIPE = """
import subprocess
with subprocess.Popen(["seq", "{}"], stdout=subprocess.PIPE, bufsize=0) as process:
    while process.stdout.read(1 << 20):
        pass
"""


def measure(bench):
    kernel = bench.kernel()
    cells = ["%%shell\ntrue", "!true", "%%bash\ntrue", "pass"]
    ours, bang, bash, nothing = medians(21, *(partial(seconds, kernel, cell) for cell in cells))
    yield Row("`true`", ours, "`!cmd`", bang, must=times(1 / 2))
    yield Row("`true`", ours, "`%%bash`", bash, must=times(1))
    yield Row("`true`", ours, "a `pass` cell", nothing, aim=times(1.5))

    scoped = bench.kernel()
    run(scoped, "%config Truffle.all_cells = True")
    on, off = medians(301, partial(seconds, scoped, "pass"), partial(seconds, kernel, "pass"))
    yield Row("`pass` under `all_cells`", on, "without", off, times(1.1), times(1))

    took, added = [], []
    for count in SIZES:
        work, code = f"`seq {count}`", f"%%shell\nseq {count}"
        ours, pipe = medians(7, *(partial(seconds, kernel, c) for c in (code, PIPE.format(count))))
        bang, bang_bytes = _flood(bench, f"!seq {count}")
        bash, _ = _flood(bench, f"%%bash\nseq {count}")
        yield Row(work, ours, "`!cmd`", bang, must=times(1 / 20))
        yield Row(work, ours, "`%%bash`", bash)
        yield Row(work, ours, "a bare pipe", pipe, aim=times(2))
        sent = run(kernel, code).bytes_received
        yield Row(f"{work}, bytes sent", sent, "`!cmd`", bang_bytes, at_most(500 * KB), unit="B")
        took.append(ours)
        with bench.kernel() as fresh:
            run(fresh, cells[0])
            added.append(peak_added(fresh, code))
    smaller = "a tenth of it"
    yield Row(f"{work}, growth in time", took[1], smaller, took[0], times(10))
    goals = more_by(20 * MB), more_by(1 * MB)
    yield Row(f"{work}, memory added", added[1], smaller, added[0], *goals, unit="B")


def _flood(bench, code):
    """A peer's time and bytes, from one run in a kernel of its own."""
    with bench.kernel(load=False) as kernel:
        cell = kernel.start(code)
        cell.area.add = lambda *_: None  # Joining the text here would be charged to the peer.
        if ends_within(cell, CAP):
            return duration(cell), cell.bytes_received
        return Capped(CAP), Capped(cell.bytes_received)
