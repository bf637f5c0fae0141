import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.size import FULL
from truffle_magic.core.limits import Limits
from truffle_magic.core.text import head, tail


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("a\nb\n", "a\nb\n", "a\nb\n"),
        ("a\nb\nc", "a\nb\n", "b\nc"),
        ("a\nb\nc\n", "a\nb\n", "b\nc\n"),
        ("1234\n56789\n", "1234\n", "56789\n"),
        ("123\n567\n901\n", "123\n567\n", "567\n901\n"),
        ("0123456789\n", "01234567", "3456789\n"),
        ("日本語", "日本", "本語"),
    ],
)
def test_whole_lines_are_kept_where_one_fits(text, start, end):
    limits = Limits(max_result_lines=2, max_result_bytes=8)
    assert (head(text, limits), tail(text, limits)) == (start, end)


@settings(derandomize=True, database=None, deadline=None, max_examples=100 if FULL else 10)
@given(st.text("aé😀\n"), st.integers(1, 4), st.integers(4, 20))
def test_a_cut_fits_and_only_cuts_what_does_not(text, lines, size):
    def fits(part):
        return len(part.encode()) <= size and len(part.splitlines()) <= lines

    limits = Limits(max_result_lines=lines, max_result_bytes=size)
    for cut, is_part in ((head, text.startswith), (tail, text.endswith)):
        kept = cut(text, limits)
        assert fits(kept)
        assert is_part(kept)
        assert (kept == text) == fits(text)
        assert kept or not text
