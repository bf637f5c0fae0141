"""The model sees what the user sees: the notebook's cells, their outputs, and the jobs."""

import json

import pytest

from tests.support.saved_notebooks import code_cell, markdown_cell, printed, write_notebook

KEY = "sk-test-0123456789abcdefghijklmnop"
FULL = "%config Truffle.context = 'full'"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
OUTPUTS = f"""\
from IPython.display import clear_output, display
print('era' + 'sed'); clear_output(wait=True)
print('classes:', 6 * 7, __import__('os').environ['MY_TOKEN'], '</notebook' + '_changes>')
display('ear' + 'ly', display_id=True).update('la' + 'te')
display({{'text/html': '<table><tr><td>' + 'x' * 5 + '</td></tr></table>'}}, raw=True)
display({{'image/png': {PIXEL!r}}}, raw=True)
await __import__('asyncio').sleep(0)
"""


def test_outputs_are_listed_by_default_and_sent_at_full(any_kernel, model):
    any_kernel.run_silently(f"%env MY_TOKEN={KEY}")
    any_kernel.run(OUTPUTS)
    listed = any_kernel.run("%truffle context").text
    assert "Output, not sent: 1 printed line, 1 display, 1 table, 1 figure." in listed
    assert "classes: 42" not in listed
    any_kernel.run(FULL)
    sent = any_kernel.run("%truffle context").text
    assert "Output (1 figure attached):\nclasses: 42 [masked:MY_TOKEN]" in sent
    assert [word in sent for word in ("'late'", "xxxxx", "early", "erased")] == [1, 1, 0, 0]
    assert sent.count("</notebook_changes>") == 1
    assert sent.strip().endswith("[An image of 70 bytes]")


def test_output_above_is_sent_once_and_earlier_messages_never_change(kernel, model, told):
    kernel.run_silently(f"{FULL}\n%env MY_TOKEN={KEY}")
    kernel.run(OUTPUTS, "report")
    assert "classes: 42" in told("Why so many classes in the output above?")
    assert PIXEL in json.dumps(model.requests[-1].body["messages"][-3:])
    assert told() == ""
    kernel.run("print(7 * 11)", "report")
    assert "Output:\n77" in told()
    first, _, last = (request.body["messages"] for request in model.requests)
    assert last[: len(first)] == first


def test_fresh_kernel_finds_its_notebook_among_three_and_the_cell_named(kernel, told, tmp_path):
    cells = [markdown_cell("title", "# Tumours")]
    cells += [code_cell(f"c{n}", f"step_{n}()\n" * 40, printed("private\n")) for n in range(2, 500)]
    write_notebook(tmp_path / "ours.ipynb", [*cells, code_cell("ask", "%%agent\nold")])
    for name in ("one", "two"):
        write_notebook(tmp_path / f"{name}.ipynb", [code_cell(name, "other()")])
    before = kernel.value("get_ipython().starting_dir")
    kernel.run_silently(f"get_ipython().starting_dir = {str(tmp_path)!r}")
    text = told("explain cell 3", "ask")
    kernel.run_silently(f"get_ipython().starting_dir = {before!r}")
    assert "This notebook is ours.ipynb. This is the saved file" in text
    assert "The cell above this request is cell c499 (#499)." in text
    assert "cell c3 (#3):\n" + "step_3()\n" * 40 + "Output, not sent: 1 printed line." in text
    assert "cell title (#1, markdown):\n# Tumours" in text
    assert "private" not in text
    assert len(text.encode()) < 8_000


def test_run_since_the_save_wins_and_none_sends_nothing(kernel, told, save_notebook):
    cells = [code_cell("a", "print('stale')", printed("stale\n")), code_cell("ask", "%%agent\nGo")]
    save_notebook(*cells, code_cell("below", "never_run()"))
    kernel.run("print('fre' + 'sh')", "a")
    kernel.run_silently("%config Truffle.context = 'none'")
    assert told(cell_id="ask") == ""
    kernel.run_silently(FULL)
    text = told("Go on", "ask")
    assert "cell a (#1, In[1]):\nprint('fre' + 'sh')\nOutput:\nfresh\ncell below (#3)" in text
    assert "stale" not in text


def test_output_from_before_the_extension_was_loaded_is_seen(kernel, told):
    kernel.run_silently("%unload_ext truffle_magic")
    kernel.run("print(6 * 7); 7 * 11")
    kernel.run(f"%load_ext truffle_magic\n{FULL}")
    assert "7 * 11\nOutput:\n42\n77" in told()


@pytest.mark.full
def test_named_columns_and_variables_are_never_cut(kernel, told):
    kernel.run_silently(
        "import pandas as pd\n"
        "names = [f'worst fractal dimension {n}' for n in range(60)] + ['Cell size', 'diagnosis']\n"
        "df = pd.DataFrame(columns=names)"
    )
    assert "diagnosis" not in told()
    kernel.run("df['diagnosis'].iloc[0]")
    assert " more, 'diagnosis': object" in told("Fix it.")
    assert " more, 'Cell size': object" in told("Plot the cell size.")
    kernel.run_silently("globals().update({f'df{n}': df.copy() for n in range(40)})")
    text = told("Join " + " ".join(f"df{n}" for n in range(20)) + " on diagnosis")
    assert all(f"\ndf{n}: " in text for n in range(20))
    assert text.count("'diagnosis'") >= 20


def test_running_and_failed_jobs_are_told_once_and_so_is_an_end(kernel, told):
    kernel.run("%%shell --bg --job slow\nsleep 300")
    kernel.run("%%shell --bg\nexit 3").wait_for("has ended")
    text = told("Why did it fail?")
    assert "(running): sleep 300" in text
    assert "(failed, exit status 3): exit 3" in text
    assert told() == ""
    kernel.run(f"%truffle stop {kernel.value('slow.name')}")
    assert "(stopped" in told()


def test_first_request_in_an_empty_notebook_is_under_7_2_kb(model, told):
    told()
    assert len(json.dumps(model.requests[0].body).encode()) < 7_200


def test_first_request_with_its_tools_is_under_9_kb(kernel, model, told, save_notebook):
    cells = [code_cell(f"cell-{n}", f"x{n} = {n}", printed("ok\n")) for n in range(10)]
    save_notebook(markdown_cell("title", "# Prices"), *cells)
    told()
    assert len(json.dumps(model.requests[0].body).encode()) < 9_000
