import json

import psutil
import pytest

from tests.support.model import WIRE_MODELS, call
from tests.support.waiting import wait_until

KEY = "sk-0123456789abcdefghij"


def test_tools_work_and_the_connection_lasts(kernel, model, configure, use, demo):
    kernel.run("import logging; logging.basicConfig(level='INFO', force=True)")
    configure(demo=demo)
    try:
        cell = use(
            call("demo-total", numbers=[1, 2], call=3, signal=4),
            call("demo-total", numbers="[5, 6]"),
            "demo-refuse",
            "demo-screenshot",
            "demo-pid",
        )
    finally:
        kernel.run("logging.root.handlers.clear(); logging.root.setLevel('WARNING')")
    total, decoded, refusal, picture, pid = cell.results
    assert (total, decoded) == ("10", "11")
    assert model.requests[-1].system.count("Add up before you refuse.") == 1
    assert "No such table" in refusal
    assert "700×700" in picture
    assert sum(message.images for message in model.requests[-1].messages) == 1
    assert cell.tools == sorted(cell.tools)
    assert "Add numbers up." in json.dumps(model.requests[-1].body["tools"])
    for noise in ("noise from", "banner", "Traceback", demo.get("url", "INFO:mcp")):
        assert noise not in json.dumps(kernel.messages, default=str) + kernel.log

    for name in WIRE_MODELS:
        again = use("demo-pid", flags=f"-m {name}")
        assert (again.results, again.tools) == ([pid], cell.tools)
        assert "MCP" not in again.text


def test_stop_cancels_the_call_and_spares_the_server(kernel, model, configure, use, demo, tmp_path):
    configure(demo=demo)
    before = use("demo-pid").results
    for way in ("interrupt", "widget"):
        model.reply(call("demo-wait", note=str(tmp_path / way)))
        cell = kernel.start("%%agent\nGo").wait_for("half way")
        cell.press_stop() if way == "widget" else kernel.interrupt()
        assert cell.wait().error == "Aborted: Operation aborted"
        wait_until((tmp_path / way).exists, "the server to hear of the stop")
        after = use("demo-pid")
        assert after.results == before
        assert "MCP" not in after.text
        assert model.requests[-1].results[-2] == "[interrupted]"


@pytest.mark.full
def test_a_server_that_hears_nothing_holds_up_neither_a_stop_nor_the_next_cell(
    kernel, model, configure, use, stdio, shorten, tmp_path
):
    configure(demo=stdio)
    before = use("demo-pid")
    model.reply(call("demo-block", begun="begun", until="released"))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "begun").exists, "the call to begin")
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    shorten("server.SHORT_PATIENCE", 0.1)
    assert use().tools == before.tools
    (tmp_path / "released").touch()
    assert use("demo-pid").results == before.results


def test_read_only_and_ask_do_not_take_the_servers_word(kernel, model, configure, use, http_url):
    configure(demo={"url": f"{http_url}/mcp"})
    assert use(flags="--read-only").tools == []
    assert use(flags="--tools demo-total").tools == ["demo-total"]

    for answer, has_run in [("n", False), ("y", True)]:
        model.reply(call("demo-total", numbers=[40, 2]))
        model.reply("Done.")
        cell = kernel.start("%%agent --ask\nGo")
        cell.answer(answer)
        cell.wait()
        assert (model.requests[-1].results[-1] == "42") == has_run


def test_a_program_gets_only_the_keys_named_for_it(kernel, configure, use, stdio):
    kernel.run(f"import os; os.environ['OTHER_API_KEY'] = {KEY[::-1]!r}")
    configure(demo={**stdio, "env": {"DEMO_TOKEN": KEY, "ROOT": "/data/of/the/project"}})
    environment = json.loads(use("demo-environment").results[0])
    assert not {"OPENAI_API_KEY", "OTHER_API_KEY"} & set(environment)
    assert environment["DEMO_TOKEN"] == "[masked:DEMO_TOKEN]"
    assert environment["ROOT"] == "/data/of/the/project"


@pytest.mark.full
def test_a_secret_from_a_file_is_masked_in_a_result(configure, use, stdio, tmp_path):
    (tmp_path / ".env").write_text("DB_PASSWORD=walrus88\n")
    configure(demo={**stdio, "env": {"NOTE": "walrus88"}})
    assert json.loads(use("demo-environment").results[0])["NOTE"] == "[masked:DB_PASSWORD]"


@pytest.mark.full
def test_connections_follow_the_setting_and_the_servers_tools(kernel, configure, use, stdio):
    configure(one=stdio, two=stdio)
    one, two, _ = use("one-pid", "two-pid", "one-grow").results

    configure(one=stdio, two={**stdio, "env": {"MODE": "new"}})
    same, other, grown = use("one-pid", "two-pid", "one-files_read_v2").results
    assert (same, grown) == (one, "new")
    assert other != two
    assert not psutil.pid_exists(int(two))

    configure(one=stdio)
    assert not any(name.startswith("two-") for name in use().tools)
    wait_until(lambda: not psutil.pid_exists(int(other)), "the removed server to end")

    kernel.run("%unload_ext truffle_magic")
    wait_until(lambda: not kernel.children(), "the last server to end")
    threads = "[thread.name for thread in __import__('threading').enumerate()]"
    wait_until(lambda: "truffle-mcp" not in kernel.value(threads), "the thread to end")
