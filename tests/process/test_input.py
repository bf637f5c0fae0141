"""Questions that a command asks at its terminal."""

import os
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from truffle_magic.core.errors import TruffleError
from truffle_magic.process.prompts import Prompt

GETPASS = "x=$(python -c \"import getpass; print(getpass.getpass('Word: '))\")"


def asked(command, text):
    return wait_until(lambda: (p := command.prompt()).waiting and p.text.endswith(text) and p)


@pytest.mark.parametrize("options", [{}, {"tty": True}, {"wants_result": True}], ids=str)
def test_an_answer_is_read_and_echoed(either, options):
    command = either('echo first; read -p "Name? " x; echo "hi $x"', stdin=True, **options)
    assert not asked(command, "Name? ").secret
    command.send_line("Zoë")
    assert command.finish().output() == "first\nName? Zoë\nhi Zoë\n"


@pytest.mark.parametrize(
    "ask", ['read -sp "Word: " x', GETPASS, 'read -p "Password: " x'], ids=["-s", "getpass", "-p"]
)
def test_a_password_reaches_the_command_and_no_file(either, ask):
    command = either(f"{ask}; echo ${{#x}}", stdin=True)
    assert asked(command, ": ").secret
    command.send_line("hunter2")
    assert command.finish().output().split()[1:] == ["7"]
    files = [Path(command.log_path), *Path(os.environ["JUPYTER_DATA_DIR"]).rglob("*")]
    assert not [file for file in files if file.is_file() and b"hunter2" in file.read_bytes()]


def test_a_password_is_not_echoed_after_its_prompt_has_given_up(run):
    script = (
        'read -sp "Word: " x </dev/tty & echo $! >pid; wait; stty echo; echo late; read; echo .'
    )
    command = run(script, stdin=True)
    assert asked(command, "Word: ").secret
    os.kill(int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text())), 9)
    command.until("late").send_line("hunter2")
    assert "hunter2" not in command.finish().output()


def test_rm_asks_and_each_prompt_is_asked_once(either):
    command = either("touch a b; rm -i a b", stdin=True)
    for name, answer in [("a", "y"), ("b", "n")]:
        assert asked(command, "? ").text.endswith(f"{name}'? ")
        command.send_line(answer)
    command.finish()
    assert [Path(name).exists() for name in "ab"] == [False, True]


def test_a_waiting_prompt_is_never_an_earlier_one(run):
    command = run('for n in $(seq 20); do read -p "$n? "; done', stdin=True)
    for number in range(1, 21):
        while not (prompt := command.prompt()).waiting:
            assert not command.exit
        assert prompt.text == f"{number}? "
        command.send_line("y")


def test_a_busy_command_is_not_waiting_and_a_silent_reader_is(run):
    os.mkfifo("go")
    command = run("printf 'ready: '; cat go; read x", stdin=True).until()
    assert not command.prompt().waiting
    Path("go").write_text("\n")
    assert asked(command, "").text == ""


@pytest.mark.parametrize(
    "script", ["read -p 'Go? '", "python -c 'input(\"Go? \")'", "read -t 99 -p 'Go? '"]
)
def test_a_stop_at_a_prompt_is_total(either, marker, script):
    command = either(f"setsid sleep 300 & {script}; touch went-on", stdin=True)
    asked(command, "Go? ")
    assert command.stop().exit.stopped
    wait_until(lambda: not marker.survivors())
    assert not Path("went-on").exists()
    assert not command.prompt().waiting


def test_a_stop_with_a_terminal_is_gentle(run):
    assert run("python train.py", stdin=True).until().stop().output() == "ready\nsaving\nsaved\n"


def test_a_line_that_cannot_be_typed_is_refused(either):
    with pytest.raises(TruffleError, match="--stdin"):
        either("sleep 300").send_line("y")
    command = either("read", stdin=True)
    with pytest.raises(TruffleError, match="bytes a line"):
        command.send_line("y" * 5000)
    with pytest.raises(TruffleError, match="has ended"):
        command.stop().send_line("y")


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("touch a; rm -i a", True),
        ("read -r -p 'Go <now>? ' x", True),
        ("python -c 'input()'", True),
        ("read -p Go x <<< y", False),
        ("echo y | read -p Go x", False),
        ("while read -r x; do :; done < train.py; echo 'Why?'", False),
    ],
)
def test_a_prompt_that_met_the_end_of_input_is_told(run, script, wanted):
    assert run(script).finish().wanted_input == wanted


@pytest.mark.parametrize(
    ("before", "now", "is_meant"),
    [
        (Prompt("Password: ", True), Prompt("Password: ", True, waiting=True), True),
        (Prompt("10%"), Prompt("20%"), True),
        (Prompt("10%"), Prompt("Delete all? ", waiting=True), False),
        (Prompt("Name? ", waiting=True), Prompt("Delete all? "), False),
        (Prompt("Word: ", True), Prompt("Word: "), False),
    ],
)
def test_a_line_is_kept_for_the_prompt_that_it_was_typed_at(before, now, is_meant):
    assert now.continues(before) == is_meant
