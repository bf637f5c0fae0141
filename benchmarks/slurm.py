"""From the press to an idle kernel, with the job gone, on a Slurm of one node."""

import sys
import time
from functools import partial

from benchmarks.bench import medians, run, stop_seconds
from benchmarks.rows import Row, times
from tests.support.slurm import Slurm, missing

CELLS = {
    "`srun`": "%%shell\nsrun sleep 600",
    "`salloc`": "%%shell\nsalloc sleep 600",
    "`sbatch --wait`": "%%shell\nsbatch --wait --wrap 'sleep 600'",
    "`--on slurm`": "%%shell --on slurm\nsleep 600",
}


def measure(bench):
    if reason := missing():
        print(reason, file=sys.stderr)
        return
    slurm, kernel = bench.enter_context(Slurm()), bench.kernel()
    run(kernel, f"%env SLURM_CONF={slurm.env['SLURM_CONF']}")

    def stop(code):
        cell = kernel.start(code)
        slurm.wait_for("RUNNING")
        time.sleep(0.6)
        seconds = stop_seconds(cell)
        assert code.startswith("!") or not slurm.jobs(), cell
        slurm.clear()
        return seconds

    peer, *results = medians(3, *(partial(stop, c) for c in ["!srun sleep 600", *CELLS.values()]))
    for name, seconds in zip(CELLS, results, strict=True):
        # A submitted cell is stopped in order on its node, which takes a Python's start there.
        goals = (None, times(1)) if "--on" in name else (times(1),)
        yield Row(f"stop {name}, job gone", seconds, "`!srun`", peer, *goals)
