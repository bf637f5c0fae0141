"""Stopping a slow model beside `%%ai`, and reading a fast one beside pydantic-ai alone."""

import time
from functools import partial

from benchmarks.bench import ABORTED, LOAD_AI, medians, run, seconds, stop_seconds
from benchmarks.rows import Row, times
from tests.support.model import error, hold

AGENT = "%%agent\nGo"
ALONE = """
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelRequest

request = ModelRequest.user_text_prompt("Go")
async with model_request_stream("openai-chat:mock", [request]) as stream:
    async for event in stream:
        pass
"""


def measure(bench):
    kernel, peer = bench.agent_kernel(), bench.kernel("jupyter-ai", load=False)
    bench.script(peer, ["Ready."])
    run(peer, LOAD_AI)
    assert "Ready." in str(run(peer, bench.ai_cell).outputs)

    def stop(target, code, backs_off):
        gate = hold()
        busy = error(429, headers={"Retry-After": "30"})
        bench.script(target, [busy] if backs_off else ["Once upon", gate])
        cell = target.start(code)
        bench.model.wait_for_requests(1)
        time.sleep(0.2)
        took = stop_seconds(cell)
        if target is kernel:
            assert cell.error == ABORTED, cell
            if not backs_off:
                gate.wait_closed()
                took += max(0, gate.closed_at - cell.idle_at)
        return took

    for place, backs_off in (("a stream", False), ("a back-off", True)):
        cells = [(kernel, AGENT), (peer, bench.ai_cell)]
        ours, theirs = medians(5, *(partial(stop, *cell, backs_off) for cell in cells))
        yield Row(f"stop in {place}", ours, "`%%ai`", theirs)

    def stream(code, chunks):
        bench.script(kernel, ["word " if n % 50 else "end.\n\n" for n in range(chunks)])
        return seconds(kernel, code)

    took = []
    for chunks, rounds in ((10_000, 3), (100_000, 1)):
        ours, alone = medians(rounds, *(partial(stream, code, chunks) for code in (AGENT, ALONE)))
        work = f"a reply of {chunks:,} chunks"
        yield Row(work, ours, "pydantic-ai alone", alone, times(1.5))
        took.append(ours)
    yield Row(f"{work}, growth in time", took[1], "a tenth of it", took[0], times(10))
