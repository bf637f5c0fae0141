import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truffle_magic.core.limits import Limits
from truffle_magic.process import logs
from truffle_magic.process.output import Screen, Tail

SMALL = {"max_log_bytes": 1000, "max_log_tail_bytes": 100}


def numbers(count):
    return "".join(f"{number}\n" for number in range(1, count + 1))


def fed(data, chunk=4096):
    output = Screen(Limits())
    for start in range(0, len(data), chunk):
        output.write(data[start : start + chunk])
    return output


def test_the_private_log_holds_the_output_and_ends_with_the_status(run):
    command = run("printf partial; exit 3").finish()
    assert Path(command.log_path).read_text() == "partial\n[exit status 3]\n"
    assert os.stat(command.log_path).st_mode & 0o777 == 0o600
    assert (command.output(), command.size) == ("partial", 7)


def test_the_log_is_live_and_records_a_stop(run):
    command = run("echo ready; sleep 300").until()
    assert Path(command.log_path).read_text() == "ready\n"
    assert Path(command.stop().log_path).read_text() == "ready\n[interrupted] [exit status 130]\n"


def test_past_the_limit_the_log_keeps_both_ends(run):
    command, whole = run("seq 9999", limits=SMALL).finish(), numbers(9999)
    kept = f"{whole[:1000]}\n[output truncated]\n{whole[-100:]}"
    assert Path(command.log_path).read_text() == f"{kept}[exit status 0]\n"
    assert command.output() == kept


@pytest.mark.parametrize("size", [100, 101, 1000, 1001, 1100])
def test_nothing_is_marked_missing_when_the_ends_meet(run, size):
    command = run(f"seq 9999 | head -c {size}", limits=SMALL).finish()
    assert command.output() == numbers(9999)[:size]
    assert Path(command.log_path).read_text().startswith(numbers(9999)[:size])


def test_the_user_s_log_is_uncapped_and_never_discarded(run):
    run("seq 9999", limits=SMALL, log="all.log").finish().discard_log()
    assert Path("all.log").read_text() == numbers(9999) + "[exit status 0]\n"


def test_a_full_disk_is_a_note_and_the_command_runs_on(run):
    command = run("seq 9999", log="/dev/full").finish()
    assert (command.exit.status, command.output()) == (0, numbers(9999))
    (note,) = command.notes
    assert "No space left" in note


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="The script itself needs a file here.")
def test_an_unusable_temp_folder_is_a_note(run, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("train.py"))
    monkeypatch.setattr(logs, "_folder", logs._PrivateFolder())
    command = run("seq 9999", limits=SMALL).finish()
    assert command.log_path is None
    assert "TMPDIR" in command.notes[0]
    assert command.output() == "[output truncated]\n" + numbers(9999)[-100:]


def test_the_oldest_finished_logs_are_dropped_and_a_running_one_is_not(run, monkeypatch):
    monkeypatch.setattr(logs, "MAX_FINISHED_FILES", 2)
    commands = [run("sleep 300"), *(run("true").finish() for _ in range(3))]
    assert [os.path.exists(each.log_path) for each in commands] == [True, False, True, True]


def test_binary_output_is_noted_and_leaves_valid_text(run):
    command = run(r"printf 'a\0b\377'").finish()
    assert command.text == "ab\ufffd"
    assert "binary" in command.notes[0]


def test_colours_are_in_the_tail_and_not_in_the_output(run):
    command = run(r"printf '\e[31mred\e[0m'").finish()
    assert (command.text, command.output()) == ("\x1b[31mred\x1b[0m", "red")


@pytest.mark.parametrize(
    ("data", "lines", "size", "tail"),
    [
        ("a\nb\n", 2, 4, Tail("a\nb\n", False)),
        ("a\nb\nc", 2, 99, Tail("b\nc", True)),
        ("\n\n\n", 2, 99, Tail("\n\n", True)),
        ("aaa\nbbb\n", 9, 6, Tail("bbb\n", True)),
        ("é" * 9999, 9, 5, Tail("éé", True)),
        ("\x1b[31mabc", 9, 5, Tail("abc", True)),
    ],
)
def test_the_tail_is_whole_lines_within_both_limits(data, lines, size, tail):
    assert fed(data.encode()).tail(lines, size) == tail


@pytest.mark.parametrize("chunk", [997, 1 << 20])
@pytest.mark.parametrize(
    ("redraw", "shown"),
    [
        ("\r{bar} {n}", "{bar} {n}"),
        ("\r{bar} {n}\n\rinner {n}\x1b[A", "{bar} {n}\ninner {n}"),
        ("\x1b[2K{bar} {n}\n\x1b[1A", "{bar} {n}"),
        ("{bar}\n{bar}\n{n}\n\x1b[3A", "{bar}\n{bar}\n{n}"),
        pytest.param("{bar} {n:5}" + "\b" * 46, "{bar} {n}", id="backspaces"),
    ],
)
def test_redraws_leave_their_last_state_and_displace_nothing(redraw, shown, chunk):
    bar = "█" * 40
    data = "first\n" + "".join(redraw.format(bar=bar, n=n) for n in range(20_000))
    tail = fed(data.encode(), chunk).tail(20, 1000)
    assert tail == Tail("first\n" + shown.format(bar=bar, n=19_999), False)


def test_memory_does_not_follow_the_output(run):
    output = run("yes | head -c 20000000").finish()
    assert len(output._screen._view) + len(output._all._recent) < 3_000_000
    assert output.tail(2, 99) == Tail("y\ny\n", True)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.binary(), st.integers(1, 5), st.integers(1, 40))
def test_any_bytes_give_a_tail_within_its_limits(data, lines, size):
    text = fed(data).tail(lines, size).text
    assert len(text.encode()) <= size
    assert text.removesuffix("\n").count("\n") < lines


def test_watch_shows_its_last_frame(run):
    Path("status").write_text("step 1\nloss 0.19\n")
    command = run("echo before; watch -t -n 0.1 cat status", tty=True).until("loss 0.19")
    for step in (2, 3):
        Path("next").write_text(f"step {step}\nloss 0.{step}\n")
        Path("next").replace("status")
        command.until(f"step {step}\nloss 0.{step}")
    lines = command.stop().output().splitlines()
    assert [line.rstrip() for line in lines] == ["before", "step 3", "loss 0.3"]


def test_a_full_screen_program_keeps_its_first_frame_however_long_it_runs():
    changes = "".join(f"\x1b[2;6H{step}\x1b[24;100H" for step in range(12_000))
    output = fed(f"before\n\x1b[?1049h\x1b[Htitle\nstep \n{changes}".encode())
    assert output.tail(9, 1000) == Tail("before\ntitle\nstep 11999\n", truncated=False)
    assert output.tail(1, 1000) == Tail("step 11999\n", truncated=True)
