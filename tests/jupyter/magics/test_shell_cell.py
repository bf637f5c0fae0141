import re
from pathlib import Path

import pytest


def test_script_runs_as_typed_and_leaves_only_its_output(any_kernel):
    any_kernel.run("x = 5")
    cell = any_kernel.run("%%shell --env V={x}$x\nx=bash; echo {x} $x \"$V\" '{' '<b>'")
    assert cell.text == "{x} bash {x}$x { <b>"
    assert "&lt;b&gt;" in cell.html
    assert len(cell.outputs) == 1


def test_unflushed_output_shows_as_it_is_printed_and_names_its_log(kernel, tmp_path):
    wait = "print(6 * 7)\nwhile not os.path.exists('go'): time.sleep(0.01)"
    cell = kernel.start(f'%%shell\npython -c "import os, time\n{wait}"')
    cell.wait_for("\n42")
    log = Path(re.search(r"log: (\S+)", cell.text)[1])
    (tmp_path / "go").touch()
    assert cell.wait().text == "42"
    assert log.read_text() == "42\n[exit status 0]\n"


def test_progress_bar_keeps_its_last_state_and_colours_show(kernel):
    bar = r"for n in $(seq 20000); do printf '\r%s%%' $n; done; printf '\n\e[31mred\e[0m'"
    cell = kernel.run(f"%%shell\n{bar}")
    assert cell.text == "20000%\nred"
    assert '<span class="ansi-red-fg">red</span>' in cell.html


def test_failure_fails_the_cell_unless_told_not_to(kernel):
    failed = kernel.run("%%shell --out r\necho oops; exit 3")
    assert "exit status 3" in failed.error
    assert failed.text == "oops\n[exit status 3]"
    assert kernel.value("r.output, r.status") == ("oops\n", 3)
    assert kernel.run("%%shell --no-raise\nexit 3").status == "ok"


def test_timeout_ends_the_tree_and_fails_the_cell(kernel):
    cell = kernel.run("%%shell --timeout 0.2 --out r\nsleep 300 & wait")
    assert "timed out after 0.2 s" in cell.error
    assert kernel.value("r.timed_out")
    assert kernel.children() == []


def test_python_values_never_become_syntax(kernel, tmp_path):
    kernel.run("name = '$(touch pwned); `touch pwned` \"q'; rate = 0.5")
    cell = kernel.run('%%shell --var name --var rate\necho "$name" $rate')
    assert cell.text == '$(touch pwned); `touch pwned` "q 0.5'
    assert list(tmp_path.iterdir()) == []


def test_cwd_log_and_tty(kernel, tmp_path):
    (tmp_path / "a b").mkdir()
    cell = kernel.run("%%shell --cwd 'a b' --log out.log --tty\nbasename \"$PWD\"; test -t 1")
    assert (cell.status, cell.text) == ("ok", "a b")
    assert (tmp_path / "out.log").read_text().split() == ["a", "b", "[exit", "status", "0]"]


def test_heavy_output_is_capped_in_the_cell_and_whole_in_the_log(kernel):
    cell = kernel.run("%%shell\nseq 2000000")
    assert cell.text.endswith("\n2000000")
    assert cell.bytes_received < 500_000
    log = Path(kernel.run("%truffle jobs").text.split()[-1])
    assert log.read_text().count("\n") == 2_000_001


def test_cut_output_names_only_a_log_that_outlasts_the_kernel(kernel, tmp_path):
    private = kernel.run("%%shell\nseq 3000").text.splitlines()[0]
    assert "--log FILE" in private
    assert ".log" not in private
    own = kernel.run("%%shell --log all.log\nseq 3000").text.splitlines()[0]
    assert own == f"[output truncated] The log is {tmp_path / 'all.log'}"


def test_result_has_each_stream_apart_and_says_whether_it_was_cut(kernel):
    kernel.run("%%shell --out r\necho '[1,'; echo careful >&2; echo '2]'")
    assert kernel.value("r.output") == "[1,\ncareful\n2]\n"
    assert kernel.value("r.stdout, r.stderr, r.truncated") == ("[1,\n2]\n", "careful\n", False)
    kernel.run("%config Truffle.max_log_bytes = 100\n%config Truffle.max_log_tail_bytes = 100")
    kernel.run("%%shell --out r\nseq 1000")
    assert kernel.value("r.truncated")


@pytest.mark.parametrize(
    ("code", "shown", "name"),
    [
        ("%%shell\necho $DATA/x", "/x", "DATA"),
        ("%%shell\necho ${DATA}/x", "/x", "DATA"),
        ("%%shell\necho {lr}", "{lr}", "lr"),
        ("%%shell --env A={lr}\necho $A", "{lr}", "lr"),
        ("%%shell --var lr\necho $lr", "0.1", None),
        ("%%shell\nfor lr in 1; do echo $lr; done", "1", None),
        ("%%shell\nread -r a lr <<< '1 2'; echo $lr", "2", None),
        ("%%shell\n# $lr\necho {other} {In} \\$lr", "{other} {In} $lr", None),
    ],
)
def test_python_variable_stays_as_typed_with_a_hint(kernel, code, shown, name):
    kernel.run("DATA, lr = '/data', 0.1")
    *hints, output = kernel.run(code).text.splitlines()
    assert output == shown
    assert [f"--var {name}" in hint for hint in hints] == [True] * bool(name)


def test_flag_that_fails_for_a_python_variable_says_so(kernel):
    kernel.run("DATA, limit = '/data', 5")
    assert "--var DATA" in kernel.run("%%shell --cwd $DATA/x\ntrue").error
    assert "--var limit" in kernel.run("%%shell --timeout {limit}\ntrue").error


def test_prompt_that_gets_no_input_names_the_flag(kernel):
    assert "--stdin" in kernel.run("%%shell --no-raise\ntouch f; rm -i f").text


def test_handle_types_a_line_and_a_password_is_kept_nowhere(kernel, tmp_path):
    script = 'read -p "Name? " a; read -sp "Password: " b; echo; echo "$a ${#b}"'
    cell = kernel.run(f"%%shell --bg --stdin --job j --log all.log\n{script}").wait_for("Name?")
    kernel.run("j.send('Ada')")
    cell.wait_for("Password:")
    kernel.run("j.send('hunter' + '2'); r = j.wait()")
    assert "Ada 7" in kernel.value("r.output")
    assert "hunter2" not in str(kernel.messages) + (tmp_path / "all.log").read_text()
    assert "not running" in kernel.run("j.send('late')").error


def test_it_also_runs_under_another_magic(kernel):
    cell = kernel.run("%%time\n%%shell\necho inner")
    assert "inner" in cell.text
    assert "Wall time" in cell.text


def test_key_in_the_environment_is_masked(kernel):
    kernel.run("%env MY_API_KEY=abcdefghijklmnopqrstuvwxyz")
    assert kernel.run("%%shell\necho $MY_API_KEY").text == "[masked:MY_API_KEY]"


def test_removed_folder_is_named_and_cd_recovers(kernel, tmp_path):
    (tmp_path / "scratch").mkdir()
    kernel.run("%cd scratch")
    kernel.run("%%shell\nrmdir $PWD")
    assert "scratch" in kernel.run("%%shell\ntouch misplaced").error
    kernel.run(f"%cd {tmp_path}")
    assert kernel.run("%%shell\nls").status == "ok"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%%shell\n", "empty"),
        ("%%shell --nope\ntrue", "--nope"),
        ("%%shell --timeout soon\ntrue", "'soon' is not a number"),
        ("%%shell --env A\ntrue", "NAME=VALUE"),
        ("%%shell --out 1x\ntrue", "Python variable"),
        ("%%shell --var missing\ntrue", "no such variable"),
        ("%%shell --var In\ntrue", "a list cannot be passed"),
        ("%%shell --cwd nowhere\ntrue", "nowhere"),
        ("%%shell --log nowhere/log\ntrue", "nowhere/log"),
        ("%%shell --slots 0\ntrue", "whole number above 0"),
        ("%%shell --out r --job r\ntrue", "both name r"),
        ("%%shell --keep 7\ntrue", "'7'"),
        ("%%shell --keep all\ntrue", "'all'"),
        ("%truffle wait nobody", "%truffle jobs"),
        ("%truffle stop 999999", "%truffle jobs"),
    ],
)
def test_bad_input_fails_in_one_line(kernel, code, message):
    (line,) = kernel.run(code).traceback
    assert message in line


def test_foreground_command_asks_and_a_password_is_hidden(any_kernel):
    script = 'read -p "Name? " a; read -sp "Password: " b; echo; echo "$a ${#b}"'
    cell = any_kernel.start(f"%%shell --stdin\n{script}")
    for prompt, answer, hidden in [("Name?", "Ada", False), ("Password:", "hunter2", True)]:
        assert cell.wait_for_input().strip() == prompt
        assert cell.input_request["content"]["password"] is hidden
        cell.answer(answer)
    assert cell.wait().text.endswith("Ada 7")
    assert "hunter2" not in str(any_kernel.messages)
