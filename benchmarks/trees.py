"""`!cmd`, `%%bash` and `%%shell` stopped on the same process trees."""

import statistics
import time
from functools import partial

from benchmarks.bench import medians, stop_seconds, stop_sleep
from benchmarks.rows import Row, at_most, times
from tests.support.trees import TREES, Marker
from tests.support.waiting import wait_until

CAP = 2
CELLS = {
    "`!cmd`": "!bash tree.sh",  # From a file, since IPython would expand its $ and braces.
    "`%%bash`": "%%bash\n{}",
    "`%%shell`": "%%shell\n{}",
    "`%%shell`, Stop button": "%%shell\n{}",
}


def measure(bench):
    kernel = bench.kernel()
    diverted = bench.folder / "nohup.out"  # Where nohup writes on the terminal of `!cmd`.
    took, left = {way: {} for way in CELLS}, {way: dict.fromkeys(TREES, 0) for way in CELLS}

    def stop(way, tree):
        marker = Marker()
        diverted.write_text("")
        kernel.forget()
        kernel.run_silently(f"%env {marker.name}={marker.value}")
        try:
            cell = kernel.start(CELLS[way].format(TREES[tree]))
            wait_until(lambda: "ready" in cell.text + diverted.read_text(), f"{tree} in {way}")
            seconds = stop_seconds(cell, cell.click if "button" in way else None, CAP)
            if marker.survivors():
                time.sleep(0.1)  # Those that are only slow to die do not count.
                left[way][tree] = max(left[way][tree], len(marker.survivors()))
        finally:
            marker.kill_survivors()
        cell.wait()
        return seconds

    sleeps = []
    for tree, script in TREES.items():
        (bench.folder / "tree.sh").write_text(script)
        results = medians(3, *(partial(stop, way, tree) for way in CELLS))
        for way, seconds in zip(CELLS, results, strict=True):
            took[way][tree] = seconds
        sleeps.append(stop_sleep(kernel))

    sleep, ours = ("`!sleep 60`", statistics.median(sleeps)), list(CELLS)[2:]
    median = {way: statistics.median(took[way].values()) for way in CELLS}
    for way, press in zip(ours, ["interrupt", "Stop button"], strict=True):
        yield Row(f"stop by {press}, median tree", median[way], *sleep, times(0.2))
    work = "stop by interrupt, median tree"
    yield Row(work, median["`%%shell`"], "`%%bash`", median["`%%bash`"], aim=times(1))
    slowest, tree = max((took[way][tree], tree) for way in ours for tree in TREES)
    yield Row(f"stop, slowest tree ({tree})", slowest, *sleep, at_most(1))

    def leaky(*ways):
        return sum(any(left[way][tree] for way in ways) for tree in TREES)

    for peer in list(CELLS)[:2]:
        work = f"trees of {len(TREES)} that leave a process"
        yield Row(work, leaky(*ours), peer, leaky(peer), at_most(0), unit="")
