import os
import random
import re

import pytest

from tests.support.size import FULL
from truffle_magic.core.errors import TruffleError
from truffle_magic.files import decoding as text
from truffle_magic.files import search
from truffle_magic.tools.grep import grep


@pytest.fixture
def lines(use):
    return lambda *args, **keywords: use(grep, *args, **keywords).text.splitlines()


def test_matches_are_path_line_and_text(make, lines):
    make({"a.py": "one\nTwo\nf(x)", "src/b.md": "two\n"})
    assert lines("two") == ["src/b.md:1: two"]
    assert lines("two", ignore_case=True) == ["a.py:2: Two", "src/b.md:1: two"]
    assert lines("wo$", glob="*.py") == lines("wo$", "a.py") == ["a.py:2: Two"]
    assert lines("f(x", literal=True) == lines("F(X", literal=True, ignore_case=True)
    assert lines("f(x", literal=True) == ["a.py:3: f(x)"]
    assert lines("three") == ["No lines match."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_marks_and_line_ends_do_not_hide_a_match(encoding, end, make, lines):
    make({"a": f"café{end}x{end}café{end}".encode(encoding)})
    assert lines("^café$") == ["a:1: café", "a:3: café"]


def test_a_legacy_code_page_is_named_where_it_matters(make, lines):
    make({"a": "café\nplain\n".encode("cp1252")})
    assert lines("plain") == ["a:2: plain"]
    assert lines("caf")[0] == "a:1: caf�"
    for pattern in ("caf", "café", "^é|^x"):
        assert lines(pattern)[1].startswith("Not UTF-8")


@pytest.mark.parametrize(
    "pattern", ["ab", "ab|x b", "^a+$", r"a\s+b", r"\Ab", r"a(?!\s)", r"b\Z", "^$", ""]
)
def test_any_chunking_finds_what_a_plain_search_finds(pattern, make, lines, monkeypatch):
    pick = random.Random(pattern)
    for _ in range(60 if FULL else 6):
        monkeypatch.setattr(text, "CHUNK_BYTES", pick.choice([1, 4, 16, 999]))
        content, context = "".join(pick.choices("aab x\n\n", k=60)), pick.randrange(4)
        make({"f": content})
        rows = dict(enumerate(content.splitlines(), 1))
        hits = [number for number, row in rows.items() if re.search(pattern, row)]
        expected = [
            f"f:{number}: {row}" if number in hits else f"f-{number}- {row}"
            for number, row in rows.items()
            if any(abs(number - hit) <= context for hit in hits)
        ]
        found = [row for row in lines(pattern, context=context) if row != "--"]
        assert found == (expected or ["No lines match."])


@pytest.mark.parametrize("pattern", ["ab", "^ab", "ab$", r"\bab\b", "(?<=a)b", "b.*"])
def test_the_pieces_of_a_long_line_hide_and_invent_no_match(pattern, make, lines, monkeypatch):
    for owner, name, size in (
        (search, "LONG_LINE", 8),
        (search, "OVERLAP", 4),
        (text, "CHUNK_BYTES", 5),
    ):
        monkeypatch.setattr(owner, name, size)
    pick = random.Random(pattern)
    rows = [
        "".join(pick.choices(["x", "x", "x", " ", "ab"], k=pick.randrange(25))) for _ in range(90)
    ]
    make({"f": "\n".join(rows)})
    found = [int(row.split(":")[1]) for row in lines(pattern) if row.startswith("f:")]
    assert found == [number for number, row in enumerate(rows, 1) if re.search(pattern, row)]


@pytest.mark.parametrize("pattern", ["needle", "ne+dle"])
def test_the_excerpt_of_a_huge_line_holds_the_match(pattern, make, lines):
    make({"a.json": "[" + '"hay", ' * 720_000 + '"needle", 1]'})
    match, note = lines(pattern)
    assert match.startswith("a.json:1: …")
    assert match.endswith('"needle", 1]')
    assert len(match) < 520
    assert note.startswith("[output truncated] Lines are cut to 500")


def test_a_miss_in_a_huge_line_admits_its_doubt(make, lines):
    make({"a": "first" + " " * 200_000 + "last"})
    assert lines("first.*last")[1].startswith("Searched in pieces")
    assert lines("absent") == ["No lines match."]


def test_the_limits_end_the_search_and_say_so(make, lines):
    make({"a": "hit\nx\nx\nx\n" * 3})
    assert len(lines("hit", max_grep_matches=3)) == 3
    for limit in ({"max_grep_matches": 2}, {"max_result_bytes": 20}, {"max_result_lines": 2}):
        *shown, note = lines("hit", **limit)
        assert shown == ["a:1: hit", "a:5: hit"]
        assert note.startswith("[output truncated] The first 2 matches")
    assert lines("hit", context=1, max_grep_matches=1)[:-1] == ["a:1: hit", "a-2- x"]


def test_context_never_crowds_out_the_match(make, lines):
    make({"a": ("x" * 400 + "\n") * 3000 + "hit\n"})
    assert "a:3001: hit" in lines("hit", context=10**9)


def test_a_pipe_and_a_binary_file_are_skipped(make, lines):
    os.mkfifo("pipe")
    make({"a.bin": b"hit\0bin", "b.txt": "hit"})
    assert lines("hit") == ["b.txt:1: hit"]
    assert lines("bin")[1].startswith("Skipped as binary: a.bin.")
    assert lines("hit", "a.bin")[0].startswith("a.bin is a binary file of 7 bytes.")


def test_nested_repeats_over_a_long_word_finish(make, lines):
    make({"a": "a" * 200})
    assert lines(r"(\w+\s?)+;")[0] == "No lines match."


def test_a_line_that_times_out_is_named_and_the_rest_are_searched(make, lines):
    make({"a": "a" * 80 + "!\naa\n"})
    match, note = lines("^(a|aa)+$")
    assert match == "a:2: aa"
    assert note.startswith("The pattern timed out on: a:1.")


@pytest.mark.full
def test_a_pattern_that_keeps_timing_out_is_given_up(make, lines):
    make({"a": ("a" * 80 + "!\n") * 10_000})
    assert lines("^(a|aa)+$")[-1] == "[output truncated] The search was given up."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "f(x"}, "literal=true"),
        ({"pattern": "(" * 5000}, "not a valid"),
        ({"pattern": "a\nb"}, "one line"),
        ({"pattern": "a{99999999}"}, "repeats"),
        ({"pattern": "((a{999}){999}){999}"}, "repeats"),
        ({"pattern": "a", "context": -1}, "0 or more"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, cause, lines):
    with pytest.raises(TruffleError, match=cause):
        lines(**arguments)


@pytest.mark.parametrize("pattern", ["caf\xe9", "cafe\u0301", "CAF\xc9", "caf[\xe9\xe8]$"])
def test_accents_match_however_they_are_stored(make, use, pattern):
    far = "o\u0308" * 40_000
    make({"a": "caf\xe9\ncafe\n", "b": "cafe\u0301\n", "c": f"{far} cafe\u0301\n"})
    a, b, c, _ = use(grep, pattern, ignore_case=pattern.isupper()).text.splitlines()
    assert (a, b) == ("a:1: caf\xe9", "b:1: cafe\u0301")
    assert c.endswith(" cafe\u0301")
