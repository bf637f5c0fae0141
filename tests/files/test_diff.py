import difflib
import random
import re
import time

import pytest

from tests.support.size import FULL
from truffle_magic.core.limits import Limits
from truffle_magic.files import diff
from truffle_magic.files.diff import unified_diff


def patched(before, patch):
    """Applies a diff, checking every line number and every line of context."""
    old, new, position = before.splitlines(True), [], 0
    for hunk in re.split(r"^@@ ", patch, flags=re.MULTILINE)[1:]:
        header, *rows = hunk.replace("\n\\ No newline at end of file", "\0").split("\n")[:-1]
        rows = [(row + "\n").replace("\0\n", "") for row in rows]
        start, size, new_start, new_size = (
            int(number or 1)
            for number in re.match(r"-(\d+),?(\d*) \+(\d+),?(\d*)", header).groups()
        )
        start -= bool(size)
        assert start >= position
        new += old[position:start]
        assert len(new) == new_start - bool(new_size)
        position = start + size
        assert old[start:position] == [row[1:] for row in rows if row[0] != "+"]
        new += [row[1:] for row in rows if row[0] != "-"]
    return "".join(new + old[position:])


@pytest.mark.parametrize("window", [3, 1000])
def test_any_diff_turns_the_old_text_into_the_new(window, monkeypatch):
    monkeypatch.setattr(diff, "_WINDOW_LINES", window)
    pick = random.Random(window)
    for _ in range(1500 if FULL else 150):
        before = after = "".join(pick.choices("abc\n\n", k=pick.randrange(80)))
        for _ in range(pick.randrange(4)):
            at, inserted = pick.randint(0, len(after)), pick.choices("ab\n", k=pick.randrange(6))
            after = after[:at] + "".join(inserted) + after[at + pick.randrange(6) :]
        assert patched(before, unified_diff("f", before, after, Limits())) == after


def test_changes_far_apart_in_a_long_file_are_small_hunks():
    before = [f"line {number}\n" for number in range(20_000)]
    after = ["first\n", *before[1:9000], *before[9002:], "last\n"]
    expected = "".join(difflib.unified_diff(before, after, "f", "f"))
    assert unified_diff("f", "".join(before), "".join(after), Limits()) == expected


def test_repeated_lines_between_two_changes_are_not_changes():
    text = "{}\n" + "0,0\n" * 5000 + "{}\n"
    patch = unified_diff("f", text.format("a", "b"), text.format("A", "B"), Limits())
    assert re.findall(r"^[-+]\w.*", patch, re.MULTILINE) == ["-a", "+A", "-b", "+B"]


def test_a_huge_change_is_cut_and_says_so():
    lines = unified_diff("f", "a\n" * 500_000, "b\n" * 500_000, Limits()).splitlines()
    assert len(lines) == 2001
    assert lines[-1].startswith("[output truncated]")


@pytest.mark.full
@pytest.mark.parametrize("row", ["0,0\n", "2020-01-02,Oslo,71.5,and a remark\n"])
def test_small_edits_at_both_ends_of_50_mb_are_quick(row):
    rows = row * (50_000_000 // len(row))
    began = time.thread_time()
    patch = unified_diff("f", f"a\n{rows}b\n", f"A\n{rows}B\n", Limits())
    assert time.thread_time() - began < 2
    assert re.findall(r"^[-+]\w.*", patch, re.MULTILINE) == ["-a", "+A", "-b", "+B"]


def test_a_huge_line_is_shown_where_it_changes():
    line = "x" * 1_000_000 + "{}" + "x" * 1_000_000
    patch = unified_diff("f", line.format("old"), line.format("new"), Limits())
    assert len(patch) < 3000
    assert re.search(r"-…x+oldx+…\n.*\n\+…x+newx+…", patch)
