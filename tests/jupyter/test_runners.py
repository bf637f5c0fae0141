"""Outside JupyterLab: nbconvert, papermill, nbval and the terminal."""

import json
import random
import re
import subprocess
import sys

import nbformat
import pexpect
import pytest

from tests.store.support import REPLAY, say, start_afresh
from tests.support.kernelspec import kernel_environment
from tests.support.model import call, error, pause, think
from tests.support.saved_notebooks import code_cell, write_notebook
from tests.support.size import FULL
from tests.support.waiting import wait_until

NBCONVERT = "nbconvert --execute --to notebook in.ipynb --output out.ipynb"
PAPERMILL = "papermill in.ipynb out.ipynb"
NBVAL = "pytest --disable-plugin-autoload -p nbval --nbval out.ipynb"


def write_input(folder, cells):
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(c) for c in ("%load_ext truffle_magic", *cells)],
        metadata={"kernelspec": {"name": "python3", "display_name": "", "language": "python"}},
    )
    nbformat.write(notebook, folder / "in.ipynb")


@pytest.fixture
def run(model, tmp_path):
    def run(command, *cells):
        if cells:
            write_input(tmp_path, cells)
        argv = [sys.executable, "-m", *command.split()]
        env = kernel_environment(model.env)
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


FAILURES = {
    "%%agent --nope\nGo": "unrecognized arguments: --nope",
    "%%agent\nGo": "HTTP 401",
    "%%shell\nexit 3": "exit status 3",
}


@pytest.mark.parametrize(
    ("cell", "runner"),
    list(zip(FAILURES, [NBCONVERT, PAPERMILL, NBCONVERT], strict=True)),
    ids=["flag", "model", "command"],
)
@pytest.mark.full
def test_failure_fails_the_runner(run, model, runner, cell, tmp_path):
    model.reply(error(401))
    done = run(runner, cell, "open('late', 'w')")
    assert done.returncode != 0
    assert FAILURES[cell] in done.stderr
    assert not (tmp_path / "late").exists()
    if runner is PAPERMILL:
        cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
        (failed,) = [each for each in cells if each.source == cell]
        assert FAILURES[cell] in failed.outputs[-1].evalue


UNTIL = "until [ -e {} ]; do sleep 0.01; done".format


def saved_text(path):
    outputs = (
        output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", ())
    )
    return str(list(outputs))


@pytest.mark.parametrize("runner", [PAPERMILL, NBCONVERT], ids=["papermill", "nbconvert"])
@pytest.mark.full
def test_failed_job_fails_the_runner_without_a_wait(run, runner, tmp_path):
    done = run(
        runner,
        "%%shell --bg --no-raise --job excused\nexit 4",
        f"%%shell --bg --job fit\n{UNTIL('go')}; echo out of memory$?; exit 3",
        "excused.wait();",
        "%%capture\nopen('go', 'w').close(); fit.wait()",
        "open('late', 'w')",
    )
    assert done.returncode != 0
    assert "In the background, job 2 failed." in done.stderr
    assert "out of memory0" in done.stderr
    assert not (tmp_path / "late").exists()
    if runner is PAPERMILL:
        assert "Job 2 has ended: exit status 3" in saved_text(tmp_path / "out.ipynb")


@pytest.mark.full
def test_jobs_that_are_cut_off_are_named_and_none_is_saved_as_running(run, model, tmp_path):
    model.reply(call("bash", command="touch begun; sleep 300"))
    done = run(
        PAPERMILL,
        "%%shell --bg\necho so far$?; sleep 300",
        "from truffle_magic import shell\n"
        "js = [shell(f'sleep {n}', bg=True, slots=1) for n in (0, 300, 301)]",
        "%%agent --bg\nGo",
        f"%%shell\n{UNTIL('begun')}",
    )
    assert done.returncode == 0, done.stderr
    assert re.findall(r"Job (\d) is cut off", done.stderr) == ["1", "3", "4", "5"]
    assert "so far0" not in done.stderr
    saved = saved_text(tmp_path / "out.ipynb")
    assert not re.search("(?i)running|queued|<style", saved)
    for text in ("so far0", "job 1 had not", "jobs 3 and 4 had not", "this turn had not"):
        assert text in saved


@pytest.mark.full
def test_papermill_logs_lines_as_they_come_and_saves_them_once(model, tmp_path):
    cells = (
        f"%%shell --bg\n{UNTIL('one')}; echo behind$? $MY_API_KEY; {UNTIL('two')}",
        f"%%shell\necho ahead$?; {UNTIL('two')}",
        "%truffle wait",
    )
    write_input(tmp_path, cells)
    env = kernel_environment(model.env | {"MY_API_KEY": "abcd1234efgh5678"})
    arguments = ["-m", *PAPERMILL.split(), "--log-output"]
    with pexpect.spawn(sys.executable, arguments, env=env, cwd=tmp_path, timeout=60) as papermill:
        papermill.expect("ahead0")
        (tmp_path / "one").touch()
        papermill.expect_exact("[job 1] behind0 [masked:MY_API_KEY]")
        (tmp_path / "two").touch()
        papermill.expect(pexpect.EOF)
    (output,) = nbformat.read(tmp_path / "out.ipynb", 4).cells[2].outputs
    assert output.data["text/plain"] == "ahead0"


@pytest.mark.full
def test_nbconvert_saves_no_widget_and_nbval_holds_the_answer_to_account(run, model, tmp_path):
    answer = "Costs rose from $5 to $9."
    model.respond = lambda request: [answer if request.results else call("bash", command="seq 3")]
    assert run(NBCONVERT, "%%agent\nGo", "%%shell\necho done").returncode == 0
    assert "widget" not in (tmp_path / "out.ipynb").read_text()
    assert run("nbconvert --to html out.ipynb").returncode == 0
    assert answer in (tmp_path / "out.html").read_text()

    assert run(NBVAL).returncode == 0
    answer = "Costs fell."
    failed = run(NBVAL)
    assert (failed.returncode, "Costs fell." in failed.stdout) == (1, True)


@pytest.mark.full
def test_nbval_passes_cells_that_were_saved_while_recording_or_replaying(
    run, kernel, model, tmp_path
):
    setup = f"%load_ext truffle_magic\n{REPLAY} --record-new"
    kernel.run(setup)
    say(kernel, model, "Go")
    start_afresh(kernel)
    model.reply("Once more.")
    ran = [kernel.run(source) for source in (setup, "%%agent\nGo", "%%agent\nGo")]
    assert ["replayed" in cell.metadata.get("truffle", {}) for cell in ran] == [False, True, False]
    cells = [code_cell(cell.id, cell.code, *cell.outputs, count=1) for cell in ran]
    cells[0] |= {"execution_count": None, "outputs": []}
    write_notebook(tmp_path / "out.ipynb", cells)
    assert "3 passed" in run(NBVAL).stdout


@pytest.mark.full
def test_nbval_passes_a_notebook_that_was_saved_in_another_look(run, kernel, model, tmp_path):
    steps = [
        call("python", code="for n in range(30):\n  print(n)"),
        call("bash", command="false"),
    ]
    model.respond = lambda request: ["**Done**"] if request.results else steps
    live, look = "__import__('truffle_magic.jupyter.views.live', fromlist='_')", "*{color:teal}"
    kernel.run_silently(f"sheet, {live}.style_sheet = {live}.style_sheet, lambda: {look!r}")
    ran = [kernel.run("%%agent\nGo"), kernel.run("%%shell\nsleep 0.2; seq 30")]
    kernel.run_silently(f"{live}.style_sheet = sheet")
    assert look in str(ran[0].messages)
    cells = [code_cell(cell.id, cell.code, *cell.outputs, count=1) for cell in ran]
    write_notebook(tmp_path / "out.ipynb", [code_cell("load", "%load_ext truffle_magic"), *cells])
    assert "3 passed" in run(NBVAL).stdout


@pytest.mark.soak
def test_what_nbval_compares_is_the_same_for_any_chunks_and_delays(kernel, model):
    def chunks(text):
        cuts = sorted(chance.sample(range(1, len(text)), chance.randrange(8)))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            yield from (text[start:end], pause(chance.choice([0, 0, 0, 0.01, 0.13])))

    chance, runs = random.Random(0), set()
    for _ in range(20 if FULL else 2):
        tools = [call("python", code="print(1); 2"), call("bash", command="seq 3")]
        model.reply(think("Hm."), *chunks("I will **look** at it."), *tools)
        model.reply(*chunks("It is\n\n| a |\n| - |\n| 1 |"))
        cell = kernel.run("%%agent\nGo", allow_stdin=False)
        assert cell.status == "ok", cell
        compared = [
            m["content"] for m in cell.messages if m["msg_type"] in ("display_data", "stream")
        ]
        assert compared
        runs.add(json.dumps([content.get("data", content) for content in compared]))
    assert len(runs) == 1


@pytest.mark.full
def test_terminal_ipython_runs_asks_and_stops(model, marker, tmp_path):
    model.reply(call("python", code="print(6 * 7)"), call("bash", command="touch begun; sleep 300"))
    env = kernel_environment(model.env | marker.env | {"PROMPT_TOOLKIT_NO_CPR": 1, "TERM": "xterm"})
    arguments = ["-m", "IPython", "--ext=truffle_magic", "--no-confirm-exit"]
    with pexpect.spawn(sys.executable, arguments, env=env, cwd=tmp_path, timeout=60) as terminal:
        terminal.expect("In \\[")
        terminal.send("%%agent --ask\rGo\r\r\r")
        for question in ("Allow this python call", "Allow this bash call"):
            terminal.expect(question)
            terminal.send("y\r")
        wait_until((tmp_path / "begun").exists)
        assert len(marker.survivors()) > 1, "The marker finds only IPython, not its command."
        terminal.sendintr()
        for shown in ("42", "interrupted", "Operation aborted", "In \\["):
            terminal.expect(shown)
        terminal.send("exit\r")
        terminal.expect(pexpect.EOF)
