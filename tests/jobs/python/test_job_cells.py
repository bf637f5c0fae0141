"""``%%job`` in a real kernel."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

GATE = "import os, time\nprint('wait' + 'ing')\nwhile not os.path.exists('go'): time.sleep(0.01)"
CLASS = """
class Model:
    def fit(self):
        self.slope = sum(rows) * rate
        return self
"""
FIXTURE = Path(__file__).parent / "result-v1"


def ok(kernel, code, **options):
    cell = kernel.run(code, **options)
    assert cell.status == "ok", cell
    return cell


@pytest.fixture
def own_kernel(start_kernel, tmp_path):
    return start_kernel(env={"JUPYTER_DATA_DIR": str(tmp_path / "data")})


def test_cell_gives_the_values_that_a_plain_cell_would(kernel):
    ok(
        kernel,
        f"""{CLASS}
import functools, sqlite3, xml.dom.minidom
rows, rate, calls, gone, unused = [1, 2], 1, 0, 1, sqlite3.connect(':memory:')
model = best = Model()
config = {{}}
holder = [config]
@functools.cache
def fib(n):
    global calls
    calls += 1
    return n if n < 2 else fib(n - 1) + fib(n - 2)
with open('notes', 'w') as f: pass
first_rows, first_fit = rows, Model.fit
""",
    )
    cell = ok(
        kernel,
        """%%job
rate = 10
model.fit()
config['n'] = fib(10) + len(holder)
with open('notes', 'w') as f: f.write(xml.dom.minidom.parseString('<a/>').firstChild.tagName)
def scaled(x): return x * rate
del gone
numbers = (n for n in rows)
model.slope""",
    )
    assert "30\nBack in the kernel: best, calls, config, holder, model, rate, scaled." in cell.text
    assert "numbers could not be sent back (cannot pickle 'generator' object)" in cell.text
    ok(kernel, "rate = 2")
    assert kernel.value("model.slope, calls, config, scaled(3)") == (30, 11, {"n": 56}, 6)
    same = "type(model) is Model, best is model, holder[0] is config, rows is first_rows"
    assert kernel.value(f"all([{same}, Model.fit is first_fit, 'gone' not in dir()])")


@pytest.mark.full
@pytest.mark.parametrize(
    ("setup", "code", "check"),
    [
        (
            "X = np.ones((4, 2)); top, low = X[:2], X[2:]",
            "X *= 5; s = top.sum()",
            "s, low.tolist()",
        ),
        (
            "X = np.ones((4, 2), order='F'); v = X[::-1, 1]",
            "v[0] = 3; s = X.sum()",
            "s, X.tolist()",
        ),
        ("m = np.memmap('m', 'u1', 'w+', shape=2)", "m[:] = 7", "open('m', 'rb').read()"),
        ("one = []; both = {'a': one}", "both['a'].append(1)", "one, both['a'] is one"),
        ("np.random.seed(0)", "a = np.random.rand()", "a, np.random.rand()"),
        ("import random; random.seed(0)", "a = random.random()", "a, random.random()"),
        ("import duckdb; t = np.ones((1, 3))", "n = duckdb.sql('from t').fetchall()", "n"),
    ],
    ids=["views", "reversed view", "memmap", "inner", "numpy seed", "seed", "sql"],
)
def test_job_and_plain_cell_agree(kernel, setup, code, check):
    results = []
    for head in ("", "%%job\n"):
        ok(kernel, "%reset -f")
        ok(kernel, f"import numpy as np\n{setup}")
        ok(kernel, head + code)
        results.append(kernel.value(f"repr(({check}))"))
    assert results[0] == results[1]


@pytest.mark.full
def test_change_that_cannot_come_back_fails_the_cell(kernel):
    ok(kernel, "history = {}")
    error = kernel.run("%%job\nhistory['g'] = (n for n in [])\nn = 1").error
    assert ("changed history, but" in error, kernel.value("n")) == (True, 1)


@pytest.mark.full
def test_stored_result_does_not_replace_other_data(own_kernel):
    for rows in ([1], [10, 20]):
        own_kernel.restart()
        ok(own_kernel, f"rows = {rows}")
        cell = ok(own_kernel, "%%job --keep more --job j\nrows.append(2)")
    assert "though rows has changed" in cell.text
    assert own_kernel.value("rows, j.held_back") == ([10, 20], {"rows": [1, 2]})


def test_failure_shows_the_cells_lines_and_keeps_what_was_assigned(kernel):
    ok(kernel, "def share(n):\n    return 1 / n")
    cell = kernel.run("%%job\nbefore = 1\nafter = share(0)")
    assert cell.error.endswith("raised ZeroDivisionError: division by zero")
    assert "--> 3 after = share(0)" in cell.text
    assert "return 1 / n" in cell.text
    assert kernel.value("before, 'after' in dir()") == (1, False)


@pytest.mark.parametrize(
    ("setup", "cell", "message"),
    [
        ("import sqlite3; db = sqlite3.connect(':memory:')", "\ndb.close()", "db cannot be sent"),
        ("import threading; k = threading.Lock()\ndef f(): k", "\nf()", "k cannot be sent"),
        ("", "\n\nx = (1,\ny = 2", "SyntaxError on line 3"),
        ("", " --in nope\npass", "--in nope: there is no such variable"),
        ("", " --python /no/python\npass", "There is no program /no/python"),
        ("import numpy; a = numpy.broadcast_to(0, 10**12)", "\na", "With a, the job's inputs"),
    ],
)
def test_bad_input_is_named_before_anything_starts(kernel, tmp_path, setup, cell, message):
    ok(kernel, setup or "pass")
    assert message in kernel.run(f"%%job{cell}\nopen('started', 'w')").error
    assert not (tmp_path / "started").exists()


@pytest.mark.full
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import ctypes; ctypes.string_at(0)", "crashed with SIGSEGV"),
        ("import os; os.kill(os.getpid(), 9)", "as when the machine runs out of memory"),
        ("import os; os._exit(0)", "before it had saved its result"),
        (
            "import os\nclass Fatal:\n  passes = iter([0, 9])\n"
            "  def __reduce__(s): return os.kill(os.getpid(), next(s.passes)) or (list, ())\n"
            "big = [bytes(999), Fatal()]",
            "runs out of memory",
        ),
    ],
    ids=["crash", "kill", "exit", "kill while saving"],
)
def test_crash_brings_nothing_back(kernel, code, message):
    ok(kernel, "x = 1")
    assert message in kernel.run(f"%%job\nx = 2\n{code}").error
    assert kernel.value("x") == 1


@pytest.mark.full
def test_value_that_cannot_be_written_or_loaded_loses_no_other(kernel, tmp_path):
    (tmp_path / "only_there.py").write_text("class Thing: pass")
    cell = ok(
        kernel,
        """%%job
import os, resource
thing = __import__('only_there').Thing()
os.remove('only_there.py')
small, big = 1, bytes(10**6)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))""",
    )
    assert "thing cannot be loaded here (No module named 'only_there')" in cell.text
    assert "big could not be sent back (File too large)" in cell.text
    assert kernel.value("small, 'big' in dir()") == (1, False)


def test_stop_lets_the_cell_save_and_brings_back_what_it_had(kernel, press):
    cell = kernel.start(
        "%%job\nepoch = 7\ntry:\n  print('wait' + 'ing'); __import__('time').sleep(300)\n"
        "finally:\n  saved = True"
    )
    cell.wait_for("waiting")
    press(cell)
    assert cell.wait().status == "error"
    assert kernel.value("epoch, saved") == (7, True)


@pytest.mark.full
def test_stop_ends_a_call_into_c_after_the_grace(kernel):
    cell = kernel.start("%%job --grace 0.2\nprint('wait' + 'ing'); x = sum(range(10**13))")
    cell.wait_for("waiting")
    kernel.interrupt()
    assert "It ended before it could send anything back" in cell.wait().text


@pytest.mark.full
@pytest.mark.parametrize("flags", ["", "--bg"])
def test_figures_tables_and_bars_show_live_and_in_order(kernel, tmp_path, flags):
    cell = kernel.start(
        f"""%%job {flags}
import matplotlib.pyplot as plt, pandas as pd
from IPython.display import clear_output, HTML
from tqdm.notebook import tqdm
display(HTML('era' + 'sed')); clear_output(wait=True)
display(HTML('stale'), display_id=True).update(HTML('<i>fresh</i>'))
for _ in tqdm(range(3)): pass
plt.plot([1, 2]); plt.show()
{GATE}
pd.DataFrame({{'col' + 'umn': [1]}})"""
    )
    kernel.wait(lambda: "waiting" in cell.text and "<img" in cell.html, cell.__repr__)
    (tmp_path / "go").touch()
    kernel.wait(lambda: "Back in the kernel" in cell.text and cell.done, cell.__repr__)
    shown = json.dumps(cell.outputs)
    places = [shown.index(each) for each in ("<i>fresh", "3/3", "image/png", "waiting", "<table")]
    assert places == sorted(places)
    assert not any(word in shown for word in ("erased", "stale", "[display"))


def test_late_result_spares_what_was_set_meanwhile(kernel, tmp_path):
    ok(kernel, "a = b = 1; rows = []; other = [0]")
    cell = ok(kernel, f"%%job --bg --job j\n{GATE}\na = b = c = 2; rows.append(2); other = 2")
    ok(kernel, "a = 1; rows.append(1); other.append(1)")
    (tmp_path / "go").touch()
    ok(kernel, "j.wait(); seen = c; c = 3")
    assert kernel.value("a, b, seen, rows, other") == (1, 2, 2, [1], [0, 1])
    assert kernel.value("j.held_back") == {"a": 2, "other": 2, "rows": [2]}
    cell.wait_for("Set meanwhile, and so left as it is: a, other, rows.")
    assert kernel.value("__import__('truffle_magic').job(j.name) is j")


@pytest.mark.full
def test_in_and_out_name_variables_by_hand(kernel):
    ok(kernel, "hidden = 5")
    ok(kernel, "%%job --in hidden --out y\ntemp = y = vars()['hid' + 'den']")
    assert kernel.value("y, 'temp' in dir()") == (5, False)
    assert "did not give z" in kernel.run("%%job --out y,z\ny = 6").error


@pytest.mark.full
def test_kept_cell_attaches_and_loads_in_new_kernels(own_kernel, tmp_path):
    kernel, setup = (
        own_kernel,
        f"{CLASS}\nrows, rate, model, tags = [1, 2], 2, Model(), {{*'abcd'}}",
    )
    fit = f"%%job --keep fit\nopen('runs', 'a').write('1')\n{GATE}\nmodel.fit(); n = len(tags)"
    ok(kernel, setup)
    kernel.start(fit).wait_for("waiting")
    kernel.restart()
    ok(kernel, setup)
    (cell := kernel.start(fit)).wait_for("already running, so not started again.")
    (tmp_path / "go").touch()
    assert cell.wait().status == "ok"
    assert kernel.value("type(model) is Model, model.slope") == (True, 6)
    kernel.restart()
    ok(kernel, f"{setup}\nrate = 3")
    assert "not started again, though rate has changed" in ok(kernel, fit).text
    assert (kernel.value("model.slope"), (tmp_path / "runs").read_text()) == (6, "1")
    ok(kernel, fit)
    assert kernel.value("model.slope") == 9
    assert ok(kernel, "%truffle results").text.count("fit  ") == 1
    assert "what 1 job had stored" in ok(kernel, "%truffle results --delete fit").text
    assert not list(tmp_path.glob("data/truffle/python/*"))
    assert "the stored result has been deleted" in ok(kernel, fit).text


@pytest.mark.full
def test_stored_result_outlasts_a_run_that_is_stopped_in_the_queue(own_kernel, tmp_path):
    ok(own_kernel, "%%job --keep fit\nx = 1")
    ok(own_kernel, "%%shell --bg --slots 1\nsleep 300")
    ok(own_kernel, "%%job --keep fit --bg --slots 1\nx = 1")
    ok(own_kernel, "%truffle stop all")
    assert len(list(tmp_path.glob("data/truffle/python/*/out/result.json"))) == 1


@pytest.mark.full
def test_stage_is_up_to_date_until_a_variable_changes(own_kernel, tmp_path):
    stage = "%%job --keep prep --makes out\nopen('out', 'w').write(text); size = len(text)"
    for text, why in [("a", "started"), ("a", "up to date"), ("bc", "since text has changed")]:
        ok(own_kernel, f"text, size = {text!r}, 0")
        assert why in ok(own_kernel, stage).text
        assert own_kernel.value("size") == len((tmp_path / "out").read_text()) == len(text)


@pytest.mark.full
def test_nothing_is_stored_once_a_plain_job_and_its_kernel_have_ended(own_kernel, tmp_path):
    ok(own_kernel, "x = 1")
    ok(own_kernel, "%%job\ny = x")
    [folder] = tmp_path.glob("data/truffle/python/*")
    wait_until(lambda: not ((folder / "in").exists() or list(folder.glob("out/*.pickle"))))
    own_kernel.restart()
    ok(own_kernel, "%%job\npass")
    wait_until(lambda: len(list(tmp_path.glob("data/truffle/python/*"))) == 1)


@pytest.mark.full
def test_result_of_version_1_loads(kernel, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "stored")
    ok(kernel, f"{CLASS}\nfrom truffle_magic.jobs.python.folder import JobFolder")
    ok(kernel, f"got = JobFolder({str(folder)!r}).read()")
    assert kernel.value("type(m := got.values['model']) is Model, m.slope") == (True, 6)
    assert kernel.value("got.values['table'], got.changed") == ({"a": [1.5]}, ["model"])


@pytest.mark.full
def test_agent_runs_a_job_that_undo_and_export_understand(kernel, model):
    ok(kernel, "rows = [1, 2]")
    model.reply(call("python", code="%%job\nrows.append(3)\ntotal = sum(rows)\nprint(total * 7)"))
    model.reply("Done.")
    ok(kernel, "%%agent\nAdd up")
    assert "42\nBack in the kernel: rows, total." in model.requests[-1].results[-1]
    assert ok(kernel, "%truffle export").payloads[0]["text"].startswith("%%job\nrows.append(3)")
    ok(kernel, "%truffle undo")
    assert kernel.value("rows, 'total' in dir()") == ([1, 2], False)
