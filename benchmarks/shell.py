"""`%%shell` with no output and with a flood of it."""

from functools import partial

from benchmarks.bench import duration, ends_within, medians, run, seconds
from benchmarks.rows import KB, Capped, Row, at_most, times

CAP = 15
FLOOD = "seq 20000000"
PIPE = f"""
import subprocess
with subprocess.Popen({FLOOD.split()}, stdout=subprocess.PIPE, bufsize=0) as process:
    while process.stdout.read(1 << 20):
        pass
"""


def measure(bench):
    kernel = bench.kernel()

    def timed(rounds, *cells):
        return medians(rounds, *(partial(seconds, kernel, cell) for cell in cells))

    ours, bang, bash = timed(21, "%%shell\ntrue", "!true", "%%bash\ntrue")
    yield Row("`true`", ours, "`!cmd`", bang, must=times(0.35))
    yield Row("`true`", ours, "`%%bash`", bash, aim=times(1))

    work, goals = f"`{FLOOD}`", (times(2), times(1.2))
    ours, pipe = timed(7, f"%%shell\n{FLOOD}", PIPE)
    bang, bang_bytes = _flood(bench, f"!{FLOOD}")
    yield Row(work, ours, "`!cmd`", bang)
    yield Row(work, ours, "a bare pipe", pipe, *goals)
    sent = run(kernel, f"%%shell\n{FLOOD}").bytes_received
    yield Row(f"{work}, bytes sent", sent, "`!cmd`", bang_bytes, at_most(500 * KB), unit="B")

    def redirected():
        # Emptying the last one would be charged to the peer.
        (bench.folder / "file").unlink(missing_ok=True)
        return seconds(kernel, f"%%bash\n{FLOOD} > file")

    for case, flags in [("kept", ""), ("kept, with `--out`", "--out result")]:
        kept = partial(seconds, kernel, f"%%shell --keep flood {flags}\n{FLOOD}")
        ours, peer = medians(5, kept, redirected)
        yield Row(f"{work}, {case}", ours, "a redirect to a file", peer, *goals)


def _flood(bench, code):
    """A peer's time and bytes, from one run in a kernel of its own."""
    with bench.kernel(load=False) as kernel:
        cell = kernel.start(code)
        cell.area.add = lambda *_: None  # Joining the text here would be charged to the peer.
        if ends_within(cell, CAP):
            return duration(cell), cell.bytes_received
        return Capped(CAP), Capped(cell.bytes_received)
