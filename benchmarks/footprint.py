"""The cost of installing and loading, from clean installs."""

import statistics

from benchmarks.bench import LOAD_AI, memory, run, seconds
from benchmarks.installs import packages_in
from benchmarks.rows import Row, times

LOAD = "%load_ext truffle_magic"


def measure(bench):
    def sample(install, load, ask):
        with bench.kernel(install, load=False) as kernel:
            seconds(kernel, "pass")
            before = memory(kernel)
            found = {"load": seconds(kernel, load), "loaded": memory(kernel) - before}
            bench.script(kernel, ["Ready."])
            assert "Ready." in str(run(kernel, ask).outputs)
            found["asked"] = memory(kernel) - before
            return found

    cells = [("ours", LOAD, "%%agent\nGo"), ("jupyter-ai", LOAD_AI, bench.ai_cell)]
    rounds = [[sample(*each) for each in cells] for _ in range(3)]
    ours, ai = (
        {key: statistics.median(found[key] for found in side) for key in side[0]}
        for side in zip(*rounds, strict=True)
    )
    yield Row("`%load_ext`", ours["load"], "`%%ai`", ai["load"])
    for key, when, share in (("loaded", "loading", 1 / 10), ("asked", "one cell", 1 / 2)):
        yield Row(
            f"memory added after {when}", ours[key], "`%%ai`", ai[key], times(share), unit="B"
        )

    ours, ai = (len(packages_in(name) - packages_in("ipykernel")) for name, *_ in cells)
    yield Row("packages installed", ours, "`%%ai`", ai, times(1 / 2), unit="")
