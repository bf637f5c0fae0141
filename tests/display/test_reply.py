import re

import pytest

from tests.display.test_final import finished, reply
from truffle_magic.agent.run import Refused
from truffle_magic.core import events
from truffle_magic.core.result import Display, Result
from truffle_magic.display.final import final_output
from truffle_magic.display.transcript import Transcript

FIGURE = Display({"image/png": "A", "text/plain": "<Figure>"})
STEP = finished("bash", {"command": "probe"}, Result("rows"))


def says(text):
    return reply(events.TextDelta(text))


def table(text, kind):
    return Display({"text/html": f"<i>{text}</i>", "text/plain": text}, kind=kind)


def ended(happenings, stopped=False, alarm="", most=49):
    transcript = Transcript()
    for event in happenings:
        transcript.apply(event)
    transcript.conclude(stopped=stopped)
    if alarm:
        transcript.raise_alarm(alarm)
    return final_output(transcript, most=most)


def in_sight_and_folded(outputs):
    html = "".join(output.get("text/html", "FIGURE") for output in outputs)
    parts = html.split('<details class="truffle-fold">')
    return [" ".join(re.sub("<[^>]*>", " ", part).split()) for part in parts]


def test_the_answer_its_figure_and_the_changes_come_before_the_calls():
    plot = finished("draw", {"path": "plot()"}, Result(shown=("before", FIGURE, "after")))
    happenings = [events.Notice("Read it."), *says("Looking."), *plot, *STEP, *says("It is 4.")]
    outputs = ended([*happenings, events.Notice("Changes: made x.")], alarm="Other data.")
    assert in_sight_and_folded(outputs) == [
        "⚠ Other data. It is 4. FIGURE Changes: made x. Read it.",
        "2 calls: draw, bash Looking. ✓ draw plot() before (shown above) after ✓ bash probe rows",
    ]
    assert outputs[0]["text/plain"].startswith("Read it.\nLooking.\n✓ draw plot()\n  before\n")
    (only,) = ended(happenings, most=1)
    assert re.search("It is 4.*<img.*truffle-fold", only["text/html"], re.DOTALL)


def test_tables_for_the_user_show_and_those_that_it_only_looked_at_are_folded():
    kinds = {"peek": "value", "drawn": "display", "last": "value"}
    shown = [Result(shown=(table(text, kind),)) for text, kind in kinds.items()]
    calls = [event for each in shown for event in finished("python", {}, each)]
    in_sight, folded = in_sight_and_folded(ended([*calls, *says("See.")]))
    assert (in_sight, "peek" in folded) == ("See. drawn last", True)


def test_failures_refusals_and_the_users_messages_stay_in_sight():
    error = Display({"text/plain": "Traceback\nKeyError: '<b>'"}, kind="error")
    failed = finished("bash", {"command": "a\nb"}, Result(shown=(error,)), "failed")
    refused = finished("edit", {"path": "a"}, Refused("", "").result, "failed")
    inside = finished("agent", {"task": "t"}, Result(), inner=refused)
    happenings = [*failed, *inside, *says("First."), events.Steered("More"), *STEP, *says("Done.")]
    assert in_sight_and_folded(ended(happenings))[0] == (
        "First. You: More Done. ✗ bash a b failed: KeyError: '&lt;b&gt;' – edit a you said no"
    )


def test_a_stopped_turn_shows_where_it_stopped():
    stopped = finished("bash", {"command": "train"}, Result("epoch 3"), "interrupted")
    assert in_sight_and_folded(ended([*STEP, *says("Training."), *stopped], stopped=True)) == [
        "Training. ■ bash train [interrupted] epoch 3",
        "1 call: bash ✓ bash probe rows",
    ]


CUT = finished("bash", {}, Result(), "interrupted")
NOT_RUN = [CUT[0], events.CallEnded("1", Result("Not run."), "interrupted", ran=False)]


@pytest.mark.parametrize(
    "happenings",
    [
        [*CUT, events.Notice("It ended a process.")],
        [*CUT, *NOT_RUN],
        NOT_RUN,
        finished("agent", {}, Result(), "interrupted", inner=says("Half")[:-1]),
    ],
)
def test_a_stop_is_marked_once(happenings):
    (output,) = ended(happenings, stopped=True)
    assert [output[kind].count("[interrupted]") for kind in ("text/html", "text/plain")] == [1, 1]


def test_many_figures_stay_within_jupyterlabs_limit():
    outputs = ended([*finished("draw", {}, Result(shown=(FIGURE,) * 60)), *says("Done.")])
    assert (len(outputs), outputs[-1]["text/html"].count("<img")) == (49, 60 - 47)
