"""Running finished kept jobs again."""

import os
from functools import partial

from benchmarks.bench import medians, run, seconds
from benchmarks.rows import MB, Row, at_most, times

STAGES, INPUT_BYTES = 10, 10**10
JOBS = int(os.environ.get("BENCHMARK_JOBS", 1_000))
SWEEP = """
from truffle_magic import shell
for n in range({count}):
    script = "echo $N >> starts; echo $N | tee out-$N"
    files = {{"needs": "input", "makes": f"out-{{n}}"}}
    shell(script, env={{"N": n}}, keep=f"run{{n}}", bg=True, slots=2, **files)
"""


def measure(bench):
    yield from _stages(bench)
    counts = JOBS // 10, JOBS
    kernels, waits = zip(*(_start_sweep(bench, count) for count in counts), strict=True)
    assert [wait.wait(1800).status for wait in waits] == ["ok", "ok"]
    cells = [SWEEP.format(count=count) for count in counts]

    def after_a_restart(kernel, cell):
        kernel.restart()
        run(kernel, "%%shell\ntrue")  # Imports would hide how the rest grows.
        return seconds(kernel, cell)

    work, against = f"a finished sweep of {JOBS:,} again", f"one of {counts[0]:,}"
    for case, trial in [("", seconds), (", after a restart", after_a_restart)]:
        trials = [partial(trial, *each) for each in zip(kernels, cells, strict=True)]
        small, large = medians(3, *trials)
        yield Row(work + case, large, against, small, must=times(10))
    starts = sum(len(path.read_text().split()) for path in bench.folder.glob("*/starts"))
    yield Row(f"{work}, jobs started", starts - sum(counts), must=at_most(0), unit="")


def _stages(bench):
    kernel, cells = bench.kernel(), []
    for n in range(STAGES):
        with open(bench.folder / f"input{n}", "wb") as file:
            file.truncate(INPUT_BYTES // STAGES)
        earlier = f"--needs made{n - 1}" if n else ""
        flags = f"--keep stage{n} --needs input{n} {earlier} --makes made{n}"
        cells.append(f"%%shell {flags}\necho {n} | tee -a runs > made{n}")

    def run_all():
        return sum(seconds(kernel, cell) for cell in cells)

    def bytes_read():
        with open(f"/proc/{kernel.pid}/io") as file:
            return int(file.readline().split()[1])

    run_all()
    kernel.restart()
    work = "Run All over ten stages that are up to date"
    first = run_all()
    ours, bang = medians(7, run_all, partial(seconds, kernel, "!true"))
    yield Row(work, ours, "`!true`", bang, must=times(10))
    yield Row(f"{work}, after a restart", first, "`!true`", bang, must=times(10))
    before = bytes_read()
    run_all()
    yield Row(f"{work}, bytes read", bytes_read() - before, must=at_most(10 * MB), unit="B")
    assert len((bench.folder / "runs").read_text().split()) == STAGES


def _start_sweep(bench, count):
    """Each has a folder and a store of its own, so that the small one pays for no other."""
    (folder := bench.folder / f"sweep{count}").mkdir()
    (folder / "input").write_text("shared")
    # Outside the project, as a user's is, or the search for secrets would go through it.
    kernel = bench.kernel(cwd=folder, env={"JUPYTER_DATA_DIR": f"{folder}-data"})
    kernel.start(SWEEP.format(count=count))
    return kernel, kernel.start("%truffle wait")
