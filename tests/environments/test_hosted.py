"""Colab and SageMaker, rebuilt from their pins: the install moves nothing, and all of it works."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.environments.building import build, pins_of
from tests.support import trainer
from tests.support.cell import INTERRUPT_BUTTON
from tests.support.colab import OWN_SHELL_ESCAPE, request_metadata
from tests.support.kernel import Kernel, kill_all
from tests.support.model import call
from tests.support.trees import Marker
from tests.support.waiting import wait_until
from tests.tools.mcp.conftest import DEMO

pytestmark = pytest.mark.full

ABORTED = "Aborted: Operation aborted"
UP = "echo up$?; sleep 300"
NEVER_MOVED = "anyio ipykernel ipython ipywidgets jupyter-client psutil pyzmq tornado traitlets"


@pytest.fixture(scope="module", params=["colab", "sagemaker"])
def environment(request):
    return build(request.param)


@pytest.fixture(scope="module")
def running(environment, model_server, tmp_path_factory):
    version = int(pins_of(environment.name)["ipykernel"][0])
    folder = tmp_path_factory.mktemp(environment.name)
    with Kernel(version, model_server.env, False, cwd=folder, python=environment.python) as kernel:
        kernel.run("print('before the extension')")
        loading = kernel.run("%load_ext truffle_magic")
        assert (loading.status, loading.outputs) == ("ok", [])
        yield kernel


@pytest.fixture
def hosted(running, model):
    assert running.run("%truffle reset").status == "ok"
    return running


@pytest.fixture
def marker(hosted):
    """On all that the kernel starts."""
    marker = Marker()
    hosted.run_silently(f"import os; os.environ.update({marker.env!r})")
    yield marker
    hosted.run_silently(f"del os.environ[{marker.name!r}]")
    kill_all(sleepers(marker))


def sleepers(marker):
    found = []
    for process in marker.survivors():
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.name() == "sleep")
    return found


def results_of(kernel, model, *pieces):
    model.reply(*(call("python", code=code) for code in pieces))
    model.reply("Done.")
    cell = kernel.run("%%agent\nGo", timeout=240)  # The first has pydantic-ai to compile.
    assert cell.status == "ok", cell
    return model.requests[-1].results[-len(pieces) :]


def test_install_moves_only_what_pydantic_ai_itself_would(environment, hosted):
    assert "openai" in environment.moved  # So the list is being read.
    assert set(environment.moved) <= set(environment.moved_by_pydantic_ai)
    pins = {name: pins_of(environment.name)[name] for name in NEVER_MOVED.split()}
    hosted.run_silently("from importlib.metadata import version")
    assert hosted.value(f"{{name: version(name) for name in {list(pins)}}}") == pins


def test_shell_runs_and_stops_at_an_interrupt_and_at_its_button(hosted, marker):
    assert hosted.run("%%shell --out r\necho part$((1 + 1))").text == "part2"
    assert hosted.run("%%time\n%%shell\necho part$((1 + 2))").text.startswith("part3")
    for press in (lambda cell: hosted.interrupt(), lambda cell: cell.press_stop()):
        cell = hosted.start(f"%%shell\nsetsid sleep 300 & {UP}").wait_for("up0")
        press(cell)
        assert cell.wait().error == ABORTED
        assert sleepers(marker) == []


@pytest.mark.parametrize("flags", ["--bg", "--bg --keep train"])
def test_job_leaves_the_kernel_free_and_can_be_stopped(hosted, marker, flags):
    hosted.run(f"%%shell {flags}\n{UP}").wait_for("up0")
    assert "running" in hosted.run("%truffle jobs").text
    wait_until(lambda: sleepers(marker))
    assert hosted.run("%truffle stop all").status == "ok"
    wait_until(lambda: not sleepers(marker), "the job to end")


def test_agent_runs_python_as_a_cell_would_and_is_undone(hosted, model):
    hosted.run("%load_ext autoreload\n%autoreload 2\ntotal = 40")
    pieces = "total += 2\ntotal", "'é';  # Hidden.", "!echo part$((1 + 1))", "print(input())"
    value, hidden, printed, refused = results_of(hosted, model, *pieces)
    assert (value, printed) == ("42\n[This rebound the user's total.]", "part2")
    assert "é" not in hidden
    assert "cannot ask for input" in refused
    hosted.run("%autoreload 0")
    assert hosted.run("%truffle undo").status == "ok"
    assert hosted.value("total") == 40


def test_interrupt_stops_the_agents_code_and_what_it_started(hosted, model, marker):
    code = "import subprocess, time\nsubprocess.Popen(['sleep', '300'])\nprint(f'up{0}')"
    model.reply(call("python", code=f"{code}\nwhile True: time.sleep(0.01)"))
    cell = hosted.start("%%agent\nGo").wait_for("up0")
    hosted.interrupt()
    assert cell.wait().error == ABORTED
    assert sleepers(marker) == []
    assert results_of(hosted, model, "6 * 7") == ["42"]


def test_agent_calls_an_mcp_server(hosted, model):
    servers = {"demo": {"command": sys.executable, "args": [DEMO]}}
    hosted.run(f"%config Truffle.mcp_servers = {servers!r}")
    model.reply(call("demo-total", numbers=[5, 6]))
    model.reply("Done.")
    hosted.run("%%agent\nGo", timeout=240)
    hosted.run("%config Truffle.mcp_servers = {}")
    assert model.requests[-1].results == ["11"]


@pytest.mark.parametrize("mode", ["Context", "Verbose", "Plain"])
def test_agent_is_told_the_last_error_without_its_values(hosted, mode):
    hosted.run_silently(f"%xmode {mode}\nrow = 'private'")
    hosted.run("import json\ndef parse(x):\n    return json.loads(x)\nparse(row)")
    failure = hosted.run("%truffle context").text.partition("Last error")[2]
    assert "line 4\n    parse(row)\n" in failure
    assert "in parse\n    return json.loads(x)\nFile " in failure
    assert "\nJSONDecodeError: Expecting value" in failure
    assert "private" not in failure


def test_agent_is_told_an_error_that_has_no_traceback(hosted):
    hosted.run("1 / 0")
    hosted.run("%nope")
    failure = hosted.run("%truffle context").text.partition("Last error")[2]
    assert failure.splitlines()[1].startswith("UsageError: Line magic function `%nope` not found")


def test_all_cells_stops_each_kind_of_plain_cell(hosted, marker):
    detached = "setsid sleep 300 & sleep 300"
    popen = f"import subprocess; subprocess.run({detached!r}, shell=True)"
    hosted.run("%config Truffle.all_cells = True")
    try:
        assert hosted.run("x = !echo part$((1 + 1))\nx").text == "['part2']"
        for code in (f"!{detached}", f"x = !{detached}", f"%%bash\n{detached}", popen):
            cell = hosted.start(code)
            wait_until(lambda: len(sleepers(marker)) == 2)
            hosted.interrupt()
            assert cell.wait().status == "error"
            wait_until(lambda: not sleepers(marker), f"the end of {code}")
    finally:
        hosted.run("%config Truffle.all_cells = False")


def test_colabs_page_gets_no_dead_button_and_its_rerun_replaces_the_turn(hosted, model):
    colab = request_metadata("one")
    cell = hosted.start(f"%%shell\n{UP}", metadata=colab).wait_for("up0")
    assert INTERRUPT_BUTTON not in cell.html
    assert "<style>" in cell.html  # Each cell has a frame of its own there.
    assert "vnd.truffle" not in str(cell.messages)
    hosted.interrupt()
    assert cell.wait().error == ABORTED
    for answer in ("First.", "Second."):
        model.reply(answer)
        assert hosted.run("%%agent\nGo", metadata=colab).status == "ok"
    assert [message for message in model.requests[-1].messages if message.role == "assistant"] == []


def test_colabs_question_has_no_dead_button_either(hosted, model):
    model.reply(call("bash", command="echo part$((1 + 1))"))
    model.reply("Done.")
    cell = hosted.start("%%agent --ask\nGo", metadata=request_metadata("two"))
    cell.wait_for("Waiting for your answer", timeout=240)
    assert "commandlinker" not in cell.html
    cell.answer("y")
    assert cell.wait().status == "ok"
    assert model.requests[-1].results == ["part2"]


def test_all_cells_gives_one_signal_to_colabs_own_shell_escape(hosted):
    folder = Path(hosted.value("__import__('os').getcwd()"))
    hosted.run(f"{OWN_SHELL_ESCAPE}%config Truffle.all_cells = True")
    try:
        cell = hosted.start(f"!{sys.executable} {trainer.__file__}\n!touch next")
        wait_until((folder / "ready").exists, "the trainer")
        hosted.interrupt()
        assert cell.wait().status == "error"
    finally:
        hosted.run("del get_ipython().system\n%config Truffle.all_cells = False")
    assert (folder / "checkpoint").read_text() == "SIGINT"
    assert not (folder / "next").exists()


def test_tab_completes(hosted):
    hosted.run("%config Completer.use_jedi = False")  # Its first use takes seconds.
    assert "--keep" in hosted.complete("%%shell --ke")
    assert "doctor" in hosted.complete("%truffle doc")


def test_unloading_gives_back_colabs_own_shell_magic(hosted):
    hosted.run("%unload_ext truffle_magic")
    hosted.run("get_ipython().register_magic_function(lambda *_: print('theirs'), 'cell', 'shell')")
    hosted.run("%load_ext truffle_magic")
    ours = hosted.run("%%shell\necho ours").text
    hosted.run("%unload_ext truffle_magic")
    theirs = hosted.run("%%shell\necho ours").text
    hosted.run("%load_ext truffle_magic")
    assert (ours, theirs) == ("ours", "theirs\n")


def test_doctor_names_what_the_old_ipython_lacks_and_nothing_else(environment, hosted, model):
    model.reply(call("ls"))
    model.reply("ok")
    lines = hosted.run("%truffle doctor").text.splitlines()
    lacks = ["history of errors", "history of outputs"]
    lacks = ["%%time that passes on a stop"] * (environment.name == "colab") + lacks
    assert sorted(line.partition(",")[0] for line in lines if "library:" in line) == [
        f"– library: This IPython has no {each}" for each in lacks
    ]
    assert not any(line.startswith("✗") for line in lines)
    assert any(line.startswith("✓ model") for line in lines)
