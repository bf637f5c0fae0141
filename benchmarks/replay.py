"""Replaying a recording, and saving a conversation."""

import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from benchmarks.bench import medians, run, seconds
from benchmarks.rows import Row, at_most, times
from benchmarks.samples import LINE
from tests.support.model import call

AGENT = "%%agent --max-requests 200\nGo"
SETUP = """
import time
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from truffle_magic import AbortSignal
from truffle_magic.agent.conversation import Conversation
from truffle_magic.core.tool import Call
from truffle_magic.store.autosave import Autosave
from truffle_magic.store.home import Home
from truffle_magic.tools.read import read

def time_reads(count):
    began = time.perf_counter()
    for _ in range(count):
        read("source.py", signal=AbortSignal(), call=Call())
    return time.perf_counter() - began

def saved_conversation(turns):
    conversation = Conversation()
    saving = Autosave(conversation, Home(""), lambda: True)

    def time_turn():
        began = time.perf_counter()
        conversation.begin("Go")
        conversation.add(ModelRequest.user_text_prompt("Go"))
        conversation.add(ModelResponse([TextPart("word " * 200)]))
        assert not saving.checkpoint()
        return time.perf_counter() - began

    for _ in range(turns - 1):
        time_turn()
    return lambda: (time_turn(), conversation.turns.pop())[0]
"""


def measure(bench):
    kernel = bench.agent_kernel()
    (bench.folder / "source.py").write_text(LINE * 20)
    kernel.run_silently(SETUP)

    def added_by_replay(count):
        bench.script(kernel)
        run(kernel, "%truffle replay off")  # Or a new cell would be the prompt's second use.
        run(kernel, f"%truffle replay --strict {count}.jsonl")
        return seconds(kernel, AGENT) - kernel.value(f"time_reads({count})")

    for count in (10, 100):
        bench.script(kernel, *[[call("read", path="source.py")]] * count, ["Done."])
        run(kernel, f"%truffle record {count}.jsonl")
        run(kernel, AGENT)
        ours, bang = medians(7, partial(added_by_replay, count), partial(seconds, kernel, "!true"))
        goal = times(1) if count <= 10 else None
        yield Row(f"replay of {count} tool calls, time added", ours, "`!true`", bang, goal)

    turns = (10, 1_000, 10_000)
    kernel.run_silently(f"save = {{turn: saved_conversation(turn) for turn in {turns}}}")
    early, *later = medians(101, *(partial(kernel.value, f"save[{turn}]()") for turn in turns))
    for turn, took in zip(turns[1:], later, strict=True):
        yield Row(f"saving turn {turn:,}", took, "turn 10", early, times(1))

    failures = _failures_under_nbval(bench, copies=20)
    yield Row("replays of 20 that fail under nbval", failures, must=at_most(0), unit="")


def _failures_under_nbval(bench, copies):
    sources = ["%load_ext truffle_magic", "%truffle replay --strict 10.jsonl", AGENT]
    with bench.kernel(load=False) as kernel:
        cells = [
            new_code_cell(code, execution_count=n, outputs=run(kernel, code).outputs)
            for n, code in enumerate(sources, 1)
        ]
    names = [f"copy{n}.ipynb" for n in range(copies)]
    for name in names:
        nbformat.write(new_notebook(cells=cells), bench.folder / name)
    options = ["--nbval", "--nbval-current-env", "-n2", "--dist=loadfile", "--junitxml=runs.xml"]
    command = [sys.executable, "-m", "pytest", *options, *names]
    output = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True).stdout
    cases = list(ElementTree.parse(bench.folder / "runs.xml").iter("testcase"))
    assert len(cases) == copies * len(cells), output
    return len({case.get("classname") for case in cases if len(case)})
