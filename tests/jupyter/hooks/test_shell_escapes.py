"""`!cmd`, `%%bash` and their kin under `all_cells`: IPython's behaviour, and our stop."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.kernel import Kernel
from tests.support.trees import TREES, Marker
from tests.support.waiting import wait_until

ON = "%config Truffle.all_cells = True"
FORMS = {
    "bang": "!bash script.sh",
    "capture": "x = !bash script.sh",
    "bash": "%%bash --no-raise-error\n. ./script.sh",
}
ENVIRONMENT = "env | grep -v -e BASH_ENV= -e ^JPY_ | sort | cksum"  # No value reaches a log.
TTYS = "for n in 0 1 2; do test -t $n && echo tty $n; done; echo $0"
SAME = {
    "expansion": "a = 'one two'\n!echo {a} $a {1+1} '{{}}'\n!echo $HOME {a}",
    "locals": "def f(n):\n    !echo {n}\n    x = !echo $n\n    return x\n[f(n) for n in (1, 2)]",
    "slist": "x = !printf 'a b\\nc d\\n'; echo e >&2; exit 3\ntype(x), x, x.fields(0)",
    "sx": "!!echo a; echo b",
    "sc": "%sc x=echo a\nx",
    "exit code": "!exit 3\nprint(_exit_code)\n!kill -TERM $$\nprint(_exit_code)\n!no-such\n",
    "order": "print('a')\n!echo b; echo c >&2\nprint('d', end='')\n!printf e\nprint('f')",
    "terminal": f"!{TTYS}; stty size; echo hi >/dev/tty",
    "no terminal": f"x = !{TTYS}; cat\nx",
    "alias": "!mkdir -p d/e; touch d/f\n%ls --color=auto d",
    "environment": f"%env BASH_FUNC_f%%=() {{ echo f; }}\n!{ENVIRONMENT}\nx = !{ENVIRONMENT}\nx",
    "bytes": "!printf 'é\\377\\n'",
    "ampersand": "!sleep 1 &",
    "raise": "%config InteractiveShell.system_raise_on_error = True\n"
    "try:\n    x = !echo a >&2; echo b\n    print(x)\n    !exit 4\n"
    "finally:\n    get_ipython().system_raise_on_error = False",
    "captured": "%%capture c\n!seq 30000",
    "captured is whole": "len(c.stdout), c.stdout[-20:]",
    "thread": "from threading import Thread\ndef f():\n    !echo in\n"
    "t = Thread(target=f); t.start(); t.join()",
    "bash": f"%%bash\n{TTYS}; {ENVIRONMENT}; f",
    "errors": "%%sh\necho a >&2; no-such; exit 3",
    "no raise": "%%bash --no-raise-error\nexit 3",
    "arguments": "%%bash -s 'b c' {a}\nprintf '<%s>' \"$@\"",
    "out": "%%bash --out o --err e\nseq 30000; echo b >&2; exit 1",
    "out is whole": "len(o), e",
    "late job": "%%bash\n(sleep 0.2; echo late) &\necho early",
    "script": "%%script python3 -I\nprint(6 * 7)",
    "no program": "%%script no-such\nx",
    "bg": "%%bash --bg --out o --proc p\necho a",
    "bg's pipe": "await o.read(), await p.wait()",
}
SAME_BUT_SLOW = {"pip": "%pip --version", "pip fails": "%pip no-such\n_exit_code"}


@pytest.fixture
def marker(kernel):
    """Also turns the setting on."""
    kernel.run_silently(ON)
    yield (marker := Marker())
    marker.kill_survivors()


def seen(cell):
    outputs = []
    for name, group in groupby(cell.outputs, lambda output: output.get("name")):
        parts = [each.get("text") or each.get("data") or each["ename"] for each in group]
        outputs.append((name, "".join(parts) if name else parts))
    return cell.error, outputs


@pytest.mark.parametrize(
    ("version", "cells"),
    [
        pytest.param(7, SAME, id="7"),
        pytest.param(6, SAME | SAME_BUT_SLOW, id="6", marks=pytest.mark.full),
    ],
)
@pytest.mark.full
def test_cells_give_the_same_with_the_setting_on_and_off(version, cells, tmp_path):
    with Kernel(version, {"SHELL": "/bin/bash"}, cwd=tmp_path) as kernel:
        off = {name: seen(kernel.run(code)) for name, code in cells.items()}
        kernel.run(f"{ON}\ndel c, o, e, p, x")
        on = {name: seen(kernel.run(code)) for name, code in cells.items()}
    assert "tty 0" in str(off["terminal"])
    assert {name: (on[name], off[name]) for name in cells if on[name] != off[name]} == {}


@pytest.mark.parametrize("undo", [ON.replace("True", "False"), "%unload_ext truffle_magic"])
@pytest.mark.full
def test_turning_it_off_gives_commands_back_to_ipython(kernel, undo):
    def are_the_kernels_children():
        cells = ["!echo $PPID", "x = !echo $PPID\nprint(x.s)", "%%sh\necho $PPID"]
        cells += ["%%script sh\necho $PPID"]
        return {int(kernel.run(code).text) == kernel.pid for code in cells}

    kernel.run(ON)
    assert are_the_kernels_children() == {False}
    kernel.run(undo)
    assert are_the_kernels_children() == {True}


@pytest.mark.full
def test_a_missing_part_of_ipython_costs_only_its_form(start_kernel):
    kernel = start_kernel()
    kernel.run_silently("import IPython.core.interactiveshell as s; del s.get_output_error_code")
    assert kernel.run(f"{ON}\n!echo a").text.split() == ["a"]
    losses = kernel.value("__import__('truffle_magic.compat.parts').compat.parts.losses()")
    assert "has no get_output_error_code" in "".join(losses)


@pytest.mark.parametrize("form", FORMS)
def test_interrupt_leaves_nothing_and_halts_run_all(kernel, marker, tmp_path, form):
    trees = "".join(f"({TREES[name]}) >>up &\n" for name in ("setsid", "nohup", "timeout"))
    (tmp_path / "script.sh").write_text(f"{marker.export}{trees}wait; touch went-on")
    (up := tmp_path / "up").touch()
    cell, queued = kernel.start(FORMS[form]), kernel.start("1")
    wait_until(lambda: up.read_text().count("ready") == 3)
    kernel.interrupt()
    assert cell.wait().error == "KeyboardInterrupt: "
    assert marker.survivors() == []
    assert queued.wait().status == "aborted"
    assert not (tmp_path / "went-on").exists()


@pytest.mark.parametrize("form", ["!{}", "%%bash\n{}"])
def test_checkpoint_gets_its_grace(kernel, marker, train, tmp_path, form):
    cell = kernel.start(form.format(f"PYTHONUNBUFFERED=1 {train}; touch went-on"))
    cell.wait_for("training")
    kernel.interrupt()
    cell.wait_for("saving").wait_for("Waiting for python")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == "KeyboardInterrupt: "
    assert (tmp_path / "checkpoint").read_text() == "whole"
    assert not (tmp_path / "went-on").exists()


@pytest.mark.full
def test_second_interrupt_kills(kernel, marker, train, tmp_path):
    cell = kernel.start(f"!{train}").wait_for("training")
    kernel.interrupt()
    cell.wait_for("Interrupt again")
    kernel.interrupt()
    assert cell.wait(20).error == "KeyboardInterrupt: "
    assert not (tmp_path / "checkpoint").exists()


@pytest.mark.full
def test_traps_and_clean_up_commands_run(kernel, marker):
    script = "trap 'echo trapped' INT; echo ready; sleep 300"
    code = f"try:\n    get_ipython().run_cell_magic('bash', '', {script!r})\n"
    cell = kernel.start(f"{code}finally:\n    !echo cleaned\nprint('went on')").wait_for("ready")
    kernel.interrupt()
    lines = [line for line in cell.wait().text.splitlines() if not line.startswith("[Waiting")]
    assert lines == ["ready", "trapped", "cleaned"]


@pytest.mark.parametrize("code", ["!seq 300000", "%%bash\nseq 300000"])
def test_flood_is_cut_and_its_log_is_named(kernel, marker, code):
    cell = kernel.run(code)
    assert cell.bytes_received < 200_000
    head, log, left_out, tail = re.fullmatch(
        r"(.*)\[Too much .* The log is (\S+)\]\n\[([\d,]+) bytes are left out here.\]\n(.*)",
        cell.text,
        re.DOTALL,
    ).groups()
    whole = Path(log).read_bytes().decode().removesuffix("[exit status 0]\n")
    assert whole.split() == [str(n) for n in range(1, 300001)]
    head, tail = (text.replace("\n", "\r\n" if "\r" in whole else "\n") for text in (head, tail))
    assert head + whole[len(head) :][: int(left_out.replace(",", ""))] + tail == whole


@pytest.mark.full
def test_output_resumes_after_a_flood(kernel, marker):
    cell = kernel.start("!seq 100000; while :; do echo tick $((n+=1)); sleep 0.1; done")
    cell.wait_for("left out").wait_for("tick 30")
    kernel.interrupt()
    assert cell.wait().text.count("Too much") == 1


def test_what_a_finished_command_left_fares_as_in_ipython(kernel, marker, tmp_path):
    def names():
        return sorted(each.cmdline()[-1] for each in marker.survivors())

    mark = f"{marker.name}={marker.value}"
    detached = f"{mark} nohup sh -c 'touch up; exec sleep 301' >/dev/null 2>&1 &"
    kernel.run(f"!{mark} sleep 300 & {detached} until [ -e up ]; do :; done")
    kernel.run(f"%%bash\n{mark} sleep 302 >/dev/null 2>&1 &")
    wait_until(lambda: names() == ["301", "302"])


def test_jobs_that_bash_starts_side_by_side_save(kernel, train, tmp_path):
    kernel.run(ON)
    (tmp_path / "may-finish").touch()
    cell = kernel.start(f"%%bash\nPYTHONUNBUFFERED=1 {train} &\nwait").wait_for("training")
    kernel.interrupt()
    assert cell.wait().status == "error"
    assert (tmp_path / "checkpoint").read_text() == "whole"
