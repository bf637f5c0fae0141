import re

import pytest

from tests.store.support import RECORD, REPLAY, ask, start_afresh
from tests.support.model import call, error
from tests.support.saved_notebooks import code_cell

KEY = "sk-9fQ2xLm7Vb4TzR8cWn1Yd"
NONE_ENTERED = "No key was entered, so OPENAI_API_KEY is as it was.\n"
CURRENT_KEY = "__import__('os').environ['OPENAI_API_KEY']"


def test_key_reaches_the_provider_and_no_output_or_history(any_kernel, model, tmp_path):
    kernel = any_kernel
    kernel.run(f"%env JUPYTER_DATA_DIR={tmp_path}")
    cell = kernel.start("%truffle login anthropic")
    assert cell.wait_for_input() == "ANTHROPIC_API_KEY: "
    assert cell.input_request["content"]["password"]
    cell.answer(f" {KEY}\n")
    assert "ANTHROPIC_API_KEY is set" in cell.wait().text
    model.reply(call("bash", command="echo $ANTHROPIC_API_KEY"))
    model.reply("ok")
    kernel.run("%%agent -m anthropic:mock\nGo")
    for code in ("%history -t -o", "%truffle history", "%config Truffle", "print(globals())"):
        assert kernel.run(code).status == "ok"
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert model.requests[1].results == ["[masked:ANTHROPIC_API_KEY]"]
    (saved,) = tmp_path.rglob("conversations/*.jsonl")
    assert KEY not in str([kernel.messages, kernel.log, saved.read_text(), model.requests[1].body])


def test_provider_defaults_to_that_of_the_model(kernel):
    cell = kernel.start("%truffle login")
    cell.answer(KEY)
    assert cell.wait().status == "ok"
    assert kernel.value(CURRENT_KEY) == KEY


@pytest.mark.full
def test_short_key_is_masked_even_once_it_is_replaced(start_kernel, model, tmp_path):
    kernel = start_kernel()
    kernel.run(f"%env JUPYTER_DATA_DIR={tmp_path}\n%truffle record tape.jsonl")
    for key in ("zq7", "elevenchars"):
        kernel.start("%truffle login openai").answer(key)
    model.reply(error(401, "Incorrect keys: elevenchars, zq7."))
    masks = "[masked:OPENAI_API_KEY], [masked:OPENAI_API_KEY]"
    assert masks in kernel.run("%%agent\nGo").error
    files = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    assert not re.search("elevenchars|zq7", str([kernel.messages, kernel.log, files]))


def test_enter_alone_or_a_run_with_no_user_goes_on(kernel, model):
    cell = kernel.start("%truffle login openai")
    cell.answer("")
    assert (cell.wait().status, cell.text) == ("ok", NONE_ENTERED)
    cell = kernel.run("%truffle login anthropic", allow_stdin=False)
    assert (cell.status, "no one to ask" in cell.text) == ("ok", True)
    assert kernel.value(CURRENT_KEY) == model.env["OPENAI_API_KEY"]


@pytest.mark.parametrize("replay_comes", ["first", "later"])
def test_notebook_that_replays_asks_only_if_the_user_insists(
    kernel, model, save_notebook, replay_comes
):
    model.reply("Recorded.")
    kernel.run(RECORD)
    ask(kernel)
    start_afresh(kernel, REPLAY if replay_comes == "first" else "pass")
    save_notebook(code_cell("a", "%truffle login"), code_cell("b", REPLAY))
    assert "replays turns.jsonl, which needs no key" in kernel.run("%truffle login", "a").text
    again = kernel.start("%truffle login", "a")
    again.answer("")
    assert again.wait().text == NONE_ENTERED


@pytest.mark.parametrize(("typed", "message"), [("my key", "no spaces"), ("ké", "ASCII")])
def test_bad_key_leaves_the_old_one(kernel, model, typed, message):
    cell = kernel.start("%truffle login openai")
    cell.answer(typed)
    (line,) = cell.wait().traceback
    assert message in line
    assert kernel.value(CURRENT_KEY) == model.env["OPENAI_API_KEY"]


def test_interrupt_at_the_prompt_leaves_the_old_key(kernel, model):
    cell = kernel.start("%truffle login openai")
    cell.wait_for_input()
    kernel.interrupt()
    assert len(cell.wait().traceback) == 1
    assert kernel.value(CURRENT_KEY) == model.env["OPENAI_API_KEY"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nope", "no provider named 'nope'"),
        ("local", "needs no key"),
        (KEY, "Keep keys out of cells"),
    ],
)
def test_login_that_cannot_ask_says_why_and_repeats_no_key(kernel, words, message):
    (line,) = kernel.run(f"%truffle login {words}", allow_stdin=False).traceback
    assert message in line
    assert KEY not in line


def test_login_asks_once_the_replay_is_off(kernel, model, save_notebook):
    model.reply("Recorded.")
    kernel.run(RECORD)
    ask(kernel)
    save_notebook(code_cell("a", REPLAY))
    start_afresh(kernel, REPLAY)
    cell = kernel.start(
        '%truffle replay off\n%config Truffle.model = "anthropic:NAME"\n%truffle login'
    )
    cell.answer(KEY)
    assert "ANTHROPIC_API_KEY is set" in cell.wait().text
