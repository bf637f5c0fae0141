"""What it costs to see the notebook: a large one's context, and watching a cell's outputs."""

import base64
import json
import os
import random
from functools import partial

from benchmarks.bench import medians, run, seconds
from benchmarks.rows import KB, Row, at_most, times
from tests.support.saved_notebooks import code_cell, printed, write_notebook

CONTEXT = "%truffle context"
PRINTING = "for n in range(100_000): print(n)"


def measure(bench):
    kernel = bench.agent_kernel()
    request = json.dumps(bench.model.requests[0].body).encode()
    yield Row("the first request, tools included", len(request), must=at_most(9 * KB), unit="B")
    yield from _large_notebook(bench, kernel)

    loaded, plain = bench.kernel(), bench.kernel(load=False)
    ours, peer = medians(7, *(partial(seconds, each, PRINTING) for each in (loaded, plain)))
    yield Row("a cell that prints 100,000 lines", ours, "without Truffle", peer, times(1.05))


def _large_notebook(bench, kernel):
    image = base64.b64encode(random.Random(0).randbytes(60_000)).decode()
    figure = {"output_type": "display_data", "data": {"image/png": image}, "metadata": {}}
    log = printed("epoch 1, loss [0.25], accuracy 0.91\n" * 450)
    cells = [code_cell(f"c{n}", f"fit(model, {n})\n" * 8, log, figure) for n in range(500)]
    path = write_notebook(bench.folder / "large.ipynb", cells)
    assert path.stat().st_size > 50e6
    kernel.run_silently(f"__import__('os').environ['JPY_SESSION_NAME'] = {str(path)!r}")
    bench.script(kernel)

    def just_saved():
        os.utime(path)
        return seconds(kernel, CONTEXT)

    cold, warm, bang = medians(
        7, just_saved, *(partial(seconds, kernel, code) for code in (CONTEXT, "!true"))
    )
    text = run(kernel, CONTEXT).text
    assert "cell c499 (#500)" in text, text
    work = "context of 500 cells and 50 MB of outputs"
    yield Row(work, warm, "`!true`", bang, times(1 / 2))
    yield Row(f"{work}, just after a save", cold, "`!true`", bang)
    yield Row(f"{work}, size", len(text.encode()), must=at_most(8 * KB), unit="B")
