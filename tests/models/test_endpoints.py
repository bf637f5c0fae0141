import os
import select
import socket

import pytest

from tests.support.model import WIRE_MODELS, ModelServer, call, drop, error, finish, hold, think

# Stands in for /etc/ipython, which a test may not write. Python imports it as it starts.
SYSTEM_FOLDER = """
from IPython.core import application
application.SYSTEM_CONFIG_DIRS[:] = [{!r}]
"""


def line_of(cell):
    (line,) = cell.traceback
    assert "\n" not in line
    return line


@pytest.mark.full
def test_flag_cannot_leave_the_endpoints_that_the_system_allows(start_kernel, model, tmp_path):
    (system := tmp_path / "etc").mkdir()
    (system / "sitecustomize.py").write_text(SYSTEM_FOLDER.format(str(system)))
    (system / "ipython_config.py").write_text(f"c.Truffle.allowed_endpoints = [{model.url!r}]")
    with ModelServer() as other:
        kernel = start_kernel(env={"PYTHONPATH": system, "ANTHROPIC_BASE_URL": other.url})
        refusal = line_of(kernel.run("%%agent -m anthropic:mock\nGo"))
        kernel.run("%config Truffle.model = 'anthropic:mock'")
        assert "allowed_endpoints" in kernel.run("%truffle doctor").text
        assert other.requests == []
    assert f"{other.url} is not among" in refusal
    assert f"Choose a model at one of those URLs: {[model.url]}" in refusal
    model.reply("ok")
    assert kernel.run("%%agent -m openai-chat:mock\nGo").text.strip() == "ok"


def test_with_no_model_the_ways_that_work_here_are_listed(kernel, model, tmp_path):
    kernel.run(f"import os; del os.environ['TRUFFLE_MODEL']; os.environ['PATH'] = '{tmp_path}'")
    kernel.run("del os.environ['OLLAMA_BASE_URL']")
    (tmp_path / "ollama").touch(0o755)
    (ready,) = kernel.run("%%agent\nGo").traceback
    assert "anthropic:NAME (ANTHROPIC_API_KEY is set)" in ready
    assert '%config Truffle.model = "anthropic:NAME"' in ready
    assert "ollama:NAME (ollama is installed)" in ready
    (tmp_path / "ollama").unlink()
    kernel.run(f"for name in {list(model.env)}: os.environ.pop(name, None)")
    (bare,) = kernel.run("%%agent\nGo").traceback
    assert len(bare.splitlines()) == 4
    assert "No model is set" in bare
    assert "local:FILE.gguf" in bare
    assert "API_KEY" not in bare
    assert model.requests == []


@pytest.mark.parametrize("name", WIRE_MODELS)
def test_refusal_takes_one_line_and_the_conversation_is_kept(kernel, model, name):
    model.reply("Remember this.")
    kernel.run(f"%%agent -m {name}\nFirst")
    for status, way_out in {400: "-m", 401: "%truffle login", 404: model.url}.items():
        model.reply(error(status, "The provider's\nwords"))
        line = line_of(kernel.run(f"%%agent -m {name}\nRefused"))
        assert way_out in line.partition(f"HTTP {status}: The provider's words.")[2]
    model.reply("ok")
    assert kernel.run(f"%%agent -m {name}\nNext").status == "ok"
    assert "Remember this." in model.requests[4].text


def test_back_off_is_shown_and_can_be_stopped(any_kernel, model, press):
    model.reply(error(429, "Slow down", {"Retry-After": "60"}))
    cell = any_kernel.start("%%agent\nGo").wait_for("HTTP 429: Slow down. Retry 1 of 4 in ")
    press(cell)
    assert "Operation aborted" in line_of(cell.wait(timeout=30))
    assert len(model.requests) == 1


@pytest.mark.parametrize("name", WIRE_MODELS)
def test_thinking_is_collapsed_while_it_streams_and_afterwards(kernel, model, name):
    collapsed = '<details class="truffle-thinking"><summary>Thinking</summary>'
    model.reply(think("Let me see.", gate := hold()), "Done.")
    cell = kernel.start(f"%%agent -m {name}\nGo").wait_for("Let me see.")
    assert collapsed in cell.html
    gate.release()
    assert "Let me see." in cell.wait().html.partition(collapsed)[2].partition("</details>")[0]
    assert cell.text.strip() == "(thinking)\nDone."


def test_warning_of_a_retired_model_is_one_line_and_comes_once(kernel, model):
    model.respond = lambda request: "ok"
    first, second = (kernel.run(f"%%agent -m openai:gpt-5\nGo {n}").text for n in range(2))
    warning, answer = first.splitlines()
    assert "'openai:gpt-5' is deprecated" in warning
    assert ".py" not in warning
    assert answer == second.strip() == "ok"


@pytest.mark.full
def test_socks_proxy_breaks_nothing_and_is_not_used_for_this_machine(start_kernel, model):
    model.reply("answered")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        kernel = start_kernel(env={"HTTP_PROXY": f"socks5h://127.0.0.1:{proxy.getsockname()[1]}"})
        assert "42" in kernel.run("%%shell\necho $((6 * 7))").text
        assert "answered" in kernel.run("%%agent\nGo").text
        assert not select.select([proxy], [], [], 0)[0]


def test_agents_md_is_sent_each_time_and_named_when_it_is_new(kernel, model, tmp_path):
    model.respond = lambda request: "ok"
    named = []
    for rule in ("Use polars.", "Use polars.", "Use pandas."):
        (tmp_path / "AGENTS.md").write_text(rule)
        named.append("Read AGENTS.md." in kernel.run("%%agent\nGo").text)
        assert rule in model.requests[-1].system
    assert named == [True, False, True]


@pytest.mark.full
@pytest.mark.parametrize("name", WIRE_MODELS)
def test_cell_outlasts_a_429_and_a_dropped_stream_and_stops_in_a_hang(kernel, model, name):
    model.reply(error(429, "Slow down", {"Retry-After": "0"}))
    model.reply("Lost", drop())
    model.reply("Kept", gate := hold())
    cell = kernel.start(f"%%agent -m {name}\nGo").wait_for("Kept")
    kernel.interrupt()
    assert "Operation aborted" in line_of(cell.wait())
    gate.wait_closed()
    assert "Lost" not in cell.text
    usage = kernel.run("%truffle usage").text.strip()
    assert "1 request and 2 retries" in usage
    assert usage.endswith("(incomplete)")


@pytest.mark.full
def test_cell_works_in_ollamas_default_window_and_says_how_to_raise_it(kernel, model):
    # The kernel is shared, and remembers what it was told of a name.
    name = f"small-{os.urandom(4).hex()}:latest"
    kernel.run_silently("import truffle_magic.models.inquiry as _inquiry; _inquiry._PATIENCE = 60")
    model.pages["/api/ps"] = {"models": [{"name": name, "context_length": 4096}]}
    model.reply(call("bash", command="seq 3000"))
    model.respond = lambda request: "Counted."
    cell = kernel.run(f"%%agent -m ollama:{name}\nCount for me")
    assert (cell.status, cell.text.count("OLLAMA_CONTEXT_LENGTH")) == ("ok", 1)
    assert "Shortened 1 earlier tool result" in cell.text
    assert "Count for me" in model.requests[-1].text
    refusal = line_of(kernel.run(f"%%agent -m ollama:{name}\n{'1 ' * 3000}"))
    assert "window of 4,096" in refusal
    assert not any("1 1 1" in request.text for request in model.requests)


def test_refused_turn_can_be_undone_and_stays_aside_after_a_resume(kernel, model, tmp_path):
    kernel.run("marker = 1")
    model.reply(call("write", path="a.txt", content="a"))
    model.reply(finish("content_filter"))
    assert "set aside" in line_of(kernel.run("%%agent\nForbidden"))
    model.respond = lambda request: "ok"
    kernel.run("%%agent\nNext")
    told = model.requests[-1].text
    assert ("marker" in told, "a.txt" in told, "Forbidden" in told) == (True, True, False)
    kernel.run("%truffle undo")
    assert not (tmp_path / "a.txt").exists()
    kernel.run("%truffle reset")
    assert kernel.run("%truffle resume").status == "ok"
    kernel.run("%%agent\nLast")
    assert [m.text for m in model.requests[-1].messages if m.role == "assistant"] == ["ok"]
    assert "Next" in model.requests[-1].text
