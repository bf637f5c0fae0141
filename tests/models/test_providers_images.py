from dataclasses import replace

import pytest
from pydantic_ai.messages import ModelMessagesTypeAdapter

from tests.support.axes import on_every_wire
from tests.support.model import call, error
from tests.support.model.fixtures import Screen, no_backoff  # noqa: F401
from truffle_magic import Agent, TruffleError
from truffle_magic.agent.history import user_message
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image, Result
from truffle_magic.models.connect import ModelChoice, connect
from truffle_magic.models.replier import Request

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("no_backoff")]

TAKES_NONE = error(500, "image input is not supported - hint: you may need to provide the mmproj")


def plot(n: int):
    return Result(f"Plot {n}", images=(Image(b"picture %d" % n, "image/png"),))


def images_sent(model):
    return [sum(message.images for message in request.messages) for request in model.requests]


async def look(agent, model, n, *faults):
    for reply in [call("plot", n=n), *faults, "Seen."]:
        model.reply(reply)
    screen = Screen()
    assert await agent.run("Go", on_event=screen) == "Seen."
    return screen.notes


@on_every_wire
async def test_model_that_takes_no_images_costs_one_failed_request(model_env, name):
    agent = Agent(name, tools=[plot])
    told = ["The model takes no images, so it answered without seeing it."]
    assert await look(agent, model_env, 1, TAKES_NONE, error(503)) == told
    assert await look(agent, model_env, 2) == told
    assert images_sent(model_env) == [0, 1, 0, 0, 0, 0]
    assert model_env.requests[-1].results[1].startswith("Plot 2\n[An image is left out")


@on_every_wire
async def test_images_in_a_prompt_are_left_out_too_even_after_saving(model_env, name):
    model_env.respond = lambda request: [TAKES_NONE] if images_sent(model_env)[-1] else "ok"
    messages = []
    for n in range(2):
        messages.append(user_message("Look", *plot(n).images))
        async with connect(ModelChoice(name), Limits()) as replier:
            messages.append(await replier.reply(Request("Be brief.", messages), Screen()))
        saved = ModelMessagesTypeAdapter.dump_json(messages)
        messages = ModelMessagesTypeAdapter.validate_json(saved)
    assert images_sent(model_env) == [1, 0, 0]
    assert model_env.requests[-1].text.count("An image is left out") == 2


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "this model does not support image input"),
        error(400, "Model does not support images. Please use a model that does."),
        error(400, "Invalid content type. image_url is only supported by certain models."),
        error(400, "mock is not a multimodal model"),
        error(400, "messages[1].content must be a string"),
        error(404, "No endpoints found that support image input"),
        error(422, "unknown variant `image_url`, expected `text`"),
    ],
)
async def test_each_wording_of_it_is_understood(model_env, refusal):
    (note,) = await look(Agent(tools=[plot]), model_env, 1, refusal)
    assert "takes no images" in note


@on_every_wire
async def test_one_bad_image_is_left_out_and_the_others_still_go(model_env, name):
    agent = Agent(name, tools=[plot])
    await look(agent, model_env, 1)
    (note,) = await look(agent, model_env, 2, error(400, "Could not process image"))
    assert "refused an image" in note
    assert await look(agent, model_env, 3) == []
    assert images_sent(model_env) == [0, 1, 1, 2, 1, 1, 2]


async def test_of_too_many_images_the_oldest_goes(model_env):
    agent = Agent(tools=[plot])
    await look(agent, model_env, 1)
    await look(agent, model_env, 2, error(400, "At most 1 image(s) may be provided in one request"))
    assert ["left out" in result for result in model_env.requests[-1].results] == [True, False]


async def test_another_model_is_sent_the_images(model_env):
    agent = Agent(tools=[plot])
    await look(agent, model_env, 1, TAKES_NONE)
    agent._setup = replace(agent._setup, model="openai-chat:sighted")
    await look(agent, model_env, 2)
    assert images_sent(model_env)[-1] == 2


async def test_error_that_only_mentions_images_is_not_remembered(model_env):
    agent, missing = Agent(tools=[plot]), error(404, "There is no model multimodal-7b")
    for reply in [call("plot", n=1), missing, missing]:
        model_env.reply(reply)
    with pytest.raises(TruffleError, match="There is no model"):
        await agent.run("Go")
    await look(agent, model_env, 2)
    assert images_sent(model_env)[-1] == 2
