import json
import re
import sys

import pytest

from tests.support.model import call, error, finish, hold

MARKS = ["✓ kernel", "✓ kernelspec", "✓ widgets", "– companion", "✓ stop"]
MARKS += ["✓ snapshots", "✓ undo", "✓ fence"]


def checks(cell):
    return [line.partition(":")[0] for line in cell.text.splitlines() if line[:1] != " "]


def line_on(subject, cell):
    (line,) = [line for line in cell.text.splitlines() if line[2:].startswith(f"{subject}:")]
    return line


def use_the_tool(request):
    return [f"It is {request.results[0]}"] if request.results else [call("ls")]


def test_all_checks_pass_and_leave_nothing_behind(any_kernel, model, tmp_path):
    (tmp_path / "private.csv").touch()
    model.respond = use_the_tool
    cell = any_kernel.run("%config Truffle.context_window = 32000\n%truffle doctor")
    assert checks(cell) == [*MARKS, "✓ model"]
    assert f"ipykernel {any_kernel.version}." in cell.text
    assert re.search(r"got its result in [\d.]+ s. Context window: 32,000 tokens", cell.text)
    assert len(model.requests) == 2
    assert "private.csv" not in model.requests[1].text
    assert any_kernel.children() == []
    assert "ls tool" not in any_kernel.run("%truffle history").text


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([[""]], "✗ .* replied with nothing. Check"),
        ([["[TOOL_CALLS]ls{}"]], "✗ .* as text .*--tool-call-parser"),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                ([[error(401)]], "✗ .*%truffle login"),
                ([[error(503)]], "✗ .*again later"),
                ([["Sure!"]], r"✗ .* replied \(Sure!\), but did not call"),
                ([[finish("length")]], "✗ .* ran out of tokens"),
                ([[call("ls", "{not JSON")]], "✗ .* broken tool call .*JSON"),
                ([[call("dir")]], "✗ .* no tool named dir"),
                ([[call("ls")], [error(400, "No tool role")]], "✗ .*not taken.*No tool role"),
                ([[call("ls")], [""]], "✗ .* nothing after the tool's result"),
                ([[call("ls")], ["Done."]], "✓ .* left the result out.* window: unknown"),
            ]
        ),
    ],
)
def test_model_passes_only_after_a_round_trip_and_says_why_not(kernel, model, replies, expected):
    for reply in replies:
        model.reply(*reply)
    # A name of its own, since the kernel remembers the window that another test gave a model.
    cell = kernel.run("%config Truffle.model = 'openai-chat:patient'\n%truffle doctor")
    assert re.match(expected, line_on("model", cell))
    assert len(model.requests) == len(replies)


@pytest.mark.full
def test_window_that_the_server_tells_is_reported_with_its_warning(kernel, model):
    model.pages["/api/ps"] = {"models": [{"name": "cramped:latest", "context_length": 4096}]}
    model.respond = use_the_tool
    kernel.run("from unittest import mock")
    kernel.run("(patch := mock.patch('truffle_magic.models.inquiry._PATIENCE', 300)).start()")
    cell = kernel.run("%config Truffle.model = 'ollama:cramped'\n%truffle doctor")
    kernel.run("patch.stop()")
    assert "Context window: 4,096 tokens" in line_on("model", cell)
    assert cell.text.count("OLLAMA_CONTEXT_LENGTH") == 1


def test_one_failed_check_does_not_hide_the_others(kernel):
    kernel.run("import os; del os.environ['TRUFFLE_MODEL']")
    cell = kernel.run("%autoawait False\n%truffle doctor")
    kernel.run("%autoawait asyncio")
    assert checks(cell)[1:] == [*MARKS[1:], "✗ model"]
    assert "No model is set" in cell.text
    assert "openai-chat:NAME (OPENAI_BASE_URL is set)" in cell.text


def test_wait_for_a_silent_model_can_be_interrupted(kernel, model):
    model.reply(gate := hold())
    cell = kernel.start("%truffle doctor")
    gate.wait()
    kernel.interrupt()
    assert len(cell.wait().traceback) == 1
    gate.wait_closed()


@pytest.mark.full
def test_kernelspec_that_cannot_work_is_named(kernel, tmp_path):
    kernel.run("import os; del os.environ['TRUFFLE_MODEL']")
    kernel.run(f"os.environ['JUPYTER_PATH'] = {str(tmp_path)!r}")
    (folder := tmp_path / "kernels/truffle").mkdir(parents=True)
    specs = {
        "cannot be read": "{",
        "which is gone": json.dumps({"argv": [str(tmp_path / "python")]}),
        "another version": json.dumps({"argv": [sys.executable, "--ext=truffle_magic"]}),
    }
    for cause, spec in specs.items():
        (folder / "kernel.json").write_text(spec)
        line = line_on("kernelspec", kernel.run("%truffle doctor"))
        assert re.fullmatch(f"✗ .*{cause}.* run %truffle install-kernel.", line)


@pytest.mark.full
def test_each_mcp_server_is_tried_and_its_tools_then_complete(kernel, pytestconfig):
    demo = str(pytestconfig.rootpath / "tests/tools/mcp/demo_server.py")
    servers = {"demo": {"command": "python", "args": [demo]}, "gone": {"command": "no-such-one"}}
    kernel.run("import os; del os.environ['TRUFFLE_MODEL']")
    kernel.run("from unittest import mock")
    kernel.run("(patch := mock.patch('truffle_magic.tools.mcp.server.PATIENCE', 300)).start()")
    cell = kernel.run(f"%config Truffle.mcp_servers = {servers!r}\n%truffle doctor")
    kernel.run("patch.stop()")
    assert "✗ MCP: The MCP server gone did not start" in cell.text
    first = re.search(r"✓ MCP: \d+ tools listed: (demo-\w+)", cell.text)[1]
    assert first in kernel.complete("%%agent --tools demo-")
