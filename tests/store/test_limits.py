"""Input that is too deep or too damaged is refused at a stated limit, and holds up no stop."""

import json

import psutil
import pytest

from tests.store.support import FILE, FIXTURES, RECORD, REPLAY, ask, say, set_env, start_afresh
from tests.support.model import call
from tests.support.waiting import wait_until

FULL_ONLY = pytest.mark.full


def nested(depth):
    return "[" * depth + "]" * depth


def released(kind):
    return (FIXTURES / f"{kind}-v1.jsonl").read_text()


@pytest.fixture(params=["recording", "conversation"])
def open_with(request, kernel, tmp_path):
    """Opens a file of the release that has some more text at its end."""
    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path)
    path, line = tmp_path / FILE, REPLAY
    if request.param == "conversation":
        path, line = tmp_path / "truffle/conversations/old.jsonl", "%truffle resume old"
        path.parent.mkdir(parents=True)

    def open_with(text):
        path.write_text(released(request.param) + text)
        return kernel.run(line)

    return open_with


@pytest.mark.parametrize(
    "wire", ["openai-chat", *(pytest.param(w, marks=FULL_ONLY) for w in ("openai", "anthropic"))]
)
def test_deep_arguments_are_refused_and_the_turn_is_recorded_and_replays(kernel, model, wire):
    depths = [65, 300, 700, 950, 50_000]
    kernel.run(RECORD)
    model.reply(*(call("ls", f'{{"path": {nested(depth)}}}') for depth in depths))
    recorded = say(kernel, model, "Go", "Went on.", flags=f"-m {wire}:mock")
    assert "not recorded" not in recorded.text
    told = ["the limit is 64 levels" in result for result in model.requests[-1].results]
    assert told == [True] * len(depths)
    assert "Skipped" not in start_afresh(kernel, f"{REPLAY} --strict").text
    assert "Went on." in ask(kernel).text


def test_deep_arguments_that_the_release_recorded_still_replay(kernel, tmp_path):
    arguments = {"path": json.loads(nested(450))}
    steps = [
        {"type": "turn", "prompt": "Deep", "occurrence": 1, "model": "scripted"},
        {"type": "reply", "calls": [{"name": "ls", "arguments": arguments}]},
        {"type": "result", "call": "1.1", "outcome": "refused", "text": "Too deep."},
        {"type": "reply", "text": "Went on."},
        {"type": "end", "outcome": "success"},
    ]
    (tmp_path / FILE).write_text(released("recording") + "\n".join(map(json.dumps, steps)))
    kernel.run(REPLAY)
    assert "Went on." in ask(kernel, "Deep").text


def test_file_past_a_limit_is_refused_and_one_with_a_few_bad_lines_opens(open_with):
    for line, times, refusal in [
        ("{", 3_000_000, "has over 100,000 damaged lines"),
        ("{}", 3_000_000, "has over 100,000 damaged lines"),
        ("", 30_000_000, "has over 1,000,000 blank lines"),
        (nested(700), 1_000, "nested too deeply: the limit is 500 levels"),
        ("[" * 100_000, 10, "nested too deeply: the limit is 500 levels"),
    ]:
        error = open_with(f"{line}\n" * times).error
        assert error.startswith("TruffleError")
        assert refusal in error
    opened = open_with("{\n\n{}\n[]\n")
    assert "Skipped a torn or damaged" in opened.text
    assert opened.text.startswith(("Resumed 6 turns", f"Replaying {FILE} (replies: openai-chat"))


def test_stop_does_not_wait_for_a_long_recording(kernel, tmp_path, press):
    """The file ends in a conflict, which a cell that read all of it would report."""
    kernel.run(RECORD)
    step = '{"type": "reply"}\n'
    (tmp_path / FILE).write_text(released("recording") + step * 3_000_000 + ">>>>>>> main\n")
    cell = kernel.start("%%agent\nGo")

    def is_open():
        return any(file.path.endswith(FILE) for file in psutil.Process(kernel.pid).open_files())

    wait_until(is_open, "the reading to begin")
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    wait_until(lambda: not is_open(), "the reading to end", timeout=3)
