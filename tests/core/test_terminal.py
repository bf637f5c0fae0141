import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tqdm import tqdm

from truffle_magic.core.terminal import compact, resolve, strip_colour

RED, BOLD, RESET = "\x1b[31m", "\x1b[1m", "\x1b[0m"
ENTER, LEAVE = "\x1b[?1049h", "\x1b[?1049l"
WATCH = (
    f"{ENTER}\x1b[22;0;0t\x1b[1;24r\x1b(B\x1b[m\x1b[4l\x1b[?7h\x1b[H\x1b[2JEvery 2.0s"
    "\x1b[3;1Hstep 0 =\x1b[3b\r\x1b[4dloss 0.0\x1b[24;100H"
    + "".join(f"\x1b[3;6H{step}\x1b[4d.{step}\x1b[24;100H" for step in "123")
    + f"\x1b[24;1H{LEAVE}\x1b[23;0;0t\r\x1b[?1l\x1b>"
)
PIECES = ["a", "bcd", "é", "\n", "\r", "\b", "\x1b[K", "\x1b[2K", "\x1b[A", "\x1b[B", RED, RESET]
PIECES += [ENTER, LEAVE, "\x1b7", "\x1b8", "\x1bM", "\x1b(0", "\x1b(B"]
PIECES += [f"\x1b[{code}" for code in ("H", "24;99H", "3d", "2J", "2b", "2X", "2;3r", *"JP@LMSTr")]
outputs = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
quick = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("plain\ttext\n", "plain\ttext\n"),
        ("a\r\nb\r\r\n", "a\nb\n"),
        ("10%\r20%\r", "20%"),
        ("longer\rab", "abnger"),
        ("longer\rab\x1b[K", "ab"),
        ("longer\x1b[2K\rab", "ab"),
        ("abcd\b\b\x1b[1K", "   d"),
        ("ab\b\b\bc", "cb"),
        ("one\ntwo\n\x1b[2Anew\n\n", "new\ntwo\n"),
        ("one\ntwo\nthree\x1b[1F\x1b[Jend", "one\nend"),
        ("a\x1b[99Ab", "ab"),
        ("abc\x1b[2Gx\x1b[2Cy", "axc y"),
        (f"{RED}red{RESET}", f"{RED}red{RESET}"),
        (f"{RED}red{RESET}\rb", f"b{RED}ed{RESET}"),
        (f"{RED}{BOLD}old\rnew{RESET}!", f"{RED}{BOLD}new{RESET}!"),
        ("a\0b\x07c\x9bd", "abcd"),
        ("\x1b]0;title\x07a\x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "alink"),
        ("\x1b]unended title\nnext", "\nnext"),
        ("\x1b[?25l\x1b(Ba\x1b[H\x1b[>4;2m", "a"),
        ("one\ntwo\n\x1b[H\x1b[2J\x1b[3Jnew\n", "new\n"),
        ("x\n" * 30 + "\x1b[H\x1b[Jnew\x1b[Hn", "x\n" * 7 + "new"),
        ("one\ntwo\x1b[2;2H\x1b[1J", "\n  o"),
        ("\x1b[2;3Ha\x1b[3db\x1b[1;1fc", "c\n  a\n   b"),
        ("=\x1b[4b|", "=====|"),
        ("abcde\x1b[2G\x1b[2X", "a  de"),
        ("abcde\x1b[2G\x1b[2P", "ade"),
        ("abc\x1b[2G\x1b[2@", "a  bc"),
        ("\x1b(0lq\x1b[2bk\x1b(Bq", "┌───┐q"),
        ("a\x1b7bc\nd\x1b8X", "aXc\nd"),
        ("a\nb\nc\x1b[2H\x1b[M\x1b[H\x1b[2L", "\n\na\nc"),
        ("a\nb\x1b[H\x1bMc", "c\na\nb"),
        ("\x1b[1;2r\x1b[3Hbar\x1b[Ha\nb\nc", "a\nb\nc\nbar"),
        (f"{ENTER}head\x1b[2;3r\x1b[2Ha\nb\nc\x1b[S", "head\nc\n"),
        (f"{ENTER}{'x' * 101}", f"{'x' * 100}\nx"),
        (f"before\n{WATCH}after\n", "before\nEvery 2.0s\n\nstep 3 ====\nloss 0.3\nafter\n"),
        ("cut \x1b[3", "cut "),
        ("cut \x1b", "cut "),
    ],
)
def test_output_resolves_as_a_terminal_shows_it(raw, shown):
    assert resolve(raw) == shown


def test_nested_tqdm_bars_leave_only_the_outer_one():
    file = io.StringIO()
    for _ in tqdm(range(3), "outer", file=file, mininterval=0):
        for _ in tqdm(range(3), "inner", file=file, mininterval=0, leave=False):
            pass
    (line,) = resolve(file.getvalue()).strip().splitlines()
    assert line.startswith("outer: 100%")


@pytest.mark.parametrize(
    "raw",
    [
        "x" * 1_000_000 + "\ry" * 20_000,
        f"{RED}a{RESET}b" * 20_000 + "\ry" * 20_000,
        f"{RED}{BOLD}a\x1b[K" * 20_000,
        "\x1b[999999999Cx\n" * 100,
        "x\x1b[999999b\x1b[999;999H\x1b[999999L\n" * 1000,
        "\x1b]" * 50_000,
        "\x1b[" + "1" * 100_000 + "A",
    ],
    ids=range(7),
)
def test_awkward_output_does_not_blow_up(raw):
    assert len(resolve(raw)) <= 50 * len(raw)


@pytest.mark.parametrize("count", [399, 402, 1200, 1201, 9999])
def test_long_output_keeps_every_line(count):
    lines = "".join(f"{number}\n" for number in range(count))
    assert resolve(f"old\rnew\n{lines}x\n\x1b[Ay\n") == f"new\n{lines}y\n"


def test_strip_colour_leaves_the_text():
    assert strip_colour(f"{RED}a\x1b[38;5;9mb\x1b[m [31m") == "ab [31m"


@quick
@given(
    st.lists(st.sampled_from([*PIECES, "\x1b", "[", "]", "3", "m"]) | st.integers(0, 255).map(chr))
)
def test_only_text_and_colours_remain(pieces):
    shown = resolve("".join(pieces))
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", strip_colour(shown))
    assert resolve(shown) == shown


@quick
@given(outputs, outputs)
def test_compacting_changes_nothing_that_follows(before, after):
    assert strip_colour(resolve(f"{compact(before)}{after}")) == strip_colour(
        resolve(f"{before}{after}")
    )
