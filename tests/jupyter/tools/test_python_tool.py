import json

import nbformat
import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

PLOT = "import matplotlib.pyplot as plt\nplt.figure(figsize=(2, 1)); plt.plot([1, {}]); None"


def figures(cell):
    return [output for output in cell.outputs if "image/png" in output.get("data", {})]


def assert_saves(cell):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
    notebook.cells[0].outputs = [nbformat.from_dict(output) for output in cell.outputs]
    nbformat.validate(notebook)
    json.dumps(notebook, ensure_ascii=False, allow_nan=False).encode()


def test_code_runs_in_the_users_namespace_and_may_await(kernel, run_python):
    kernel.run("x = 20")
    cell = run_python("import asyncio\ny = await asyncio.sleep(0, x + 1)\nprint('said')\ny * 2")
    assert cell.results == ["said\n42"]
    assert kernel.value("y") == 21


def test_history_and_execution_count_are_left_alone(kernel, run_python):
    before = kernel.run("'mine'").reply["execution_count"]
    run_python("1 + 1", "2 + 2")
    assert kernel.value("_, list(Out.values()), len(In)") == ("mine", ["mine"], 3)
    assert kernel.run("pass").reply["execution_count"] == before + 2


@pytest.mark.parametrize(
    "code",
    [
        "import sys; print('said', file=sys.stderr)",
        "log.warning('said')",
        "import os; status = os.system('echo said')",
        "import subprocess; done = subprocess.run(['echo', 'said'])",
        "import threading; t = threading.Thread(target=print, args=['said']); t.start(); t.join()",
        "from IPython.display import Markdown; display(Markdown('said'))",
        "from IPython.display import clear_output; print('gone'); clear_output(); print('said')",
        "display('old', display_id=True).update(__import__('IPython').display.Pretty('said'))",
    ],
)
def test_output_of_any_kind_lands_in_the_block_once(kernel, run_python, code):
    kernel.run("import logging; log = logging.Logger('x'); log.addHandler(logging.StreamHandler())")
    cell = run_python(code)
    assert cell.results == ["said"]
    assert cell.text.count("\n  said\n") == 1 or "Markdown" in code
    assert len(cell.outputs) == 1


def test_prints_tables_bars_and_figures_show_while_the_code_blocks(kernel, model, tmp_path):
    code = f"""{PLOT.format(2)}
import os, time, pandas, tqdm.auto
print("step", 1)
display(pandas.DataFrame({{"col" + "umn": [1]}}))
plt.show()
bar = tqdm.auto.tqdm(total=8, mininterval=0); bar.update(3)
while not os.path.exists("go"): time.sleep(0.01)
bar.close()
"""
    model.reply(call("python", code=code))
    model.reply("Done.")
    cell = kernel.start("%%agent\nGo")
    for shown in ["step 1", "<th>column</th>", '<img alt="A figure"', "3/8"]:
        cell.wait_for(shown)
    (tmp_path / "go").touch()
    assert cell.wait().status == "ok"
    assert not any("widget" in kind for output in cell.outputs for kind in output["data"])


def test_figure_reaches_the_model_and_the_notebook_once(run_python, model):
    cell = run_python(PLOT.format(2) + "\nplt.gcf()")
    assert len(figures(cell)) == 1
    assert json.dumps(model.requests[-1].body).count("data:image/png;base64,") == 1


def test_each_run_keeps_its_output_and_another_threads_stays_out(kernel, run_python):
    kernel.run(
        "import threading\ndone = threading.Event()\n"
        "def chatter():\n    while not done.wait(0.002): print('noise')\n"
        "threading.Thread(target=chatter).start()"
    )
    cells = [run_python(f"print('run', {n})\n{PLOT.format(n)}") for n in range(3)]
    kernel.run("done.set()")
    for n, cell in enumerate(cells):
        assert [m for m in range(3) if f"  run {m}" in cell.text] == [n]
        assert len(figures(cell)) == 1
        assert "noise" not in cell.results[0]


def test_error_is_a_short_traceback_after_the_output(kernel, run_python):
    kernel.run("import json\ndef load(text):\n    return json.loads(text)")
    (result,) = run_python("print('before')\nload('{')").results
    assert result.splitlines()[:5] == [
        "before",
        "Traceback:",
        "  line 2: load('{')",
        "  line 3, in load: return json.loads(text)",
        "  in json",
    ]
    assert result.splitlines()[5].startswith("json.decoder.JSONDecodeError: Expecting")


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("import sys; sys.exit(1)", "SystemExit: 1"),
        ("exit()", "SystemExit"),
        ("quit(3)", "SystemExit"),
        ("input('Name?')", "cannot ask for input"),
        ("import getpass; getpass.getpass()", "cannot ask for input"),
        ("import pdb; pdb.Pdb(nosigint=True).set_trace(); pass", "Quit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("import asyncio; raise asyncio.CancelledError", "CancelledError"),
        ("raise BaseException('odd')", "odd"),
        ("def f(): f()\nf()", "RecursionError"),
        (
            "import asyncio\nasync def f(): raise SystemExit\nawait asyncio.create_task(f())",
            "SystemExit",
        ),
        ("class A:\n    def __repr__(self): 1 / 0\nA()", "ZeroDivisionError"),
        ("class E(Exception):\n    def __str__(self): 1 / 0\nraise E", "str() failed"),
    ],
)
def test_only_the_call_ends(kernel, run_python, code, told):
    cell = run_python(f"kept = 1\n{code}", "'next'")
    assert told in cell.results[0]
    assert len(cell.results[0]) < 1_000
    assert cell.results[1] == "'next'"
    assert cell.payloads == []
    assert kernel.value("kept") == 1


@pytest.mark.parametrize(
    "code",
    [
        r"print('a\ud800b\0c')",
        r"raise ValueError('\udcff')",
        r"globals()['\ud800'] = 1",
        "import pandas; pandas.DataFrame(0, range(3), range(10_000))",
        "display({'image/png': ''}, raw=True)",
        "display({'image/png': 'not an image'}, raw=True)",
        "display({'image/png': b'x' * 30_000_000}, raw=True)",
        "display({'application/json': {'a': float('nan')}}, raw=True)",
        "display({'text/html': 5, 'text/plain': None}, raw=True)",
        pytest.param("for n in range(300_000): print(n)", marks=pytest.mark.full),
        pytest.param("for n in range(3_000): display(n)", marks=pytest.mark.full),
        "'x' * 20_000_000",
    ],
)
def test_odd_and_huge_output_leaves_request_and_notebook_sound(run_python, model, code):
    cell = run_python(code)
    assert_saves(cell)
    assert len(json.dumps(cell.outputs)) < 200_000
    assert len(json.dumps(model.requests[-1].body)) < 100_000
    assert cell.bytes_received < 1_000_000


def test_printed_markup_stays_text(run_python):
    assert "<script" not in run_python("print('<script>alert(1)</script> $A and $B')").html


def test_sub_agents_run_python_one_at_a_time(kernel, model):
    code = "import asyncio\nlog.append('in'); await asyncio.sleep(0.05); log.append('out')"

    def respond(request):
        if request.results:
            return ["Done."]
        if request.prompt.endswith("Dig"):
            return [call("python", code=code)]
        return [call("agent", task="Dig"), call("agent", task="Dig")]

    model.respond = respond
    kernel.run("log = []")
    kernel.run("%%agent\nGo")
    assert kernel.value("log") == ["in", "out", "in", "out"]


def test_process_left_in_the_background_outlives_a_turn_that_ends_well(kernel, run_python):
    run_python("import subprocess; server = subprocess.Popen(['sleep', '300'])")
    assert kernel.value("server.poll()") is None
    kernel.run("server.kill(); server.wait()")
    wait_until(lambda: not kernel.children())


def test_finished_bars_keep_their_last_state_or_go(run_python):
    (result,) = run_python(
        "import gc\nfrom tqdm.auto import tqdm\n"
        "for _ in tqdm(range(3), 'outer'):\n    for _ in tqdm(range(2), leave=False): pass\n"
        "gc.collect(); print('after')"
    ).results
    bar, after = result.splitlines()
    assert (bar.partition(" [")[0], after) == ("outer: 100% 3/3", "after")


def test_failed_command_says_so_and_is_no_change(run_python):
    cell = run_python("!exit 3")
    assert cell.results == ["[exit status 3]"]
    assert "_exit_code" not in cell.text
