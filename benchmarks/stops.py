"""From the press to an idle kernel, wherever an `%%agent` cell is."""

import random
import time
from functools import partial

from benchmarks.bench import ABORTED, medians, stop_seconds, stop_sleep
from benchmarks.rows import Row, times
from benchmarks.samples import flat_folder, large_file
from tests.support.model import call, hold

COMMAND = [[call("bash", command="sleep 60")]]
SUB_AGENT = [[call("agent", task="Dig")]]
PLACES = {
    "the wait for the first token": [[hold()]],
    "a command": COMMAND,
    "a sub-agent's request": [*SUB_AGENT, ["Digging", hold()]],
    "a sub-agent's command": SUB_AGENT + COMMAND,
}


def measure(bench):
    kernel, chance = bench.agent_kernel(), random.Random(0)

    def stop(replies):
        bench.script(kernel, *replies)
        cell = kernel.start("%%agent\nGo")
        bench.model.wait_for_requests(len(replies))
        time.sleep(chance.uniform(0.06, 0.1))
        seconds = stop_seconds(cell)
        # The press came neither before the work began nor after it had ended.
        assert cell.error == ABORTED, cell
        assert "Not run" not in cell.text, cell
        assert len(bench.model.requests) == len(replies), cell
        return seconds

    trials = [partial(stop, replies) for replies in PLACES.values()]
    sleep, *results = medians(7, partial(stop_sleep, kernel), *trials)
    for place, seconds in zip(PLACES, results, strict=True):
        yield Row(f"stop `%%agent` in {place}", seconds, "`!sleep 60`", sleep, times(1))

    work = dict(_busy_tools(bench.folder))
    trials = [partial(stop, [[tool_call]]) for tool_call in work.values()]
    command, *results = medians(7, partial(stop, COMMAND), *trials)
    for name, seconds in zip(work, results, strict=True):
        yield Row(f"stop {name}", seconds, "stop of `bash`", command, times(1))


def _busy_tools(folder):
    yield "`python` in `while True: pass`", call("python", code="while True: pass")
    for count in (200_000, 2_000_000):
        path = str(flat_folder(count))
        yield f"`ls` in {count:,} files", call("ls", path=path)
        yield f"`find` in {count:,} files", call("find", pattern="absent", path=path)
        yield f"`grep` in {count:,} files", call("grep", pattern="absent", path=path)
    for gigabytes in (1, 10):
        path = str(large_file(folder, gigabytes))
        yield f"`read` in {gigabytes} GB", call("read", path=path, offset=1002)
        yield f"`grep` in {gigabytes} GB", call("grep", pattern="absent", path=path)
    (folder / "letters").write_text(("a" * 200 + "!;\n") * 100)
    yield "`grep` that backtracks", call("grep", pattern=r"(a|aa)+;", path="letters")
