"""Files that 0.1.0 wrote open whole, and its recordings still get the results that they hash."""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.released.project import enter_project
from tests.store.support import FIXTURES, ask, lines_of, set_env

TOOLS = Path(__file__).with_name("tools-0.1.0.jsonl")
CONVERSATION = FIXTURES / "conversation-v1.jsonl"
DIGESTS = {
    CONVERSATION: "11ad4fa6898e1e0a4f7b5c606a556babcd447f69857dada9f75fbf3e2ff1af0d",
    FIXTURES / "recording-v1.jsonl": (
        "b86e50588dd2d60d31612f25ab930880848800ba1bd9fc8f329313570c50bac7"
    ),
    TOOLS: "3666eb2fb9b1a50434e618c7f8468bccabe243a036c4849613d1775a47c8ccc7",
}
PROMPTS = [line["prompt"] for line in lines_of(TOOLS) if "prompt" in line]


@pytest.mark.parametrize("path", DIGESTS, ids=lambda path: path.name)
def test_file_is_byte_for_byte_what_the_release_wrote(path):
    assert hashlib.sha256(path.read_bytes()).hexdigest() == DIGESTS[path]


@pytest.mark.parametrize("prompt", PROMPTS)
def test_tools_give_the_recorded_results(kernel, model, tmp_path, prompt):
    shutil.copy(TOOLS, tmp_path)
    assert "Skipped" not in kernel.run(f"%truffle replay {TOOLS.name} --strict").text
    enter_project(kernel, tmp_path / "project", prompt)
    cell = ask(kernel, prompt)
    assert cell.error is None, cell.text
    assert "Done." in cell.text
    assert model.requests == []


def test_a_result_that_differs_is_noticed(kernel, tmp_path):
    shutil.copy(TOOLS, tmp_path)
    kernel.run(f"%truffle replay {TOOLS.name} --strict")
    enter_project(kernel, tmp_path / "project", "delegate")
    (tmp_path / "project/data/train.csv").write_text("id,price\n")
    assert "The result of read differs" in ask(kernel, "delegate").error


def test_every_message_of_the_saved_conversation_is_shown(kernel, tmp_path):
    (folder := tmp_path / "truffle/conversations").mkdir(parents=True)
    shutil.copy(CONVERSATION, folder)
    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path)
    assert "Skipped" not in kernel.run(f"%truffle resume {CONVERSATION.stem}").text
    shown = kernel.run("%truffle history").text
    kernel.run("%truffle restore")
    shown += kernel.run("%truffle history").text
    messages = [line["message"] for line in lines_of(CONVERSATION) if "message" in line]
    parts = [part for message in messages for part in message["parts"]]
    texts = [part.get("content") for part in parts if part["part_kind"] != "thinking"]
    lines = [line for text in texts if isinstance(text, str) for line in text.splitlines()]
    assert len(lines) > 15
    assert [line for line in lines if line not in shown] == []
