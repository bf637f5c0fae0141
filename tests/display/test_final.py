import json
from html.parser import HTMLParser

import pytest

from truffle_magic.core import events
from truffle_magic.core.result import Result
from truffle_magic.core.tool import tool
from truffle_magic.display.ansi import coloured
from truffle_magic.display.final import final_output
from truffle_magic.display.frames import Frames, status_line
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
