"""Files of each version, which make_fixtures.py made with a scripted model, must always open."""

import shutil

import pytest

from tests.store.support import (
    FILE,
    FIXTURES,
    REPLAY,
    ask,
    lines_of,
    replayed,
    say,
    set_env,
    start_afresh,
)
from tests.support.model import WIRE_MODELS


@pytest.mark.parametrize("version", [1, pytest.param(4, marks=pytest.mark.full)])
def test_recording_replays(kernel, tmp_path, version):
    shutil.copy(FIXTURES / f"recording-v{version}.jsonl", tmp_path / FILE)
    assert "Skipped" not in kernel.run(f"{REPLAY} --strict").text
    for prompt, shown, error in [
        ("Work it out", "It is 42.", "None"),
        ("Go on", "A second try.", "None"),
        ("Go on", "cut short by the model's token limit", "None"),
        ("Fail", "recorded as failed", "HTTP 400"),
        ("Overspend", "Not run.", "max_tokens = 10"),
        ("Stop", "Half a", "Operation aborted"),
    ]:
        cell = ask(kernel, prompt)
        assert shown in cell.text
        assert error in str(cell.error)
    assert kernel.value("total") == 42
    assert {path.name for path in tmp_path.iterdir()} == {FILE, "answer.txt"}


def test_a_turn_added_to_an_older_recording_gets_its_own_header(kernel, model, tmp_path):
    path = shutil.copy(FIXTURES / "recording-v1.jsonl", tmp_path / FILE)
    kernel.run(f"{REPLAY} --record-new")
    say(kernel, model, "Something new", "New.")
    assert [line["version"] for line in lines_of(path) if "truffle" in line] == [1, 4]
    start_afresh(kernel, REPLAY)
    assert replayed(ask(kernel, "Something new")) == "New."
    assert "A second try." in replayed(ask(kernel, "Go on"))


@pytest.mark.parametrize("version", [1, pytest.param(2, marks=pytest.mark.full)])
def test_conversation_resumes(kernel, model, tmp_path, version):
    (folder := tmp_path / "truffle/conversations").mkdir(parents=True)
    shutil.copy(FIXTURES / f"conversation-v{version}.jsonl", folder)
    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path)
    resumed = kernel.run(f"%truffle resume conversation-v{version}").text
    assert resumed.startswith("Resumed 6 turns, up to 'Stop'.")
    assert "Skipped" not in resumed
    for wire in WIRE_MODELS:
        say(kernel, model, "And now?", flags=f"-m {wire}")
    assert model.requests[0].prompt.startswith("Summary of the conversation so far:\nThe answer")
    assert model.requests[0].results == ["42", "Not run.\n[interrupted]"]
    kernel.run("%truffle restore")
    assert "A first try." in kernel.run("%truffle history").text
