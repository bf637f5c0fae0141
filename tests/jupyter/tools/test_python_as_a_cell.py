"""The `python` tool runs what a cell runs, and shows what a cell shows."""

import psutil
import pytest

from tests.support.model import call
from tests.support.waiting import wait_until


def test_magics_commands_and_help_run(kernel, run_python):
    kernel.run("word = 'hi'\ndef f():\n    'Does little.'\n    return 7")
    told = {
        "%time n = f()": "Wall time",
        "%%time\nn + 1": "8",
        "!echo {word} $((1+1))": "hi",
        "lines = !echo a; echo b\nlines": "['a', 'b']",
        "%%bash\necho $((2+2))": "4",
        "%%shell\necho $((2+3))": "5",
        "%%capture kept\nprint('quiet')": "",
        "kept.stdout": "quiet",
        "f?": "Does little.",
        "%%writefile a.py\nb = 1": "Writing a.py",
        "%load a.py": "b = 1",
        "%truffle jobs": "",
        "%nothing": "UsageError: Line magic function `%nothing` not found.",
        "\n\n!true\n1 / 0": "line 4: 1 / 0",
    }
    cell = run_python(*told, "f();")
    for expected, result in zip(told.values(), cell.results, strict=False):
        assert expected in result
        assert ("Error" in result) == ("Error" in expected or "1 / 0" in expected), result
    assert "7" not in cell.results[-1]
    assert (len(cell.outputs), cell.payloads) == (1, [])


def test_a_magic_that_would_wreck_the_turn_gets_one_line(kernel, run_python):
    kernel.run("mine = 1")
    lines = ["%%agent\nHi", "%reset -f", "%truffle undo", "%truffle reset", "%debug", "exit"]
    lines += ["%reload_ext truffle_magic", "%config Truffle.ask = False", "%%shell --bg\ntrue"]
    for result in run_python(*lines, "%time %reset -f").results:
        assert "cannot run here, since" in result.splitlines()[-1]
        assert "Traceback" not in result
    assert kernel.value("mine") == 1
    assert kernel.run("%truffle reset").status == "ok"


def test_underscore_stays_the_users_last_result(kernel, run_python):
    kernel.run("'mine'")
    run_python("for _ in range(3): pass", "_, __ = 1, 2; 1 / 0")
    assert kernel.value("_") == "mine"
    kernel.run("41 + 1")
    assert kernel.value("_") == 42


@pytest.mark.full
def test_autoreload_is_honoured(kernel, run_python):
    kernel.run("%load_ext autoreload\n%autoreload 2")
    write = "open('edited.py', 'w').write('def f(): return {}')".format
    try:
        results = run_python(write(1), "import edited; edited.f()", write(22), "edited.f()").results
    finally:
        kernel.run("%autoreload 0")
    assert [result.splitlines()[0] for result in results[1::2]] == ["1", "22"]


@pytest.mark.parametrize(
    ("form", "all_cells"),
    [
        ("!{}", False),
        pytest.param("!{}", True, marks=pytest.mark.full),
        pytest.param("%%bash\n{}", False, marks=pytest.mark.full),
        pytest.param("%pip --version >/dev/null 2>&1; {}", False, marks=pytest.mark.full),
        pytest.param("%%shell\n{}", False, marks=pytest.mark.full),
    ],
)
def test_stop_ends_a_commands_whole_tree(kernel, model, tmp_path, form, all_cells):
    kernel.run(f"%config Truffle.all_cells = {all_cells}")
    script = "setsid sleep 300 & echo $! > pid; echo part$((1+1)); touch up; sleep 300"
    (tmp_path / "run.sh").write_text(script)
    model.reply(call("python", code=form.format("bash run.sh; touch after")))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "up").exists)
    cell.press_stop()
    assert "aborted" in cell.wait().error
    kernel.run("%config Truffle.all_cells = False")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert not (tmp_path / "after").exists()
    assert "part2\n" in cell.text + "\n"


def test_displays_keep_their_order_and_size(run_python):
    cell = run_python(
        "from IPython.display import Math, clear_output\n"
        "print('gone'); clear_output(wait=True)\n"
        "for n in range(24):\n"
        "    print('caption', n)\n"
        "    size = {'image/png': {'width': n}}\n"
        "    display({'image/png': 'AAAA', 'text/plain': f'plot {n}'}, raw=True, metadata=size)\n"
        "display(Math('x^2')); clear_output(wait=True)"
    )
    figures = cell.outputs[1::2]
    assert [each["metadata"]["image/png"]["width"] for each in figures] == list(range(24))
    for n, before in enumerate(cell.outputs[:-1:2]):
        assert f"caption {n}</pre>" in before["data"]["text/html"]
    assert r'mathjax_process">$\displaystyle x^2$<' in cell.html
    assert cell.results[0].startswith("caption 0\nplot 0\n")
    assert "x^2" in cell.results[0]
