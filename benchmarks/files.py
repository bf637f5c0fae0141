"""The file tools on large trees and large files."""

from functools import partial

from benchmarks.bench import duration, medians, peak_added, run
from benchmarks.rows import MB, Row, at_most, times
from benchmarks.samples import NEEDLE, large_file, project
from tests.support.model import call

SETUP = """
import subprocess
from truffle_magic import AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.tools.find import find
from truffle_magic.tools.grep import grep

def use(tool, *arguments):
    print(tool(*arguments, signal=AbortSignal(), call=Call()).text)

def spawn(*command):
    print(subprocess.check_output(command, text=True))
"""
SEARCHES = [
    ("`find`", "use(find, '*.txt', top)", "`find`", "spawn('find', top, '-name', '*.txt')"),
    ("`grep`", "use(grep, 'needle', top)", "`grep -r`", "spawn('grep', '-rn', 'needle', top)"),
]


def measure(bench):
    kernel = bench.agent_kernel()
    run(kernel, SETUP)

    def search(code):
        cell = run(kernel, code)
        assert f"{NEEDLE}.txt" in cell.text, cell
        return duration(cell)

    for count, rounds in ((20_000, 7), (200_000, 3)):
        run(kernel, f"top = {str(project(count))!r}")
        for tool, code, program, peers_code in SEARCHES:
            search(peers_code)  # Fills the system's cache for both.
            ours, peer = medians(rounds, partial(search, code), partial(search, peers_code))
            yield Row(f"{tool} over {count:,} files", ours, program, peer, times(5), times(1))

    for gigabytes in (1, 10):
        path = large_file(bench.folder, gigabytes)
        bench.script(kernel, [call("read", path=path.name, offset=1002)], ["Done."])
        added = peak_added(kernel, "%%agent\nGo")
        assert NEEDLE in bench.model.requests[-1].results[0]
        work = f"`read` to the end of {gigabytes} GB, memory added"
        yield Row(work, added, must=at_most(20 * MB), unit="B")
