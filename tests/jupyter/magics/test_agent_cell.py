import pytest

from tests.support.model import call, error, hold, think


def test_agent_runs_a_real_tool_and_shows_its_output_and_the_answer(any_kernel, model):
    model.reply("Looking.", call("bash", command="echo $((6 * 7))"))
    model.reply("It is **42**.")
    cell = any_kernel.run("%%agent\nWhat is it?")
    assert cell.status == "ok"
    assert cell.text.strip() == "Looking.\n✓ bash echo $((6 * 7))\n  42\nIt is **42**."
    assert "<strong>42</strong>" in cell.html
    assert model.requests[1].results == ["42"]


def test_output_shows_while_the_model_is_still_writing(kernel, model):
    model.reply("first half", gate := hold(), " and second")
    cell = kernel.start("%%agent\nGo")
    cell.wait_for("first half")
    assert cell.buttons == ["Stop"]
    gate.release()
    assert cell.wait().text.strip() == "first half and second"


def test_ended_cell_holds_one_static_record_and_no_widget(kernel, model):
    model.reply(think("Let me see."), "Done.")
    cell = kernel.run("%%agent\nGo")
    (output,) = cell.outputs
    assert set(output["data"]) == {"text/html", "text/plain"}
    assert output["metadata"]["truffle"]["usage"]["requests"] == 1
    assert '<details class="truffle-thinking">' in cell.html
    assert cell.buttons == []


def test_no_widget_is_made_without_a_user(kernel, model):
    model.reply("Done.")
    cell = kernel.run("%%agent\nGo", allow_stdin=False)
    assert "comm_open" not in [message["msg_type"] for message in cell.messages]


def test_conversation_lasts_until_it_is_reset(kernel, model):
    for text in ("one", "two", "three"):
        model.reply(f"reply {text}")
    kernel.run("%%agent\nprompt one")
    kernel.run("%%agent\nprompt two")
    history = kernel.run("%truffle history").text
    kernel.run("%truffle reset")
    kernel.run("%%agent\nprompt three")
    assert "reply one" in model.requests[1].text
    assert "user: prompt two" in history
    assert "assistant: reply two" in history
    assert "reply one" not in model.requests[2].text


@pytest.mark.parametrize(
    "prompt",
    [
        "{x} $x {'a': 1} {",
        ">>> x\n... y",
        "  indented\n\nwhy?",
        "!ls\n%time '''\"\\n",
        "é 😀 \u2028.",
    ],
)
def test_prompt_reaches_the_model_as_typed(kernel, model, prompt):
    model.reply("ok")
    kernel.run("x = 5")
    kernel.run(f"%%agent\n{prompt}\n")
    assert model.requests[0].messages[-1].text.endswith(prompt)


def test_words_on_the_magic_line_are_part_of_the_prompt(kernel, model):
    model.reply("ok")
    kernel.run("x = 5")
    kernel.run("%%agent --tools ls what's {x} or $x?")
    assert model.requests[0].messages[-1].text.endswith("what's {x} or $x?")
    assert model.requests[0].tools == ["ls"]


def test_task_of_an_earlier_cell_keeps_running(kernel, model, tmp_path):
    kernel.run(
        "import asyncio, os\n"
        "async def answer():\n"
        "    while not os.path.exists('ping'): await asyncio.sleep(0.01)\n"
        "    open('pong', 'w').close()\n"
        "task = asyncio.ensure_future(answer())"
    )
    model.reply(call("bash", command="touch ping; until [ -e pong ]; do sleep 0.01; done"))
    model.reply("ok")
    assert kernel.run("%%agent\nGo").status == "ok"


def test_own_functions_become_tools_and_get_the_signal(kernel, model):
    kernel.run(
        "from truffle_magic import tool\n"
        "@tool\n"
        "def double(n: int, signal):\n"
        "    'Double a number.'\n"
        "    print('noise')\n"
        "    return {'twice': 2 * n, 'aborted': signal.aborted}\n"
        "@tool\n"
        "async def greet(name: str): return f'hello {name}'"
    )
    model.reply(call("double", n=4), call("greet", {"name": "Ada"}))
    model.reply("ok")
    cell = kernel.run("%%agent\nGo")
    assert model.requests[1].results == ['{"twice":8,"aborted":false}', "hello Ada"]
    assert "signal" not in str(model.requests[0].body["tools"])
    assert "noise" in cell.text


def test_flag_beats_setting_and_setting_beats_environment(kernel, model):
    model.respond = lambda request: ["ok"]
    kernel.run("%%agent\nGo")
    kernel.run("%config Truffle.model = 'openai-chat:set'")
    kernel.run("%%agent\nGo on")
    kernel.run("%%agent -m anthropic:flagged\nGo further")
    assert [request.body["model"] for request in model.requests] == ["mock", "set", "flagged"]


def test_setting_takes_a_model_object(kernel, model):
    model.reply("from the object")
    kernel.run("from pydantic_ai.models import infer_model\nm = infer_model('openai-chat:mine')")
    assert kernel.run("%config Truffle.model = m").text == ""
    assert "from the object" in kernel.run("%%agent\nGo").text
    assert model.requests[0].body["model"] == "mine"


@pytest.mark.parametrize(
    ("setup", "code", "message"),
    [
        ("", "%%agent\n \n", "empty"),
        ("", "%%agent", "empty"),
        ("", "%%agent --nope\nGo", "--nope"),
        ("", "%%agent --tools 'ls\nGo", "quotation mark"),
        ("", "%%agent --tools nope\nGo", "The tools are: python, notebook, read"),
        ("", "%%agent --max-requests 0\nGo", "above 0"),
        ("", "%%agent -m gpt\nGo", "provider:name"),
        ("", "%%agent -m nope:x\nGo", "no provider named 'nope'"),
        ("del os.environ['TRUFFLE_MODEL']", "%%agent\nGo", "No model is set"),
        ("del os.environ['ANTHROPIC_API_KEY']", "%%agent -m anthropic:x\nGo", "ANTHROPIC_API_KEY"),
        ("", "%truffle histroy", "Did you mean history?"),
        ("", "%truffle reset now", "more words"),
        ("", "%%agent tidy up --ask\nGo", "Put --ask right after"),
        ("", "%%agent --tools read, ls --read-only\nGo", "Put --read-only right after"),
        ("", "%%agent \N{EM DASH}read-only\nGo", "Put --read-only right after"),
        ("", "%%agent\n--read-only\nGo", "Put --read-only right after"),
    ],
)
def test_bad_input_fails_in_one_line_and_loses_nothing(kernel, model, setup, code, message):
    model.reply("remember me")
    kernel.run("%%agent\nFirst")
    kernel.run(f"import os\nx = 1\n{setup}")
    cell = kernel.run(code)
    assert cell.status == "error"
    (line,) = cell.traceback if isinstance(cell.traceback, list) else cell.traceback.splitlines()
    assert message in line
    assert kernel.value("x") == 1
    assert "remember me" in kernel.run("%truffle history").text


def test_refused_request_leaves_no_trace_in_the_conversation(kernel, model):
    model.reply(error(401, "Bad key"))
    model.reply("ok")
    assert "HTTP 401: Bad key" in kernel.run("%%agent\nlost prompt").error
    kernel.run("%%agent\nsecond")
    assert "lost prompt" not in model.requests[1].text


def test_help_names_the_flags(kernel):
    assert "--read-only" in str(kernel.run("%%agent?").payloads)
    assert "--timeout" in str(kernel.run("%%shell?").payloads)
    assert "%truffle reset" in kernel.run("%truffle").text


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("%%agent --re", ["--read-only"]), ("%%shell --bg --t", ["--timeout", "--tty"]),
     ("%truffle hi", ["history"])],
)  # fmt: skip
def test_flags_and_subcommands_complete(kernel, typed, expected):
    assert sorted(kernel.complete(typed)) == expected


def test_numpy_values_from_a_tool_are_json(kernel, model):
    kernel.run(
        "import numpy as np, truffle_magic\n@truffle_magic.tool\n"
        "def stats(): return [np.float32(1.5), np.arange(2), float('nan')]"
    )
    model.reply(call("stats"))
    model.reply("Done.")
    kernel.run("%%agent\nGo")
    assert model.requests[1].results == ['[1.5,[0,1],"NaN"]']
