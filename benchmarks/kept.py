"""A kept job's output, and a new reader's first look at it."""

import itertools
from functools import partial

from benchmarks.bench import medians, run
from benchmarks.rows import Row, more_by, times

WORK = "seq 20000000"
# Each script times itself, so that a kernel which holds the GIL is not part of the figure.
SET_UP = """
import ctypes, subprocess, time
from pathlib import Path
from truffle_magic.process.kept.directory import KeptCommand, start_or_attach
from truffle_magic.process.spec import CommandSpec

def timed(work):
    return f'sleep 0.1; TIMEFORMAT=%R; {{ time {work} 2>&3; }} 3>&2 2>seconds'

def wait(hold_for, join):
    ctypes.PyDLL(None).usleep(int(hold_for * 1e6))
    join()
    return float(Path("seconds").read_text())

def kept(name, work, hold_for, apart):
    spec = CommandSpec(timed(work), keep=name, wants_result=apart)
    return wait(hold_for, start_or_attach(spec).command.join)

def redirected(work, hold_for=0):
    Path("file").unlink(missing_ok=True)  # Emptying the last one would be charged to the peer.
    return wait(hold_for, subprocess.Popen(["bash", "-c", timed(work + " >file")]).wait)

def first_look(job):
    began = time.perf_counter()
    KeptCommand(job.path, job.record).tail(20, 8192)
    return time.perf_counter() - began

def having_printed(name, size):
    script = f"yes 'epoch 1, loss 0.25' | head -c {size}; sleep 60"
    job = start_or_attach(CommandSpec(script, keep=name)).command
    while job.size < size:
        time.sleep(0.05)
    return job
"""


def measure(bench):
    kernel, names = bench.kernel(), (f"job-{number}" for number in itertools.count())
    run(kernel, SET_UP)

    def compare(hold_for=0, apart=False):
        return medians(
            5,
            lambda: kernel.value(f"kept({next(names)!r}, {WORK!r}, {hold_for}, {apart})"),
            lambda: kernel.value(f"redirected({WORK!r}, {hold_for})"),
        )

    for case, options in [
        ("", {}),
        (", GIL held", {"hold_for": 1.5}),
        (", with `--out`", {"apart": True}),
    ]:
        ours, peer = compare(**options)
        yield Row(f"`{WORK}`, kept{case}", ours, "a redirect to a file", peer, must=times(2))

    run(kernel, "much, little = having_printed('much', 10**9), having_printed('little', 10**4)")
    looks = (partial(kernel.value, f"first_look({job})") for job in ("much", "little"))
    much, little = medians(21, *looks)
    run(kernel, "for job in (much, little): job.end(0); job.gone.join()")
    yield Row("attach after 1 GB", much, "after 10 KB", little, must=more_by(0.005))
