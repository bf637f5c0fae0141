import hashlib

import pytest

from tests.store.support import (
    FILE,
    RECORD,
    REPLAY,
    ask,
    full_disk,
    lines_of,
    replayed,
    say,
    set_env,
    start_afresh,
)
from tests.support.model import call, cut, error, hold

HEADER = '{"truffle": "recording", "version": 3}\n'
ONE_LINE = f"{REPLAY} --record-new"


@pytest.fixture
def file(tmp_path):
    return tmp_path / FILE


def test_recording_holds_prompts_replies_calls_and_only_a_hash_of_results(kernel, model, file):
    model.reply("Looking.", call("bash", command="echo $((6 * 7))"))
    kernel.run(f"import os; before = os.umask(0o002)\n{RECORD}\nos.umask(before)")
    say(kernel, model, "Go")
    made = {"name": "bash", "arguments": {"command": "echo $((6 * 7))"}}
    digest = hashlib.sha256(b"42").hexdigest()
    assert lines_of(file) == [
        {"truffle": "recording", "version": 3},
        {
            "type": "turn",
            "prompt": "Go",
            "occurrence": 1,
            "model": "openai-chat:mock",
            "follows": [],
        },
        {"type": "reply", "text": "Looking.", "calls": [made]},
        {"type": "result", "call": "1.1", "outcome": "success", "sha256": digest},
        {"type": "reply", "text": "Done."},
        {"type": "end", "outcome": "success"},
    ]
    assert file.stat().st_mode & 0o777 == 0o664


def test_full_results_are_opt_in_and_hold_no_key(kernel, model, file):
    key = model.env["OPENAI_API_KEY"]
    model.reply(call("bash", command=f"echo is $OPENAI_API_KEY # {key}"))
    kernel.run(f"{RECORD} --results")
    say(kernel, model, f"Is it {key}?", f"It is {key}.")
    assert lines_of(file)[3]["text"] == "is [masked:OPENAI_API_KEY]"
    assert key not in file.read_text()


def test_it_is_said_once_that_replies_may_quote_data(kernel, model):
    assert "may quote your data" in kernel.run(RECORD).text
    assert say(kernel, model, "Go").text.strip() == "Done."


def test_off_ends_the_recording(kernel, model, file):
    kernel.run(f"{RECORD}\n%truffle record off")
    say(kernel, model, "Go")
    assert file.read_text() == HEADER


def test_recording_stays_where_it_began_after_a_change_of_folder(kernel, model, file):
    kernel.run(f"{RECORD}\n%mkdir below\n%cd below")
    say(kernel, model, "Go")
    assert len(lines_of(file)) == 4


def test_only_the_reply_that_counted_is_recorded(kernel, model, file):
    kernel.run(RECORD)
    model.reply(error(401))
    assert ask(kernel).status == "error"
    model.reply("half a", cut())
    say(kernel, model, "Go", "whole")
    _, start, reply, _ = lines_of(file)
    assert (start["occurrence"], reply["text"]) == (1, "whole")


def test_one_line_replays_what_is_recorded_and_records_what_is_new(kernel, model):
    announced, new = kernel.run(ONE_LINE).text.splitlines()
    assert new == f"There was no {FILE}, so this starts a new recording."
    say(kernel, model, "old", "first")
    assert start_afresh(kernel, ONE_LINE).text.strip() == announced
    assert replayed(ask(kernel, "old")) == "first"
    say(kernel, model, "new", "second")
    start_afresh(kernel, ONE_LINE)
    assert [replayed(ask(kernel, p)) for p in ("old", "new")] == ["first", "second"]
    assert len(model.requests) == 2


def test_one_line_asks_again_for_a_cell_that_has_just_been_stopped(kernel, model):
    kernel.run(ONE_LINE)
    model.reply("So far", hold())
    cell = kernel.start("%%agent\nGo").wait_for("So far")
    kernel.interrupt()
    say(kernel, model, "Go", "Second try.", cell_id=cell.wait().id)
    assert ask(kernel, cell_id=cell.id).text.strip().endswith("Second try.")
    assert len(model.requests) == 2


def test_environment_forces_either_mode(kernel, model):
    kernel.run(ONE_LINE)
    say(kernel, model, "Go", "stale")
    set_env(kernel, "TRUFFLE_RECORDING", "record")
    start_afresh(kernel, ONE_LINE)
    say(kernel, model, "Go", "fresh")
    set_env(kernel, "TRUFFLE_RECORDING", "replay")
    for line in (ONE_LINE, RECORD):
        start_afresh(kernel, line)
        assert replayed(ask(kernel)) == "fresh"
        assert "does not have this prompt" in ask(kernel, "new").error
    set_env(kernel, "TRUFFLE_RECORDING", "yes")
    assert "Set it to record or replay" in kernel.run(ONE_LINE).error


@pytest.mark.parametrize(
    ("content", "size", "cause"),
    [
        (HEADER.replace("3", "4"), None, "format version 4"),
        (f"{HEADER}<<<<<<< HEAD\n=======\n>>>>>>> main\n", None, "merge conflict at line 2"),
        (HEADER, 65 * 2**20, "over the limit of 64 MB"),
        ('{\n "cells": []\n}\n', None, "is not a recording"),
        ("a,b\n1,2\n", None, "is not a recording"),
    ],
)
def test_unreadable_file_gets_one_line_and_stays_untouched(kernel, file, content, size, cause):
    with file.open("w") as opened:
        opened.write(content)
        opened.truncate(size)
    before = file.stat()
    for line in (RECORD, REPLAY, ONE_LINE):
        (shown,) = kernel.run(line).traceback
        assert cause in shown
    assert (file.stat().st_size, file.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def test_file_that_gains_a_conflict_during_a_turn_stays_untouched(kernel, model, file):
    kernel.run(RECORD)
    model.reply(call("bash", command=f"echo '<<<<<<< HEAD' >> {FILE}"))
    assert "not recorded. turns.jsonl has a merge conflict" in say(kernel, model, "Go").text
    assert file.read_text() == f"{HEADER}<<<<<<< HEAD\n"


def test_bad_name_gets_one_line(kernel):
    for line, cause in [
        (REPLAY, f"Make it with {RECORD}"),
        ("%truffle record absent/a.jsonl", "Make its folder first"),
        ("%truffle record .", "not a regular file"),
        ("%truffle record", "FILE"),
    ]:
        (shown,) = kernel.run(line).traceback
        assert cause in shown


def test_full_disk_is_a_warning_and_the_turn_goes_on(kernel, model, file):
    kernel.run(RECORD)
    with full_disk(kernel, len(HEADER) + 20):
        cell = say(kernel, model, "lost")
    assert "Done." in cell.text
    assert "This turn was not recorded. Cannot write turns.jsonl" in cell.text
    say(kernel, model, "kept")
    assert [line["prompt"] for line in lines_of(file) if "prompt" in line] == ["kept"]
