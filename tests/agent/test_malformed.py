import json

import pytest

from tests.support.axes import on_every_wire
from tests.support.model import call, raw, think
from tests.support.model.fixtures import Screen
from truffle_magic import Agent
from truffle_magic.core.events import CallEnded

pytestmark = pytest.mark.anyio


def echo(text: str, times: int = 1):
    return text * times


def total(numbers: list[int], labels: list[dict[str, str]] | None = None):
    return [sum(numbers), labels]


async def results_of(model, name, *items):
    model.reply(*items)
    model.reply("done")
    assert await Agent(name, tools=[echo, total]).run("Go") == "done"
    return model.requests[-1].results


def chunk(**fields):
    """One piece of a call, as a Chat Completions server that bends the format sends it."""
    function = {key: fields.pop(key) for key in ("name", "arguments") if key in fields}
    delta = {"tool_calls": [{**fields, "function": function}]}
    return raw({"id": "1", "model": "mock", "choices": [{"index": 0, "delta": delta}]})


@on_every_wire
async def test_what_small_models_encode_twice_or_leave_null_is_understood(model_env, name):
    assert await results_of(
        model_env,
        name,
        call("total", numbers="[1, 2]", labels='[{"a": "two\nlines"}]'),
        call("echo", text='["only looks like JSON"]'),
        call("echo", json.dumps(json.dumps({"text": "twice"}))),
        call("echo", '{"text": "raw\nnewline"}'),
        call("echo", text="a", times="2"),
        call("echo", text="a", times=None),
    ) == [
        '[3,[{"a":"two\\nlines"}]]',
        '["only looks like JSON"]',
        "twice",
        "raw\nnewline",
        "aa",
        "a",
    ]


@on_every_wire
async def test_arguments_that_are_no_object_get_an_error_and_a_valid_history(model_env, name):
    bad = ['{"text": "a"', "{'text': 'a'}", "[1]", "7", '{"text": "a"}{"text": "b"}']
    bad += ['{"text": NaN}', '{"text": 1e999}', '{"text": %s}' % ("9" * 5000)]
    bad += ['{"text": ' + "[" * depth + "]" * depth + "}" for depth in (300, 50_000)]
    results = await results_of(model_env, name, *(call("echo", text) for text in bad))
    assert len(results) == len(bad)
    for result in results:
        assert result.startswith("The arguments are not one JSON object")
        assert len(result) < 500


@on_every_wire
async def test_wrong_arguments_are_named(model_env, name):
    calls = [call("echo", ""), call("echo", text=None), call("echo", text="a", loud=True)]
    missing, null, extra = await results_of(model_env, name, *calls)
    assert "text: Field required" in missing
    assert "text: Field required" in null
    assert "loud: Extra inputs are not permitted" in extra


@on_every_wire
async def test_unknown_name_lists_the_tools_and_is_made_safe(model_env, name):
    names = ["run shell!", "", "x" * 300, "écho\0", "functions.echo"]
    results = await results_of(model_env, name, *(call(bad, text="a") for bad in names))
    assert [result.endswith("The tools are: echo, total.") for result in results] == [True] * 5


@on_every_wire
async def test_reused_missing_and_foreign_ids_become_unique(model_env, name):
    ids = ["same", "same", None, "", "functions.echo:0", "x" * 200, "call_1"]
    agent, screen = Agent(name, tools=[echo]), Screen()
    for turn in "ab":
        model_env.reply(*(call("echo", text=f"{turn}{n}", id=id) for n, id in enumerate(ids)))
        model_env.reply("done")
        await agent.run("Go", on_event=screen)
    expected = [f"{turn}{n}" for turn in "ab" for n in range(len(ids))]
    assert model_env.requests[-1].results == expected
    assert len({event.id for event in screen.of(CallEnded)}) == len(expected)


@pytest.mark.parametrize("name", ["openai-chat:mock", "anthropic:mock"])
async def test_calls_that_share_an_index_run_apart(model_env, name):
    calls = [call("echo", text="a", index=0), call("total", numbers=[1], index=0)]
    calls += [call("echo", text="b", index=0), call("echo", text="c", index=1)]
    assert await results_of(model_env, name, *calls) == ["a", "[1,null]", "b", "c"]


async def test_calls_that_share_an_index_and_have_no_id_run_apart(model_env):
    calls = [call("echo", text=text, index=0, id=None) for text in "ab"]
    assert await results_of(model_env, None, *calls) == ["a", "b"]


async def test_calls_whose_pieces_are_mixed_under_one_index_do_not_run(model_env):
    starts = [chunk(index=0, id=id, name="echo") for id in "ab"]
    (result,) = await results_of(model_env, None, *starts, chunk(index=0, arguments='{"text":"a"}'))
    assert "The tools are" in result


async def test_name_that_is_repeated_with_each_piece_is_one_call(model_env):
    pieces = [chunk(index=0, id="a", name="echo", arguments=text) for text in ('{"text"', ':"a"}')]
    assert await results_of(model_env, None, *pieces) == ["a"]


async def test_calls_with_no_index_run(model_env):
    calls = [chunk(id=id, name="echo", arguments=json.dumps({"text": id})) for id in "ab"]
    assert await results_of(model_env, None, *calls) == ["a", "b"]


@on_every_wire
async def test_characters_that_providers_reject_are_not_sent_back(model_env, name):
    items = [think("a\0b"), "c\0d\ud83d", "\ude00 \ud800", call("echo", '{"text": "e\\u0000"}')]
    assert await results_of(model_env, name, *items) == ["e\\x00"]
    assert "c\\x00d😀 \ufffd" in model_env.requests[-1].text


@on_every_wire
async def test_blank_text_between_a_thought_and_a_call_breaks_no_pair(model_env, name):
    items = [think("One"), "\n\n", call("echo", text="a"), think("Two"), call("echo", text="b")]
    assert await results_of(model_env, name, *items, think("Three")) == ["a", "b"]
