import pytest

from tests.support.model import error

KEY = "sk-test-0123456789abcdefghijklmnop"


def test_first_prompt_tells_variables_cells_and_the_error(any_kernel):
    any_kernel.run("prices = [3, 4]\ndef mean(xs):\n    return sum(xs) / len(xs)", "first")
    any_kernel.run("mean([])", "second")
    assert any_kernel.run("%truffle context").text.splitlines() == [
        "<notebook_changes>",
        "Only the cells that have run are known, in the order of their first runs.",
        "The cell above this request is cell second (In[2]).",
        "New variables:",
        "prices: list of 2 items",
        "mean: function(xs)",
        "Cells:",
        "cell first (In[1]):",
        "prices = [3, 4]",
        "def mean(xs):",
        "    return sum(xs) / len(xs)",
        "cell second (In[2]) (failed):",
        "mean([])",
        "Output, not sent: 1 error.",
        "Last error, in In[2]:",
        "Cell In[2], line 1",
        "    mean([])",
        "Cell In[1], line 3, in mean",
        "    return sum(xs) / len(xs)",
        "ZeroDivisionError: division by zero",
        "</notebook_changes>",
    ]


def test_preview_is_what_the_request_adds_and_changes_nothing(kernel, told):
    kernel.run(f"%env MY_TOKEN={KEY}")
    kernel.run(f"x = 1\nraise ValueError('{KEY}')")
    preview = kernel.run("%truffle context").text.strip()
    assert "ValueError: [masked:MY_TOKEN]" in preview
    assert kernel.run("%truffle context").text.strip() == preview == told()


def test_later_prompts_tell_only_what_changed(kernel, told):
    kernel.run("same, rebound, grown, deleted = 1, 2.5, [], 4")
    told()
    assert told() == ""
    assert "Nothing" in kernel.run("%truffle context").text
    kernel.run_silently("rebound = 3.5; grown.append(1); del deleted; made = {}")
    assert told().splitlines()[1:-1] == [
        "New variables:",
        "made: dict of 0 items",
        "Changed variables:",
        "rebound: float",
        "grown: list of 1 item",
        "Gone: deleted",
    ]


def test_reset_tells_everything_again(kernel, told):
    kernel.run("x = 1")
    first = told()
    kernel.run("%truffle reset")
    assert "x: int" in first
    assert told() == first


def test_prompt_that_never_arrived_costs_no_context(kernel, model, told):
    kernel.run("1 / 0")
    model.reply(error(401))
    assert kernel.run("%%agent\nfix it").status == "error"
    assert "ZeroDivisionError" in told("fix it")


def test_levels_decide_whether_values_are_sent(kernel, told):
    kernel.run_silently("names = {'Ada': 36}")
    kernel.run("%config Truffle.context = 'none'\n1 / 0")
    assert told() == ""
    kernel.run("%config Truffle.context = 'schema'")
    schema = told()
    assert "names: dict of 1 item\n" in schema
    assert "Ada" not in schema
    kernel.run("%config Truffle.context = 'full'")
    assert "names: dict of 1 item = {'Ada': 36}" in told()


def test_our_own_cells_and_lines_are_not_source(kernel, model, told):
    told("first prompt")
    model.reply("ok")
    kernel.run("%%time\n%%agent\nstacked")
    kernel.run("%truffle nonsense")
    assert told() == ""
    kernel.run("%truffle history\n%cd .", "a")
    kernel.run("%%shell\necho hello", "b")
    cells = told().partition("Cells:\n")[2].splitlines()[:-1]
    assert [line for line in cells if not line.startswith("Output")] == [
        "cell a (In[5]):",
        "%cd .",
        "cell b (In[6]):",
        "%%shell",
        "echo hello",
    ]


def test_failed_shell_cell_tells_the_end_of_its_output(kernel, told):
    kernel.run(f"%%shell --env MY_TOKEN={KEY}\nseq 100; echo no-$((6*7)) $MY_TOKEN >&2; exit 3")
    text = told("fix it")
    assert (
        "100\nno-42 [masked:MY_TOKEN]\nTruffleError: The command ended with exit status 3" in text
    )
    assert KEY not in text


@pytest.mark.parametrize(
    "code", ["%%shell\necho up$((1+1)); sleep 60", "import time; print(f'up{2}'); time.sleep(60)"]
)
def test_stop_is_no_error_and_hides_none(kernel, told, code):
    kernel.run("{}['missing']")
    cell = kernel.start(code).wait_for("up2")
    kernel.interrupt()
    cell.wait()
    text = told()
    assert "(In[2]) (stopped):" in text
    assert "Last error, in In[1], 1 cell before the latest:" in text
    assert "KeyError: 'missing'" in text


def test_error_that_a_rerun_got_past_is_not_told(kernel, told):
    for code in ("y = x", "x = 1", "y = x"):
        kernel.run(code)
    assert "NameError" not in told()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = = 1", "^\nSyntaxError: invalid syntax"),
        ("%nope", "UsageError: Line magic function `%nope` not found."),
        ("raise ExceptionGroup('g', [ValueError(6 * 7)])", "ValueError: 42"),
        ("e = OSError('a'); e.add_note('b' * 3); raise e", "OSError: a\nbbb"),
        pytest.param("raise ValueError('😀' * 1_000_000)", "ValueError", marks=pytest.mark.full),
        ("import json; json.loads('')", "in JSONDecoder.raw_decode\n    raise JSONDecodeError("),
    ],
)
def test_any_kind_of_error_is_told_briefly(kernel, told, code, expected):
    kernel.run(code)
    failure = told().partition("Last error")[2]
    assert expected in failure
    assert len(failure.encode()) < 2_000


@pytest.mark.parametrize("mode", ["Verbose", "Plain"])
@pytest.mark.full
def test_traceback_has_lines_but_no_values_in_any_mode(kernel, told, mode):
    kernel.run_silently(f"%xmode {mode}\nrow = 'private'")
    kernel.run("def f(x):\n    return x + 1\nf(row)")
    kernel.run_silently("%xmode Context")
    failure = told().partition("Last error")[2]
    assert "in f\n    return x + 1\nTypeError" in failure
    assert "private" not in failure


def test_key_that_is_only_typed_in_a_cell_is_masked(kernel, told):
    kernel.run("%config Truffle.context = 'full'")
    kernel.run(
        f"api_key = '{KEY}'\nlogin = {{'token': api_key}}\nsort_key = 'a_long_name_of_a_column'"
    )
    text = told("Use @api_key")
    assert "0123456789" not in text
    assert "sort_key = 'a_long_name_of_a_column'" in text


def test_crowded_namespace_stays_small_and_tells_what_matters(kernel, told):
    kernel.run_silently("import numpy; oldest = 1; array = numpy.zeros(3)")
    kernel.run("recent = 1")
    kernel.run_silently("globals().update({f'変数_{n}': n for n in range(1000)})")
    text = told("What is oldest?")
    assert len(text.encode()) < 8_000
    assert all(f"\n{name}: " in text for name in ("oldest", "recent", "array", "変数_999"))
    assert "more new or changed variables left out" in text
    assert told() == ""
    assert told("And 変数_0?").splitlines()[1:-1] == ["New variables:", "変数_0: int"]


@pytest.mark.full
def test_everything_at_its_largest_stays_under_8_kb(kernel, told):
    kernel.run_silently("globals().update({f'{n}' + '😀' * 10_000: n for n in range(30)})")
    told()
    kernel.run_silently(
        "[globals().pop(name) for name in list(globals()) if '😀' in name]\n"
        "globals().update({f'v{n}': '😀' * 999 for n in range(1000)})\n"
        "%config Truffle.context = 'full'"
    )
    for n in range(12):
        kernel.run(f"# {n} {'😀' * 5_000}")
    kernel.run(f"raise ValueError('{'😀' * 5_000}')")
    text = told()
    assert len(text.encode()) < 8_000
    assert all(part in text for part in ("v999", "Gone", "more cells left out", "ValueError"))


def test_odd_names_and_lone_surrogates_make_a_valid_request(kernel, told):
    kernel.run_silently(
        "%config Truffle.context = 'full'\n"
        "globals().update({5: 1, None: 2, 'a\\ud800\\0\\nb': '\\udfff', '': 0, 'n': 10 ** 9999})\n"
        "odd = type('T', (), {'__module__': '\\ud800'})()"
    )
    text = told()
    kernel.run_silently("del globals()[5], globals()[None]")
    assert r"'a\ud800\x00\nb': str of 1 character = '\udfff'" in text
    assert "\nn: int\n" in text


def test_no_value_is_kept_alive(kernel, told):
    kernel.run("import weakref\nclass Big: pass\nbig = Big(); watch = weakref.ref(big)")
    assert "big: Big" in told("Look at @big")
    kernel.run("del big")
    assert kernel.value("watch() is None")
