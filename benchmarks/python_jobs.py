"""What a cell or a call pays for running as a job."""

import subprocess
import sys
import time
from functools import partial

from benchmarks.bench import medians, memory, peak_added, run, seconds
from benchmarks.rows import Row, times

ARRAY_BYTES, CALLS = 10**9, 50
BY_HAND = """
import os, pickle
for name in "ab":
    with open(name, "wb") as file: pickle.dump(X, file, protocol=5)
    with open(name, "rb") as file: pickle.load(file)
    os.remove(name)
"""
OURS = f"assert sum(Executor(slots=2).map(lambda n: n + 1, range({CALLS}))) > 0"
# It has no queue of its own, so two threads take turns. It looks for results every 10 ms.
SUBMITIT = f"""
def one(n):
    job = submitit.LocalExecutor("submitit").submit(lambda: n + 1)
    while not job.done(): time.sleep(0.01)
    return job.result()
assert sum(ThreadPoolExecutor(2).map(one, range({CALLS}))) > 0
"""


def measure(bench):
    kernel = bench.kernel()
    run(kernel, empty := "%%job\npass")
    ours, peer = medians(9, partial(seconds, kernel, empty), _import_seconds)
    against = "importing IPython and cloudpickle"
    yield Row("an empty `%%job`", ours, against, peer, must=times(1.5), aim=times(1.1))

    run(kernel, "import numpy")
    idle = memory(kernel)
    run(kernel, f"X = numpy.ones({ARRAY_BYTES // 8})")
    # A view costs the job no computing, which the peer would not do either, and comes back whole.
    work, cell = "a 1 GB array in, and another back", "%%job\nY = X.reshape(2, -1)"
    peak = memory(kernel) - idle + peak_added(kernel, cell)

    def trial(code):
        run(kernel, "Y = None")
        return seconds(kernel, code)

    ours, peer = medians(5, partial(trial, cell), partial(trial, BY_HAND))
    yield Row(work, ours, "pickling and loading both", peer, must=times(2), aim=times(1.2))
    both = 2 * ARRAY_BYTES
    yield Row(f"{work}, peak memory", peak, "the arrays", both, times(1.3), times(1.05), "B")

    kernel = bench.kernel()
    imports = "import submitit, time\nfrom concurrent.futures import ThreadPoolExecutor"
    run(kernel, f"{imports}\nfrom truffle_magic import Executor")
    ours, peer = medians(3, partial(seconds, kernel, OURS), partial(seconds, kernel, SUBMITIT))
    work = f"{CALLS} short functions, two at a time"
    yield Row(work, ours, "submitit's local executor", peer, must=times(1), aim=times(0.5))


def _import_seconds():
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", "import IPython, cloudpickle"], check=True)
    return time.monotonic() - began
