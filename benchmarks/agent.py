"""What an `%%agent` cell sends: to the browser in a long run, and to the model as context."""

import itertools
import json
import time
from contextlib import closing
from functools import partial

from benchmarks.bench import medians, peak_added, run, seconds
from benchmarks.installs import RELEASE, beside_the_release
from benchmarks.rows import KB, MB, Row, at_most, times
from tests.support.lab import Browser, Lab, find_chromium
from tests.support.lab_server import LabServer
from tests.support.model import call

AGENT = "%%agent --max-requests 100\nGo"
WATCH_FRAMES = """async () => {
    const frame = () => new Promise(requestAnimationFrame).then(() => performance.now());
    let longest = 0, last = await frame();
    window.longestPause = async () => { await frame(); await frame(); return longest };
    (async () => {
        for (;;) {
            const now = await frame();
            [longest, last] = [Math.max(longest, now - last), now];
        }
    })();
}"""
CONTEXT = "%truffle context"
VARIABLES = """
import numpy, pandas
frame = pandas.DataFrame(numpy.ones(({rows}, 3), "float32"), columns=list("abc"), copy=False)
kinds = [int, str, lambda n: [n] * 100, numpy.arange, lambda n: pandas.DataFrame(dict(a=[n]))]
globals().update((f"value{{n}}", kinds[n % 5](n % 100)) for n in range({count}))
"""


def measure(bench):
    yield from _long_runs(bench)
    if find_chromium() and (copies := beside_the_release(bench.folder)):
        yield from _stutter(bench, copies)
    yield from _context(bench)


def _replies(count):
    calls = [call("bash", command=f"seq -f 'call {n}, line %g' 200") for n in range(count)]
    return [*(calls[n : n + 10] for n in range(0, count, 10)), ["Done."]]


def _long_runs(bench):
    kernel, sent = bench.agent_kernel(), []
    for count in (50, 500):
        bench.script(kernel, *_replies(count))
        cell = run(kernel, AGENT)
        assert len(bench.model.requests[-1].results) == count
        saved = len(json.dumps(cell.outputs, ensure_ascii=False).encode())
        yield Row(f"{count} tool calls, final output", saved, must=at_most(1 * MB), unit="B")
        sent.append(cell.bytes_received)
    yield Row("500 tool calls, bytes sent", sent[1], "50 calls", sent[0], times(10), unit="B")


def _stutter(bench, copies):
    (home := bench.folder / "jupyterlab").mkdir()
    server = bench.enter_context(closing(LabServer(bench.folder, home, bench.model.env)))
    names = (f"calls{number}" for number in itertools.count())

    def longest_pause(context, count, copy):
        cells = [f"import sys; sys.path.insert(0, {str(copy)!r})\n%load_ext truffle_magic", AGENT]
        notebook = Lab(server, context, bench.folder).open(cells, name=next(names))
        bench.model.reset()
        for reply in _replies(count):
            bench.model.reply(*reply)
        time.sleep(3)  # JupyterLab pauses by itself just after it opens.
        notebook.page.evaluate(WATCH_FRAMES)
        notebook.run_all()
        notebook.wait_idle()
        notebook.output(1).get_by_text("Done.").wait_for()
        with closing(notebook.page) as page:
            return page.evaluate("longestPause()") / 1000

    with closing(Browser()) as browser, browser.new_context() as context:
        for count in (50, 500):
            ours, theirs = medians(3, *(partial(longest_pause, context, count, c) for c in copies))
            work = f"{count} tool calls, longest pause of the page"
            yield Row(work, ours, RELEASE, theirs, times(1 / 2), at_most(0.05))


def _context(bench):
    for count in (1_000, 10_000):
        work, rows = f"context of {count:,} variables", count * 10_000
        with bench.kernel() as kernel:
            run(kernel, CONTEXT)
            run(kernel, VARIABLES.format(rows=rows, count=count))
            added = peak_added(kernel, CONTEXT)
            ours, bang = medians(7, *(partial(seconds, kernel, c) for c in (CONTEXT, "!true")))
            text = run(kernel, CONTEXT).text
        assert "New variables" in text, text
        yield Row(work, ours, "`!true`", bang, times(1))
        yield Row(f"{work}, size", len(text.encode()), must=at_most(8 * KB), unit="B")
        yield Row(f"{work}, memory added", added, "one column", rows * 4, times(1 / 10), unit="B")
