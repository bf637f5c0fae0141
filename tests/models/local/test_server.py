import asyncio
import os
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from tests.support.model import call, error, hold
from tests.support.waiting import wait_until
from truffle_magic import Aborted, AbortSignal, Agent
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice

pytestmark = pytest.mark.anyio

LOAD_FAILURE = """\
0.00.005.552 W common_init_result: failed to set a priority
0.00.024.527 E llama_model_load: error loading model: unknown model architecture: 'new'
0.00.043.797 E srv          main: exiting due to model loading error"""


def when(condition, action):
    threading.Thread(target=lambda: (wait_until(condition), action()), daemon=True).start()


def test_a_scripts_turns_share_one_server_across_event_loops(llama, model):
    model.reply(call("bash", command="echo $((6*7))"))
    model.reply("One")
    model.reply("Two")
    agent = Agent(llama.gguf())

    assert [agent.run_sync("Go"), agent.run_sync("Again")] == ["One", "Two"]
    assert model.requests[-1].results[0].strip() == "42"
    assert len(llama.starts) == len(llama.running) == 1
    assert model.requests[0].body["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize("reads_calls", [True, False])
def test_a_model_whose_calls_stay_text_is_reminded_how_to_run_code(llama, model, reads_calls):
    def python(code: str): ...

    model.reply("Hello")
    name = llama.gguf(props={"chat_template_caps": {"supports_tool_calls": reads_calls}})
    Agent(name, tools=[python]).run_sync("Go")
    assert ("<python>" in model.requests[0].messages[-1].text) != reads_calls


@pytest.mark.full
def test_after_a_failure_or_its_repeat_such_a_model_is_asked_for_the_cause(llama, model):
    def python(code: str):
        return eval(code)

    for reply in ["<python>1 / 0</python>"] * 2 + ["<python>1 / 2</python>", "A half."]:
        model.reply(reply)
    name = llama.gguf(props={"chat_template_caps": {"supports_tool_calls": False}})
    assert Agent(name, tools=[python]).run_sync("Go") == "A half."
    last = [request.messages[-1].text for request in model.requests]
    assert ["what caused the error" in text for text in last] == [False, True, True, False]
    assert "Now answer my request" in last[3]


@pytest.mark.full
def test_the_server_ends_with_a_script_that_leaves_no_warning(llama, model):
    model.reply("Hello")
    code = f"from truffle_magic import Agent; print(Agent({llama.gguf()!r}).run_sync('Go'))"
    done = subprocess.run([sys.executable, "-Wd", "-c", code], capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("Hello\n", "")
    wait_until(lambda: not llama.marker.survivors(), "the server to end")


async def test_by_default_the_server_is_a_good_guest(llama, opened, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_TOOLS", "all")
    monkeypatch.setenv("LLAMA_API_KEY", "meant-for-another-server")
    async with opened(llama.gguf()):
        [start] = llama.starts
        command_lines = str([process.cmdline() for process in llama.marker.survivors()])
    options, env = start["options"], start["env"]

    assert (options["--host"], options["--device"]) == ("127.0.0.1", "none")
    assert 1 <= int(options["--threads"]) == int(env["OMP_NUM_THREADS"]) <= 4
    assert len(env["LLAMA_API_KEY"]) == 64
    assert env["LLAMA_API_KEY"] not in command_lines + str(os.environ)
    assert "LLAMA_ARG_TOOLS" not in env
    assert start["cwd"] != os.getcwd()


async def test_a_change_of_settings_or_weights_replaces_the_server(llama, opened):
    name, options = llama.gguf(), {"local_gpu": True, "local_threads": 7}
    async with opened(name), opened(name):
        assert len(llama.starts) == 1
    async with opened(name, **options):
        assert llama.running == [llama.starts[1]["pid"]]
    async with opened(llama.gguf(retrained=True), **options):
        assert llama.running == [llama.starts[2]["pid"]]

    assert llama.starts[1]["options"]["--threads"] == "7"
    assert "--device" not in llama.starts[1]["options"]
    assert len({start["env"]["LLAMA_API_KEY"] for start in llama.starts}) == 3


async def test_another_model_is_refused_while_a_turn_uses_one(llama, opened):
    async with opened(llama.gguf("first.gguf")):
        with pytest.raises(TruffleError, match=r"Another turn is using first\.gguf"):
            async with opened(llama.gguf("second.gguf")):
                pass
        assert llama.running == [llama.starts[0]["pid"]]


async def test_an_idle_server_is_unloaded_but_never_in_mid_turn(llama, opened):
    name = llama.gguf()
    async with opened(name):
        async with opened(name, local_idle_seconds=0):
            pass
        async with opened(name, local_idle_seconds=0):
            assert len(llama.starts) == len(llama.running) == 1
    async with opened(name, local_idle_seconds=0):
        assert len(llama.starts) == 1
    wait_until(lambda: not llama.marker.survivors(), "the idle server to end")

    async with opened(name, local_idle_seconds=float("inf")):
        assert llama.running == [llama.starts[1]["pid"]]


@pytest.mark.parametrize(
    ("asked", "trained_on", "window"), [(None, 99_999, 16_384), (4096, 99_999, 4096), (9000, 8, 8)]
)
async def test_compaction_is_told_the_servers_real_window(llama, opened, asked, trained_on, window):
    async with opened(llama.gguf(trained_on=trained_on), context_window=asked) as replier:
        assert replier.context_window == replier.for_sub_agent(0).context_window == window


def test_a_local_model_is_free_so_a_cost_limit_holds(llama, model):
    model.reply(call("agent", task="Dig"))
    model.reply(call("ls", path="."))
    model.reply("Dug")
    model.reply("Done")

    assert Agent(llama.gguf(), max_cost=0.01).run_sync("Go") == "Done"


def test_a_stop_while_loading_leaves_no_process_or_thread(llama, model, tmp_path):
    agent, stop = Agent(llama.gguf(loads_after=str(tmp_path / "loaded"))), AbortSignal()
    when(lambda: llama.starts, stop.abort)
    with pytest.raises(Aborted):
        agent.run_sync("Go", signal=stop)

    assert llama.marker.survivors() == []
    wait_until(lambda: "truffle-command" not in [t.name for t in threading.enumerate()])
    (tmp_path / "loaded").touch()
    model.reply("Hello")
    assert agent.run_sync("Again") == "Hello"


async def test_cancelling_one_turn_leaves_the_loading_server_to_another(llama, model, tmp_path):
    name, waiting = llama.gguf(loads_after=str(tmp_path / "loaded")), []
    first, second = (
        asyncio.create_task(Agent(name).run("Go", on_event=waiting.append)) for _ in "12"
    )
    await anyio.to_thread.run_sync(wait_until, lambda: llama.starts and len(waiting) == 2)
    first.cancel()
    await asyncio.wait([first])
    model.reply("Hello")
    (tmp_path / "loaded").touch()

    assert await second == "Hello"
    assert len(llama.starts) == 1


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({"prints": LOAD_FAILURE, "status": 1}, "gguf: llama_model_load: .* architecture: 'new'"),
        ({"prints": "error: invalid argument: --jinja\nusage", "status": 1}, "argument: --jinja"),
        ({"prints": "libcuda.so.1: cannot open it", "status": 127}, "libcuda.so.1"),
        ({"status": 3}, "exit status 3"),
        ({"signal": 9}, "lack of memory"),
        ({"props": {"default_generation_settings": {}}}, "Install a current llama.cpp"),
    ],
)
def test_a_server_that_fails_to_start_gives_its_cause_in_one_line(llama, script, cause):
    with pytest.raises(TruffleError, match=cause) as failure:
        Agent(llama.gguf(**script)).run_sync("Go")

    assert "\n" not in str(failure.value)
    assert llama.marker.survivors() == []


def test_a_server_that_dies_in_mid_reply_says_so_and_the_next_turn_restarts_it(llama, model):
    model.reply("Half", gate := hold())
    agent = Agent(llama.gguf())
    when(gate.reached.is_set, lambda: psutil.Process(llama.starts[0]["pid"]).kill())
    with pytest.raises(TruffleError, match=r"ended while running tiny\.gguf: it was killed"):
        agent.run_sync("Go")

    model.reply("Whole")
    assert agent.run_sync("Again") == "Whole"


def test_a_refused_request_names_the_model_as_the_user_did(llama, model):
    model.reply(error(400, "No such template"))
    with pytest.raises(TruffleError, match=r"^local:.*tiny\.gguf .*No such template"):
        Agent(llama.gguf()).run_sync("Go")


async def test_a_model_that_cannot_call_tools_is_pointed_out(llama, opened, events):
    async with opened(llama.gguf(props={"chat_template_caps": {"supports_tools": False}})):
        [notice] = [event.text for event in events if isinstance(event, Notice)]
    assert "no chat template for tools" in notice


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "needs a name"),
        ("qwen", "qwen does not exist. Use local:FILE"),
        ("models/missing.gguf", "missing.gguf does not exist"),
        ("a\0b\nc", "does not exist"),
        ("x" * 100_000, "does not exist"),
        ("bin", "is not a file"),
        ("fifo.gguf", "is not a file"),
        ("page.gguf", "is not a GGUF file"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_bad_name_is_refused_before_anything_starts(llama, hub, monkeypatch, name, message):
    monkeypatch.chdir(llama.folder)
    os.mkfifo("fifo.gguf")
    (llama.folder / "page.gguf").write_text("<html>")
    with pytest.raises(TruffleError, match=message) as failure:
        Agent(f"local:{name}").run_sync("Go")

    assert len(str(failure.value)) < 500
    assert "\n" not in str(failure.value)
    assert llama.starts == hub.requests == []


def test_a_missing_llama_server_is_explained_before_any_download(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(TruffleError, match=r"conda install -c conda-forge llama\.cpp"):
        Agent("local:default").run_sync("Go")
    assert hub.requests == []


@pytest.mark.parametrize("allowed", [[], ["http://127.0.0.1", "https://models.example"]])
async def test_allowed_endpoints_must_hold_local(llama, hub, opened, allowed):
    with pytest.raises(TruffleError, match="local is not among"):
        async with opened("local:default", allowed_endpoints=allowed):
            pass
    assert llama.starts == hub.requests == []

    async with opened(llama.gguf(), allowed_endpoints=[*allowed, "local"]):
        assert llama.running
