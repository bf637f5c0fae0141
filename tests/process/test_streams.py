"""Standard output apart from errors, a log past its cap, and what a command uses."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.waiting import wait_until
from truffle_magic.process import usage
from truffle_magic.process.keeper.relay import Splitter

SMALL = {"max_log_bytes": 1000, "max_log_tail_bytes": 100}
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, order is approximate.")


def test_one_long_write_does_not_stall(run):
    script = f"{sys.executable} -Sc 'import os; os.write(1, bytes(20_000_000))'"
    assert run(script, wants_result=True).finish().exit.status == 0


@ON_LINUX
def test_apart_keeps_the_exact_order_of_writes(either):
    script = "for _ in $(seq 1000); do echo one; echo two >&2; echo three; done"
    command = either(script, wants_result=True).finish()
    assert command.output() == "one\ntwo\nthree\n" * 1000
    assert (command.stdout(), command.stderr()) == ("one\nthree\n" * 1000, "two\n" * 1000)


@ON_LINUX
def test_the_order_is_exact_again_once_a_flood_has_paused(run):
    turns = "for _ in $(seq 200); do echo one; echo two >&2; done"
    command = run(f"seq 999999; echo end >&2; read; {turns}", wants_result=True, stdin=True)
    wait_until(lambda: command.prompt().waiting and command.text.endswith("999999\nend\n"))
    command.send_line("")
    assert command.finish().output().endswith("one\ntwo\n" * 200)


def test_a_warning_does_not_break_json(either):
    command = either(
        "echo careful > /dev/stderr; echo '[1]' > /dev/stdout", wants_result=True
    ).finish()
    assert (json.loads(command.stdout()), command.stderr()) == ([1], "careful\n")
    assert not command.truncated


def test_under_a_terminal_all_is_standard_output(run):
    command = run("echo one; echo two >&2", wants_result=True, tty=True).finish()
    assert (command.stdout(), command.stderr()) == ("one\ntwo\n", "")


def test_apart_passes_on_every_byte(run):
    Path("bytes").write_bytes(data := bytes(range(255, -1, -1)) * 4000 + b"\xff\xff\x01\xff\n")
    command = run("cat bytes; cat bytes >&2", wants_result=True).finish()
    assert Path(command.log_path).read_bytes() == 2 * data + b"[exit status 0]\n"


@ON_LINUX
def test_apart_keeps_up_with_a_program_that_enlarges_its_pipe(run):
    code = (
        "import fcntl\nfcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 16)\nfor n in range(9999): print(n)"
    )
    assert run(f"python -c '{code}'", wants_result=True).finish().stdout().count("\n") == 9999


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from([1, 2]), st.binary() | st.just(b"\xff"))), st.integers(1, 5)
)
def test_marked_output_splits_alike_wherever_it_is_cut(writes, size):
    marked = b"".join(bytes([255, n]) + data.replace(b"\xff", b"\xff\0") for n, data in writes)
    splitter = Splitter()
    parts = [splitter.split(marked[at : at + size]) for at in range(0, len(marked), size)]
    for index, streams in enumerate([(1, 2), (1,), (2,)]):
        expected = b"".join(data for n, data in writes if n in streams)
        assert b"".join(part[index] for part in parts) == expected


def test_apart_shows_what_a_handler_prints_and_stops_totally(run, marker):
    command = run("python train.py", wants_result=True).until().stop()
    assert command.stdout() == "ready\nsaving\nsaved\n"
    assert marker.survivors() == []


def test_apart_ends_with_the_shell_though_a_background_process_floods(run, marker):
    command = run("yes >&2 & echo done", wants_result=True).finish()
    assert command.stdout() == "done\n"
    command.signal.abort()
    wait_until(lambda: not marker.survivors())


def test_cut_output_says_so(either):
    command = either("seq 9999; echo small >&2", wants_result=True, limits=SMALL).finish()
    assert command.truncated
    assert command.stdout().startswith("1\n2\n")
    assert command.stdout().endswith("9999\n")
    assert "\n[output truncated]\n" in command.stdout()
    assert command.stderr() == "small\n"


def test_a_full_log_keeps_its_end_current_within_the_cap(either):
    script = "seq 99999; while read; do seq $REPLY; echo end $REPLY; done"
    command = either(script, stdin=True, limits=SMALL)
    log = Path(command.log_path)
    wait_until(lambda: log.read_text().endswith("\n99999\n"))
    for count in (1, 30, 5000):
        command.send_line(str(count))
        wait_until(lambda: log.read_text().endswith(f"\nend {count}\n"))  # noqa: B023
        assert log.read_text().startswith("1\n2\n")
        assert log.stat().st_size < 1150


def test_a_job_s_log_has_its_name_and_no_other_takes_it(run):
    names = [Path(run("true", job_name=name).finish().log_path).name for name in (None, "97", "97")]
    assert names[0].startswith("0")
    assert names[1] == "97.log" != names[2]


def test_elapsed_time_is_frozen_at_the_end(either):
    command = either("sleep 0.1").finish()
    assert 0.1 < command.elapsed == command.elapsed


def test_usage_covers_the_whole_tree(either, monkeypatch):
    monkeypatch.setattr(usage, "INTERVAL", 0.1)
    hog = "data = b'x' * 80_000_000; print('ready')\nwhile True: pass"
    command = either(f'(setsid python -c "{hog}" &); sleep 300').until()
    wait_until(lambda: (now := command.usage()) and now.cpu > 0.05 and now.memory > 80e6)
    assert command.stop().usage() is None
    assert str(usage.TreeUsage(1.5, 3 << 30)) == "CPU 150% · 3.0 GB"
