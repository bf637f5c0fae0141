import json
import socket
from contextlib import suppress

import psutil
import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

SILENT = {"command": "sleep", "args": ["300"]}


def lines_about_mcp(cell):
    return [line for line in cell.text.splitlines() if "mcp" in line.lower()]


def test_each_bad_server_costs_one_line_and_no_value_shows(
    kernel, configure, use, http_url, own_http_server
):
    complain = 'echo "Error: $PIN and $ACCOUNT are wrong" >&2; echo bye >&2; exit 1'
    env = {"PIN": "97x1", "ACCOUNT": "hunter2-of-acme"}
    configure(
        a={"command": "no-such-program"},
        b={"command": "sh", "args": ["-c", complain], "env": env},
        c={"url": f"{own_http_server.url}/mcp?key=hunter2"},
        d={"url": f"{http_url}/locked", "headers": {"Authorization": "Bearer hunter2"}},
        e={"url": f"{http_url}/locked", "headers": {"Authorization": "Bearer hunter2\n"}},
        good={"url": f"{http_url}/locked", "headers": {"Authorization": "Bearer open-sesame"}},
    )
    kernel.forget()
    cell = use(call("good-total", numbers=[1, 2]))
    assert cell.results == ["3"]
    e, a, b, c, d = lines_about_mcp(cell)
    assert "Cannot run no-such-program: No such file" in a
    assert "Error: [masked:PIN] and [masked:ACCOUNT] are wrong" in b
    assert "server c did not start" in c
    assert "HTTP 401 Unauthorized" in d
    assert "['e'] has a bad value for Authorization" in e
    shown = json.dumps(kernel.messages, default=str)
    assert not any(value in shown for value in ("hunter2", "97x1", "open-sesame", "Traceback"))


@pytest.mark.full
def test_a_program_that_dies_costs_one_line_and_is_started_again(configure, use, stdio):
    configure(demo=stdio)
    first, lost, second = use("demo-pid", "demo-die", "demo-pid").results
    assert "was lost (Connection closed; Fatal: out of luck)" in lost
    assert int(second) != int(first)

    keeper = psutil.Process(int(second)).parent()
    psutil.Process(int(second)).kill()
    wait_until(lambda: not keeper.is_running(), "the keeper to end")
    cell = use("demo-pid")
    assert int(cell.results[0]) != int(second)
    (line,) = lines_about_mcp(cell)
    assert "had ended" in line


@pytest.mark.full
def test_an_http_server_that_comes_and_goes_is_tried_again(configure, use, own_http_server):
    configure(new={"url": f"{own_http_server.url}/mcp"}, old={"url": f"{own_http_server.url}/old"})
    assert len(lines_about_mcp(use())) == 2
    own_http_server.start()
    for result in use("new-die", "old-pid").results:
        assert "was lost" in result
    own_http_server.stop()
    assert use().tools == []
    own_http_server.start()
    cell = use("new-pid", "old-pid")
    assert int(cell.results[0]) == int(cell.results[1])
    assert lines_about_mcp(cell) == []


def test_a_start_is_shown_and_a_stop_ends_it(kernel, model, configure, press):
    configure(slow=SILENT)
    cell = kernel.start("%%agent\nGo")
    cell.wait_for("Starting the MCP server slow")
    wait_until(lambda: len(kernel.children()) == 2, "the keeper and the program")
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    wait_until(lambda: not kernel.children(), "the program to end")
    assert model.requests == []


@pytest.mark.full
def test_a_slow_start_goes_on_without_the_cell(configure, use, stdio, shorten, tmp_path):
    shorten("server.PATIENCE", 0.05)
    script = 'until [ -e go ]; do sleep 0.02; done; exec python "$0"'
    configure(slow={"command": "sh", "args": ["-c", script, *stdio["args"]]})
    (line,) = lines_about_mcp(use())
    assert "has not answered yet" in line
    (tmp_path / "go").touch()
    assert "slow-pid" in wait_until(lambda: use().tools, "the server's tools")


def test_a_start_that_hangs_is_given_up(kernel, configure, use, shorten):
    shorten("connection.SECONDS_TO_START", 0.1)
    configure(slow=SILENT)
    (line,) = lines_about_mcp(use())
    assert "did not start (No answer in" in line
    assert kernel.children() == []


def test_a_server_that_was_slow_to_fail_does_not_hold_up_each_cell(configure, use, shorten):
    shorten("server._SLOW_FAILURE", 0)
    shorten("server.SHORT_PATIENCE", 0)
    configure(slow={"command": "sh", "args": ["-c", "mkdir tried && exit 1; exec cat >/dev/null"]})
    assert "did not start" in use().text
    assert "has not answered yet (last time: Connection closed)" in use().text


@pytest.mark.full
def test_a_new_kernel_names_the_extra_avoids_the_proxy_and_takes_its_servers_along(
    start_kernel, configure, use, stdio, http_url
):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        kernel = start_kernel(env={"HTTP_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}"})
        # This one would outlast the end of its input.
        stubborn = {"command": "sh", "args": ["-c", 'python "$0"; sleep 300', *stdio["args"]]}
        configure(kernel, near={"url": f"{http_url}/mcp"}, stubborn=stubborn)

        kernel.run("import sys; sys.modules['mcp'] = None")
        (line,) = lines_about_mcp(use(kernel=kernel))
        assert "extra [mcp]" in line
        kernel.run("del sys.modules['mcp']")

        assert all(map(int, use("near-pid", "stubborn-pid", kernel=kernel).results))
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()

    tree = kernel.children()
    assert len(tree) == 3
    kernel.kill()
    wait_until(lambda: not any(map(is_alive, tree)), "the server to end")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
