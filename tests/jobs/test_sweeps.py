"""Handles, `shell`, the queue and ``%truffle wait``."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.model import call

GATED = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def kernel(kernel):
    kernel.run("from truffle_magic import shell")
    yield kernel
    kernel.run("%truffle stop all")


def test_handle_is_there_at_once_and_holds_the_result(kernel):
    kernel.run(f"%%shell --bg --job j\n{GATED}; echo fit; exit 2")
    assert kernel.value("j.done, j.poll(), j.result, j.state") == (False, None, None, "running")
    assert kernel.run("j.wait(0.01)").error.startswith("TimeoutError")
    kernel.run("open('go', 'w').close()\nr = await j")
    assert kernel.value("r.output, r.status, j.done") == ("fit\n", 2, True)
    assert kernel.value("r is j.result is j.poll() is j.wait()")


@pytest.mark.parametrize(
    "wait", ["j.wait()", "await j", "%truffle wait", "await asyncio.sleep(0); j.wait()"]
)
def test_interrupted_wait_leaves_the_job_running(kernel, wait):
    kernel.run("import asyncio; j = shell('sleep 300', bg=True)")
    tasks = kernel.value("len(asyncio.all_tasks())")
    cell = kernel.start(f"print('waiting', flush=True)\n{wait}").wait_for("waiting")
    for _ in range(100):  # One may come before the wait has begun.
        kernel.interrupt()
        with kernel.changed:
            if kernel.changed.wait_for(lambda: cell.done, 1):
                break
    assert cell.status == "error"
    assert kernel.value("len(asyncio.all_tasks())") == tasks
    assert kernel.value("j.state") == "running"
    assert kernel.value("j.stop(), j.wait().stopped") == (None, True)


def test_slots_run_jobs_in_order_and_no_more_at_once(kernel, tmp_path):
    script = "echo +$N >> order; until [ -e go$N ]; do sleep 0.01; done; echo -$N >> order"
    cell = kernel.run(
        f"js = [shell({script!r}, env={{'N': n}}, bg=True, slots=2) for n in range(5)]"
    )
    cell.wait_for("2 running, 3 queued")
    kernel.run("js[2].stop(); js[2].wait(); open('go1', 'w').close()")
    cell.wait_for("2 running, 1 queued, 1 done, 1 stopped")
    assert kernel.value("js[3].state, js[4].state") == ("running", "queued")
    kernel.run("for n in (0, 3, 4): open(f'go{n}', 'w').close()")
    assert kernel.run("%truffle wait").status == "ok"
    order = (tmp_path / "order").read_text().split()
    assert sorted(order[:2]) == ["+0", "+1"]
    assert order.index("-1") < order.index("+3")
    assert "+2" not in order
    assert "5 jobs ended: 4 done, 1 stopped." in cell.text


def test_queued_job_has_its_own_moment_and_its_own_clock(kernel, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    first = kernel.run(f"%%shell --bg --slots 1\n{GATED}")
    kernel.run("%env WHEN=then")
    cell = kernel.run("%%shell --bg --slots 1 --timeout 1 --job j --log l\necho $WHEN $PWD")
    cell.wait_for("is queued")
    kernel.run("%env WHEN=later\n%cd elsewhere")
    first.wait_for("· 2 s")
    (tmp_path / "go").touch()
    assert kernel.value("j.wait().output, j.result.timed_out") == (f"then {tmp_path}\n", False)
    assert (tmp_path / "l").exists()


def test_job_that_cannot_start_in_its_turn_fails_and_lets_the_next_go(kernel, tmp_path):
    (tmp_path / "gone").mkdir()
    kernel.run(f"js = [shell({GATED!r}, bg=True, slots=1, cwd=d) for d in ('.', 'gone', '.')]")
    (tmp_path / "gone").rmdir()
    (tmp_path / "go").touch()
    assert "1 of 3 jobs failed" in kernel.run("%truffle wait").error
    assert kernel.value("js[1].state, js[2].result.status") == ("could not start", 0)


def test_twenty_jobs_share_one_view_and_one_stop_and_prints_stay(kernel, tmp_path):
    loop = (
        "for n in range(20): shell(f'touch {n}; echo run$((1 + {n})); sleep 300', bg=True, slots=2)"
    )
    cell = kernel.run(f"print('before')\n{loop}\nprint('after')").wait_for("run1")
    cell.wait_for("run2")
    assert len(cell.outputs) <= 8
    cell.click("Stop")
    cell.wait_for("20 jobs ended: 20 stopped.")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]
    assert cell.text.startswith("before\n")
    assert cell.text.endswith("after\n")


def test_stop_of_a_sweep_ends_the_loop_that_feeds_it(kernel):
    cell = kernel.start("while True: shell('echo up$?; sleep 300', bg=True).wait()").wait_for("up0")
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"


def test_foreground_call_returns_raises_and_stops_as_a_cell_does(any_kernel, tmp_path):
    kernel = any_kernel
    kernel.run("from truffle_magic import shell; lr = 0.5")
    cell = kernel.start(f"print('a'); r = shell('echo $lr; {GATED}', var='lr'); print('z')")
    cell.wait_for("0.5")
    (tmp_path / "go").touch()
    assert cell.wait().text == "a\n0.5\nz\n"
    assert kernel.value("r.stdout, shell('exit 3', no_raise=True).status") == ("0.5\n", 3)
    assert "pass no_raise=True" in kernel.run("shell('exit 3')").error
    cell = kernel.start("for _ in range(2): shell('echo up$?; sleep 300')").wait_for("up0")
    kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert kernel.children() == []


def test_wait_fails_once_for_a_job_that_had_already_failed(kernel):
    kernel.run("j = shell('exit 3', bg=True); j.wait(); shell('exit 4', bg=True, no_raise=True)")
    name = kernel.value("j.name")
    assert f"failed: job {name} (exit status 3)." in kernel.run("%truffle wait").error
    assert kernel.run("%truffle wait").status == "ok"
    assert "exit status 3" in kernel.run(f"%truffle wait {name}").error


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("shell(['ls'])", "one string"),
        ("shell('true', slots=1.5)", "whole number"),
        ("shell('true', timeout='soon')", "timeout is 'soon'"),
        ("shell('true', env={'A': [1]})", "a list cannot be passed"),
        ("shell('true', var='nothing')", "no such variable"),
        ("shell('true', bg=True).send('y')", "--stdin"),
    ],
)
def test_bad_call_fails_in_one_line(kernel, code, message):
    (line,) = kernel.run(code).traceback
    assert message in line


def test_it_works_in_a_plain_script(tmp_path):
    script = """
import sys, truffle_magic as tm
jobs = [tm.shell("echo $N", env={"N": n}, bg=True, slots=1) for n in range(3)]
print([job.wait().stdout for job in jobs], "IPython" in sys.modules)
tm.shell("echo no such file >&2; exit 2")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['0\\n', '1\\n', '2\\n'] False\n"
    assert done.stderr.endswith("Its last line was: no such file\n")


def test_runner_saves_the_final_output_of_jobs_and_fails_with_them(tmp_path):
    sources = [
        "%load_ext truffle_magic",
        f"%%shell --bg --job early\n{GATED}; echo early$?",
        "from truffle_magic import shell\n"
        "j = shell('until [ -e end ]; do sleep 0.01; done; exit 3', bg=True)",
        "open('go', 'w').close(); early.wait();",
        "open('end', 'w').close()\n%truffle wait",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    resources = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, allow_errors=True, resources=resources).execute()
    _, cell, sweep, _, wait = (str(cell.outputs) for cell in notebook.cells)
    assert "early0" in cell
    assert "has ended: exit status 0" in cell
    assert "1 failed" in sweep
    assert "is running" not in cell + sweep
    assert "1 of 2 jobs failed" in wait


def test_agents_stop_ends_a_wait_in_its_python(kernel, model):
    kernel.run("j = shell('sleep 300', bg=True)")
    model.reply(call("python", code="print('waiting' + '!', flush=True); j.wait()"))
    cell = kernel.start("%%agent\nGo").wait_for("waiting!")
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    assert kernel.value("j.state") == "running"


def test_rows_show_text_that_differs_but_no_secret(kernel):
    env = "{'OPT': opt, 'HF_TOKEN': f'{opt}-1234abcd', 'DB_PW': f'{opt}-hunter', 'WHO': 'private'}"
    cell = kernel.run(f"js = [shell('echo fit', env={env}, bg=True) for opt in ('adam', 'sgd')]")
    cell.wait_for("2 jobs ended")
    assert "OPT=adam HF_TOKEN=[masked:HF_TOKEN] DB_PW=[masked:DB_PW]  fit" in cell.text
    assert "OPT=sgd " in cell.text
    assert not re.search(
        "1234abcd|hunter|private", str([m for m in cell.messages if "display" in m["msg_type"]])
    )


def test_rows_are_told_apart_by_their_numbers_and_by_no_shared_value(kernel):
    env = "{'LR': lr, 'WHO': 'private', 'PIN': 12345678}"
    cell = kernel.run(f"js = [shell('echo fit', env={env}, bg=True) for lr in (0.1, 1e-05)]")
    cell.wait_for("LR=0.1    fit")
    cell.wait_for("LR=1e-05  fit")
