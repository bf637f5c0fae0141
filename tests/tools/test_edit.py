import codecs
import os
import random
from pathlib import Path

import pytest

from tests.support.size import FULL
from truffle_magic.core.errors import TruffleError
from truffle_magic.tools.edit import edit


@pytest.fixture
def edited(make, use):
    """The bytes of a file after edits, given as (old, new) pairs."""

    def edited(content, *pairs, name="a.txt", **keywords):
        make({name: content})
        before = Path(name).read_bytes()
        edits = [{"old_text": old, "new_text": new} for old, new in pairs]
        try:
            use(edit, name, edits, **keywords)
        except TruffleError:
            assert Path(name).read_bytes() == before
            raise
        return Path(name).read_bytes()

    return edited


def test_the_result_is_a_unified_diff(make, use):
    make({"a.txt": "one\ntwo\n"})
    result = use(edit, "a.txt", [{"old_text": "two", "new_text": "2"}])
    assert result.text == result.diff == "--- a.txt\n+++ a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"


def test_every_edit_is_matched_against_the_file_as_it_was(edited):
    assert edited("a b", ("b", "a"), ("a", "b")) == b"b a"


@pytest.mark.parametrize(
    ("before", "old", "new", "expected"),
    [
        (b"a\r\nb\nc\r\nd\n", "b\nc\n", "B\nC\n", b"a\r\nB\nC\r\nd\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb", "A\nB", b"A\r\nB\nc\r\nd\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nx", b"a\r\nb\r\nx"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\r\nb\r\n", "a", "a\r\nx\ny", b"a\r\nx\ny\r\nb\r\n"),
    ],
)
def test_lf_matches_any_line_end_and_new_lines_follow_the_file(before, old, new, expected, edited):
    assert edited(before, (old, new)) == expected


def test_no_byte_outside_the_match_changes(edited):
    pick = random.Random(0)
    parts = [b"\r\n", b"\r\n", b"\n", b"\r", b"\xe9", b"x", "é".encode(), b"\xef\xbb\xbf"]
    for _ in range(40 if FULL else 4):
        start, end = (b"".join(pick.choices(parts, k=20)) for _ in "ab")
        assert edited(start + b"a\r\nb" + end, ("a\nb", "c")) == start + b"c" + end


@pytest.mark.parametrize(
    ("mark", "codec", "label"),
    [
        (codecs.BOM_UTF8, "utf-8", None),
        (codecs.BOM_UTF16_LE, "utf-16-le", None),
        (codecs.BOM_UTF16_BE, "utf-16-be", None),
        (b"", "utf-16-le", "utf-16le"),
        (b"", "utf-8", "utf-8-sig"),
        (b"", "cp1252", "latin-1"),
        (b"", "cp850", "cp850"),
    ],
)
def test_the_encoding_and_its_mark_stay(mark, codec, label, edited):
    after = edited(mark + "é\r\nñ\r\n".encode(codec), ("é\nñ", "ü\nñ"), encoding=label)
    assert after == mark + "ü\r\nñ\r\n".encode(codec)


@pytest.mark.parametrize(
    ("content", "pairs", "keywords", "cause"),
    [
        ("a b", [("a", "x"), ("c", "x")], {}, "old_text of edit 2 is not in the file"),
        ("a\nb\na", [("a", "x")], {}, r"more than once \(at lines 1 and 3\)"),
        ("x\na \nb", [("a\nb", "x")], {}, r'Line 2 on differs only in spaces.*"a \\nb"'),
        ("e\u0301", [("é", "x")], {}, r"look-alike.*e\\u0301"),
        ("aaa", [("aa", "x")], {}, "more than once"),
        ("abc", [("ab", "x"), ("bc", "y")], {}, "overlaps"),
        ("a", [("", "x")], {}, "is empty"),
        ("a", [], {}, "is empty"),
        ("a", [("a", "a")], {}, "the same"),
        ("a", [("a", "\udc80")], {}, "cannot store"),
        ("a", [("a", "日")], {"encoding": "cp1252"}, "cannot store"),
        (b"caf\xe9", [("café", "x")], {}, "not UTF-8.*encoding="),
        (b"caf\xe9", [("caf", "né")], {}, "not UTF-8.*encoding="),
        (b"\xff\xfea\0b", [("a", "x")], {}, "would alter other bytes"),
        (b"a\0", [("a", "x")], {}, "binary file of 2 bytes"),
        ("abc", [("a", "x")], {"max_edit_bytes": 2}, "max_edit_bytes"),
        ('["a"]', [("a", 'f("a")')], {"name": "a.ipynb"}, "break the notebook's JSON"),
        ('["a\\n", "b"]', [("a\nb", "x")], {"name": "a.ipynb"}, "JSON on disk"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(content, pairs, keywords, cause, edited):
    with pytest.raises(TruffleError, match=cause):
        edited(content, *pairs, **keywords)


def test_a_missing_file_makes_no_folder(use):
    with pytest.raises(TruffleError, match="create it with write"):
        use(edit, "new/a.txt", [{"old_text": "a", "new_text": "b"}])
    assert os.listdir() == []
