import json
import re
from html.parser import HTMLParser

import pytest

from truffle_magic.agent.run import Refused
from truffle_magic.core import events
from truffle_magic.core.result import Display, Result
from truffle_magic.core.tool import tool
from truffle_magic.display.ansi import coloured
from truffle_magic.display.final import final_output
from truffle_magic.display.frames import Frames, question, status_line
from truffle_magic.display.transcript import Transcript
from truffle_magic.tools import built_in_tools

HOSTILE = "</pre></code><script>x</script><img src=//a onerror=x> [a](javascript:x) ![a](//a/b.png)"


def reply(*deltas):
    return [events.RequestStarted(), *deltas, events.ReplyEnded(None)]


def finished(name, arguments, result, outcome="success", inner=()):
    steps = [events.SubAgentEvent("1", event) for event in inner]
    traits = built_in_tools().get(name, tool(len)).traits
    started = events.CallStarted("1", name, arguments, traits)
    return [started, *steps, events.CallEnded("1", result, outcome)]


def record(happenings):
    transcript = Transcript()
    for event in happenings:
        transcript.apply(event)
    (output,) = final_output(transcript)
    return output


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@pytest.mark.parametrize(
    "happenings",
    [
        reply(events.TextDelta(HOSTILE)),
        reply(events.TextDelta(f'```"><script>\n{HOSTILE}\n```')),
        reply(events.ThinkingDelta(HOSTILE)),
        [events.Notice(HOSTILE)],
        [events.Steered(HOSTILE)],
        finished(HOSTILE, {HOSTILE: HOSTILE}, Result(HOSTILE)),
        finished("python", {"code": f"{HOSTILE}\n'{HOSTILE}'"}, Result(f"\x1b[31m{HOSTILE}")),
        finished("edit", {"path": HOSTILE}, Result(diff=f"+{HOSTILE}\n-{HOSTILE}")),
        finished("agent", {"task": HOSTILE}, Result(), inner=reply(events.TextDelta(HOSTILE))),
    ],
)
def test_text_from_anywhere_stays_text(happenings):
    for tag, attributes in Tags(record(happenings)["text/html"]).found:
        assert tag not in ("script", "img")
        assert not attributes.get("href", "").startswith("javascript")


def test_characters_that_disguise_a_command_are_spelt_out():
    output = record(finished("bash", {"command": "rm a\rls \u202e"}, Result()))
    assert r"rm a\rls \u202e" in output["text/html"]


def test_each_outcome_differs_in_more_than_colour():
    outcomes = ["success", "failed", "interrupted"]
    headings = [record(finished("ls", {}, Result(), each))["text/plain"] for each in outcomes]
    assert headings == ["✓ ls", "✗ ls failed", "■ ls [interrupted]"]


def test_discarded_reply_is_not_doubled():
    deltas = [events.TextDelta("Hel"), events.ReplyDiscarded(), events.TextDelta("Hello")]
    assert record(reply(*deltas))["text/plain"] == "Hello"


@pytest.mark.parametrize("line", ["plain words\n", "<&>\n", "\x1b[31ma\x1b[32mb\n", "日本語\n"])
@pytest.mark.parametrize("calls", [50, 500])
def test_record_of_many_full_calls_stays_under_a_megabyte(line, calls):
    result = Result(line * (50_000 // len(line)))
    output = record(finished("bash", {"command": "run"}, result) * calls)
    assert len(json.dumps(output, ensure_ascii=False).encode()) < 1_000_000
    assert output["text/plain"].count("✓ bash") == calls


def test_live_frames_stay_small_and_send_a_settled_call_once():
    transcript = Transcript()
    frames, sealed = Frames(transcript), ""
    for n in range(100):
        for event in finished("bash", {"command": f"step-{n}-"}, Result("line\n" * 5_000)):
            transcript.apply(event)
        while (frame := frames.next()).final:
            sealed += frame.body.html
        assert len(frame.body.html) < 20_000
    assert [(sealed + frame.body.html).count(f"step-{n}-") for n in range(100)] == [1] * 100


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("\x1b[1;31ma\x1b[0mb", '<span class="ansi-bold ansi-red-fg">a</span>b'),
        ("\x1b[38;5;196ma", '<span style="color:rgb(255, 0, 0)">a</span>'),
        ("\x1b[48;2;1;2;3ma\x1b[49mb", '<span style="background-color:rgb(1, 2, 3)">a</span>b'),
        ("\x1b[38ma\x1b[;;mb", "ab"),
    ],
)
def test_colours_become_the_themes_classes(text, html):
    assert coloured(text) == html


def test_status_line_moves_each_second_however_old_the_run_is():
    lines = [status_line("Running", seconds, "", "").text for seconds in (3725, 3726)]
    assert lines == ["Running · 1 h 02 min 05 s", "Running · 1 h 02 min 06 s"]


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"$x^2$, \(a_1 * b_2 * c\) and \[x\]", [r"\(x^2\)", r"\(a_1 * b_2 * c\)", r"\[x\]"]),
        ("So:\n$$\na\n- b\n=\nc\n$$\nthen", ["\\[\na\n- b\n=\nc\n\\]"]),
        ("The $n$th costs $5, so $2 + n$.", [r"\(n\)", r"\(2 + n\)"]),
        ("$a<b$ $<script>$", [r"\(a&lt;b\)", r"\(&lt;script&gt;\)"]),
        ("from $5 to $9, $5-$9, **$5**/**$9**, 5$ or 9$, $5 (in US$)", []),
        (r"$HOME/$USER, $A/${B}, `$x$` and \$x\$", []),
        ("```\n$$x$$\n```", []),
    ],
)
def test_maths_is_typeset_and_prices_are_not(text, formulas):
    html = record(reply(events.TextDelta(text)))["text/html"]
    assert re.findall(r'mathjax_process">([^<]*)', html) == formulas


@pytest.mark.parametrize("kind", ["image/png", "application/vnd.plotly.v1+json"])
def test_many_figures_stay_in_order_within_jupyterlabs_limit(kind):
    shown = [item for n in range(60) for item in (f"c{n}", {kind: "A", "text/plain": f"f{n}"})]
    transcript = Transcript()
    for event in [*finished("plot", {}, Result(shown=tuple(shown))), events.Notice("End")]:
        transcript.apply(event)
    outputs = final_output(transcript)
    text = "\n".join(output["text/plain"] for output in outputs)
    html = "".join(output.get("text/html", "") for output in outputs)
    assert len(outputs) == 49
    assert re.findall(r"\b[cf]\d+|End", text) == [
        *(c + str(n) for n in range(60) for c in "cf"),
        "End",
    ]
    assert html.count("<img" if kind == "image/png" else "is left out here") == 60 - 24


def test_a_chart_shows_live_once_its_call_has_ended_and_an_image_at_its_size():
    chart = {"application/vnd.plotly.v1+json": {}}
    retina = Display({"image/png": "A"}, {"image/png": {"width": 20, "height": '"><b>'}})
    frames = Frames(transcript := Transcript())
    for event in finished("plot", {}, Result(shown=(retina, chart, "after"))):
        transcript.apply(event)
    first, second, third = (frames.next().body for _ in range(3))
    assert '<img alt="A figure" width="20" src=' in first.html
    assert (second, third.text) == (chart, "  after")


def test_a_question_shows_every_argument():
    arguments = {"path": "a" * 200, "old": "x", "new": "y\nz", "everywhere": True}
    transcript = Transcript()
    transcript.apply(finished("edit", arguments, Result())[0])
    transcript.show_progress(["1"], Result(diff="-x\n+y\n+z", asking=True))
    for shown in ("a" * 200, 'old="x"', "new: see the diff", "everywhere=true", "+z"):
        assert shown in question(transcript)


def test_a_refusal_is_no_failure_and_keeps_its_diff():
    result = Refused("too soon", "-x\n+y").result
    output = record(finished("edit", {"path": "a"}, result, "failed"))
    assert output["text/plain"] == "– edit a you said no\n  -x\n  +y\n  too soon"
    assert "failed" not in output["text/html"]


def test_a_message_typed_during_the_turn_shows_where_it_joined():
    happenings = [
        *finished("ls", {}, Result()),
        events.Steered("Use b"),
        *reply(events.TextDelta("OK")),
    ]
    assert record(happenings)["text/plain"] == "✓ ls\nYou: Use b\nOK"
