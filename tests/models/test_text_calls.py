import pytest

from tests.support.model import call
from tests.support.model.fixtures import Screen
from truffle_magic import Agent
from truffle_magic.core.events import ReplyDiscarded, TextDelta

pytestmark = pytest.mark.anyio

CALL = '<tool_call>\n{"name": "double", "arguments": {"number": 21}}\n</tool_call>'


def double(number: int):
    return 2 * number


@pytest.mark.parametrize(
    "text", [CALL, CALL.removesuffix("</tool_call>"), f"{CALL}\nThe result is 7."]
)
async def test_a_call_left_as_text_runs_and_goes_back_as_text(model_env, text):
    model_env.reply(f"Let me see.\n{text}")
    model_env.reply("42")
    screen = Screen()
    assert await Agent(tools=[double]).run("Go", on_event=screen) == "42"

    assert [(each.role, each.text) for each in model_env.requests[1].messages[1:]] == [
        ("assistant", f"Let me see.\n{CALL}"),
        ("user", "<tool_response>\n42\n</tool_response>"),
    ]
    assert len(screen.of(ReplyDiscarded)) == 1
    assert [event.text for event in screen.of(TextDelta)][-2:] == ["Let me see.", "42"]


@pytest.mark.parametrize("text", [CALL.replace("tool_call", "tools"), CALL.splitlines()[1]])
async def test_a_reply_that_is_a_call_needs_no_right_tag(model_env, text):
    model_env.reply(text)
    model_env.reply("42")
    await Agent(tools=[double]).run("Go")
    assert "\n42\n" in model_env.requests[1].messages[-1].text


@pytest.mark.parametrize("ending", ["\n</python>", "\n</python>\nIt prints 7.", ""])
async def test_python_needs_no_json_and_goes_back_as_it_came(model_env, ending):
    def python(code: str):
        return eval(code)

    model_env.reply(f'<python>\nlen("a\\nb")  # {{"{ending}')
    model_env.reply("3")
    await Agent(tools=[python]).run("Go")
    assert [each.text for each in model_env.requests[1].messages[1:]] == [
        '<python>\nlen("a\\nb")  # {"\n</python>',
        "<tool_response>\n3\n</tool_response>",
    ]


async def test_broken_json_in_such_a_call_is_answered(model_env):
    model_env.reply(CALL.replace("21}}", "21"))
    model_env.reply("Sorry.")
    await Agent(tools=[double]).run("Go")
    assert "not one JSON object" in model_env.requests[1].messages[-1].text


@pytest.mark.parametrize(
    "text",
    [
        f"Like so:\n```\n{CALL}\n```",
        f"The file holds {CALL}",
        "<tool_call> is a tag.",
        "```\n<python>\n1\n</python>\n```",
        "Write <python> first.",
        "```python\n1\n```",
    ],
)
async def test_a_quoted_call_does_not_run(model_env, text):
    model_env.reply(text)
    assert await Agent(tools=[double]).run("Go") == text


async def test_text_is_only_text_beside_a_real_call_or_without_tools(model_env):
    model_env.reply(CALL, call("double", number=1))
    model_env.reply("2")
    await Agent(tools=[double]).run("Go")
    assert model_env.requests[1].results == ["2"]
    model_env.reply(CALL)
    assert await Agent(tools=[]).run("Go") == CALL
