import pytest

from tests.support.model import call, hold
from tests.support.waiting import wait_until

SLEEP = "echo part$((1+1)); sleep 60"


def before_the_first_token(model):
    model.reply(gate := hold())
    return lambda cell: gate.wait()


def in_the_stream(model):
    model.reply("part2", hold())
    return lambda cell: cell.wait_for("part2")


def in_a_command(model):
    model.reply(call("bash", command=SLEEP), call("write", path="late", content="x"))
    return lambda cell: cell.wait_for("part2")


def in_a_sub_agents_request(model):
    model.reply(call("agent", task="Dig"))
    return in_the_stream(model)


def in_a_sub_agents_command(model):
    model.reply(call("agent", task="Dig"))
    model.reply(call("bash", command=f"{SLEEP}; touch late"))
    return lambda cell: cell.wait_for("part2")


PLACES = [
    before_the_first_token,
    in_the_stream,
    in_a_command,
    in_a_sub_agents_request,
    in_a_sub_agents_command,
]


@pytest.mark.parametrize("place", PLACES)
def test_stop_ends_everything_and_the_conversation_goes_on(
    any_kernel, model, press, place, tmp_path
):
    reached = place(model)
    cell = any_kernel.start("%%agent\nGo")
    queued = any_kernel.start("open('queued', 'w')")
    reached(cell)
    requests = len(model.requests)
    press(cell)

    assert cell.wait().error == "Aborted: Operation aborted"
    assert any_kernel.children() == []
    assert "[interrupted]" in cell.text
    assert "part2" in cell.text or place is before_the_first_token
    assert queued.wait().status == "aborted"
    model.wait_until_disconnected()
    assert len(model.requests) == requests

    model.reply("Carrying on.")
    assert "Carrying on." in any_kernel.run("%%agent\nAnd now?").text
    assert "[interrupted]" in model.requests[-1].text
    assert list(tmp_path.iterdir()) == []


def test_every_pending_call_gets_its_partial_output_and_the_marker(kernel, model):
    in_a_command(model)
    model.reply("ok")
    cell = kernel.start("%%agent\nGo")
    cell.wait_for("part2")
    kernel.interrupt()
    cell.wait()
    kernel.run("%%agent\nNext")
    assert model.requests[-1].results == ["part2\n[interrupted]", "Not run.\n[interrupted]"]


def test_click_over_a_subshell_stops_the_cell(kernel, model):
    in_a_command(model)
    cell = kernel.start("%%agent\nGo")
    cell.wait_for("part2")
    cell.click("Stop", subshell=True)
    assert cell.wait().error == "Aborted: Operation aborted"


def test_click_spares_a_server_from_an_earlier_cell(kernel, model):
    kernel.run("import subprocess; server = subprocess.Popen(['sleep', '300'])")
    in_a_command(model)
    cell = kernel.start("%%agent\nGo")
    cell.wait_for("part2")
    cell.click("Stop")
    cell.wait()
    assert kernel.value("server.poll()") is None
    kernel.run("server.kill(); server.wait()")


OWN_TOOLS = {
    "polls": "def work(signal):\n    begin()\n    while True: signal.raise_if_aborted()",
    "awaits": "async def work():\n    begin()\n    await asyncio.sleep(60)",
    "blocks the loop": "async def work():\n    begin()\n    time.sleep(60)",
    "blocks in a task": (
        "async def work():\n"
        "    async def inner(): begin(); time.sleep(60)\n"
        "    await asyncio.gather(inner())"
    ),
    "swallows it": (
        "async def work():\n"
        "    try: begin(); await asyncio.sleep(60)\n"
        "    except BaseException: return 'swallowed'"
    ),
    "turns it into an error": (
        "def work(signal):\n"
        "    try:\n"
        "        begin()\n"
        "        while True: signal.raise_if_aborted()\n"
        "    except BaseException: raise ValueError('mine')"
    ),
    "never polls": "def work():\n    begin()\n    release.wait()",
}


@pytest.mark.parametrize("kind", OWN_TOOLS)
def test_stop_gets_past_any_tool_of_the_users(kernel, model, press, kind, tmp_path):
    kernel.run(
        "import asyncio, threading, time, truffle_magic\n"
        "release = threading.Event()\n"
        "begin = lambda: open('begun', 'w').close()\n"
        f"@truffle_magic.tool\n{OWN_TOOLS[kind]}"
    )
    model.reply(call("work"))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "begun").exists, "the tool to begin")
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    assert len(model.requests) == 1
    assert ("may still be running" in cell.text) == (kind == "never polls")
    assert "mine" not in cell.text
    kernel.run("release.set()")


@pytest.mark.full
def test_stop_while_the_library_loads_is_prompt_and_harmless(start_kernel, model):
    kernel = start_kernel()
    cell = kernel.start("%%agent\nGo")
    model.respond = lambda request: ["Loaded."] if "Again" in request.text else [hold()]
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    assert "Loaded." in kernel.run("%%agent\nAgain").text


def test_interrupt_that_reaches_another_thread_still_wakes_the_cell(any_kernel, model):
    any_kernel.run(
        "import signal, threading, truffle_magic\n"
        "@truffle_magic.tool\n"
        "def work(signal):\n"
        "    while threading.main_thread().ident not in dozing(): pass\n"
        "    interrupt_this_thread()\n"
        "    while True: signal.raise_if_aborted()\n"
        "interrupt_this_thread = lambda: signal.pthread_kill(threading.get_ident(), 2)\n"
        "frames = __import__('sys')._current_frames\n"
        "dozing = lambda: [n for n, frame in frames().items() if frame.f_code.co_name == 'select']"
    )
    model.reply(call("work"))
    assert any_kernel.run("%%agent\nGo").error == "Aborted: Operation aborted"
