"""`!cmd` and `%%bash` with `all_cells` on, beside the same cells with it off."""

from functools import partial

from benchmarks.bench import medians, run, seconds, stop_sleep
from benchmarks.rows import Row, times

OFF = "the setting off"


def measure(bench):
    on, off = bench.kernel(), bench.kernel()
    run(on, "%config Truffle.all_cells = True")

    def both(code, rounds=21):
        return medians(rounds, partial(seconds, on, code), partial(seconds, off, code))

    ours, usual = both("!true")
    yield Row("`!true` with `all_cells`", ours, OFF, usual, must=times(1 / 8))
    for name, code in {"`x = !true`": "x = !true", "`%%bash`, `true`": "%%bash\ntrue"}.items():
        ours, usual = both(code)
        yield Row(f"{name} with `all_cells`", ours, OFF, usual)
    ours, usual = both("!seq 200000", 3)
    yield Row("`!seq 200000` with `all_cells`", ours, OFF, usual)
    ours, usual = medians(7, partial(stop_sleep, on), partial(stop_sleep, off))
    yield Row("stop `!sleep 60` with `all_cells`", ours, OFF, usual, must=times(1))
