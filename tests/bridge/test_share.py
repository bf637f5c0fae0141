import json
import os
import shlex
import sys
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import nbformat
import pytest

from tests.bridge.support import bridge_threads
from tests.support.mcp_client import TRUFFLE_MCP, McpClient
from tests.support.trees import TREES, Marker
from tests.support.waiting import wait_until
from truffle_magic.bridge.connection_file import private_folder, shared_in
from truffle_magic.core.errors import TruffleError

full = pytest.mark.full
SPIN = "kept = 1; print('spin' + 'ning')\nwhile True: pass"


def test_calls_run_show_and_are_undone_only_while_the_kernel_is_shared(kernel, connect, tmp_path):
    client = connect()
    assert client.tools() == {}
    assert "Run %truffle share in the notebook" in client.call("python", code="1")
    (tmp_path / "only.csv").write_text("the only copy")
    kernel.run("total = 41")
    cell = kernel.run("%truffle share")
    client.notification("notifications/tools/list_changed")
    assert list(client.tools()) == ["python", "notebook", "jobs"]

    code = "total += 1; open('only.csv', 'w').close(); total"
    assert client.call("python", code=code).startswith("42\n")
    cell.wait_for("Changes: rebound total; ")
    assert f"✓ python {code}" in cell.text
    assert client.call("python", code="1 / 0").startswith("failed: Traceback")
    assert "total = 41" in client.call("notebook", action="read")
    assert "Invalid arguments" in client.call("python", source="1")
    assert "no tool named bash" in client.call("bash", command="true")
    assert kernel.run("1").reply["execution_count"] == cell.reply["execution_count"] + 1

    assert 'Undoing "tester: python total += 1' in kernel.run("%truffle undo").text
    assert (tmp_path / "only.csv").read_text() == "the only copy"
    assert client.call("python", code="total").startswith("41\n[The user undid")

    kernel.run("%truffle share off")
    assert "Run %truffle share" in client.call("python", code="total = 0")
    assert shared_in(str(tmp_path)) == []
    assert f"✓ python {code}" in cell.wait_for("no longer shared").text


def test_stop_ends_the_call_its_processes_and_those_that_wait(kernel, connect, press):
    cell, client, marker = kernel.run("%truffle share"), connect(), Marker()
    code = f"%%bash\n{marker.export}{TREES['setsid']}"
    numbers = [client.start("python", code=code)]
    wait_until(lambda: any(each.name() == "sleep" for each in marker.survivors()))
    numbers.append(client.start("python", code="ran = True"))
    cell.wait_for("tester (2 calls)")
    press(cell)
    for number in numbers:
        assert "The user stopped this call" in client.result(number)
    assert marker.survivors() == []
    assert client.call("python", code="'ran' in globals()") == "False"
    cell.wait_for("This kernel is shared.")
    assert cell.widgets == []


@full
def test_an_interrupt_reaches_code_that_holds_the_kernel(any_kernel, connect):
    cell, client = any_kernel.run("%truffle share"), connect()
    for interrupt in (
        any_kernel.interrupt,
        lambda: any_kernel.request("control", "interrupt_request"),
    ):
        number = client.start("python", code=SPIN)
        wait_until(lambda: "● python" in cell.text and "spinning" in cell.text.partition("●")[2])
        interrupt()
        assert client.result(number).startswith("failed: spinning\n[interrupted")
        wait_until(lambda: "●" not in cell.text)
    assert any_kernel.value("kept") == 1


@full
@pytest.mark.parametrize("ending", ["fails", "is stopped"])
def test_a_call_waits_behind_the_users_cell(any_kernel, connect, tmp_path, ending):
    any_kernel.run("%truffle share")
    client = connect()
    users = any_kernel.start(
        "import asyncio, os\nstep = 'during'\nprint('waits')\n"
        "while not os.path.exists('go'): await asyncio.sleep(0.01)\nstep = 'after'; 1 / 0"
    ).wait_for("waits")
    number = client.start("python", code="step += ' the cell'")
    progress = client.notification("notifications/progress")
    assert progress["message"] == "Waiting for the notebook's running cell"
    (tmp_path / "go").touch() if ending == "fails" else any_kernel.interrupt()
    assert users.wait().status == "error"
    assert ("The user stopped" in client.result(number)) == (ending == "is stopped")
    assert any_kernel.value("step") == ("after the cell" if ending == "fails" else "during")


@full
def test_a_client_finds_the_kernel_again_after_a_restart(start_kernel, connect):
    (kernel := start_kernel()).run("%truffle share")
    assert (client := connect()).call("python", code="1") == "1"
    kernel.restart()
    assert "Run %truffle share" in client.call("python", code="1")
    kernel.run("%truffle share")
    assert client.call("python", code="2") == "2"


@full
@pytest.mark.parametrize("way", ["cancel", "close", "kill"])
def test_a_client_that_leaves_stops_its_call(kernel, connect, way):
    cell, client = kernel.run("%truffle share"), connect()
    number = client.start("python", code=SPIN)
    cell.wait_for("spinning")
    if way == "cancel":
        client.notify("notifications/cancelled", requestId=number)
    elif way == "close":
        client.process.stdin.close()
    else:
        client.process.kill()
    assert kernel.value("kept") == 1
    cell.wait_for("[interrupted")


@full
def test_a_wait_for_a_job_leaves_the_kernel_free(kernel, connect):
    cell, client = kernel.run("%truffle share"), connect()
    assert client.call("jobs", action="start", command="sleep 300", job="a").startswith("Started")
    number = client.start("jobs", action="wait")
    cell.wait_for("Running jobs")
    kernel.run("%truffle stop all")
    assert "has ended" in client.result(number)


@full
def test_stop_ends_a_wait_for_a_job_and_no_thread_outlasts_the_sharing(kernel, connect):
    cell, client = kernel.run("%truffle share"), connect()
    client.call("jobs", action="start", command="sleep 300", job="a")
    number = client.start("jobs", action="wait")
    cell.wait_for("Running jobs").click("Stop")
    assert "The user stopped this call" in client.result(number)
    number = client.start("jobs", action="wait")
    cell.wait_for("● jobs")
    kernel.run("%truffle share off")
    assert "stopped sharing" in client.result(number)
    wait_until(lambda: not bridge_threads(kernel))
    assert "running" in kernel.run("%truffle jobs").text


@full
def test_a_later_call_is_not_taken_for_an_earlier_calls_job(kernel, connect, tmp_path):
    kernel.run("%truffle share")
    client = connect()
    client.call("jobs", action="start", command="sleep 300")
    client.call("python", code="!echo 1 > later")
    kernel.run("%truffle undo")
    assert list(tmp_path.iterdir()) == []
    assert "later" not in kernel.run("%truffle diff").text.partition("\n")[2]


@full
def test_a_client_that_draws_a_spinner_casts_no_doubt_on_a_change(kernel, tmp_path):
    (tmp_path / "only.csv").write_text("the only copy")
    kernel.run("%truffle share")
    client = f"""
import os, subprocess, time
mcp, terminal = subprocess.Popen({TRUFFLE_MCP!r}), open(os.devnull, "wb", 0)
while mcp.poll() is None: terminal.write(b"."); time.sleep(0.002)
"""
    with McpClient([sys.executable, "-c", client], cwd=tmp_path) as client:
        client.call("python", code="!echo lost > only.csv")
    kernel.run("%truffle undo")
    assert (tmp_path / "only.csv").read_text() == "the only copy"


@full
def test_several_kernels_need_a_choice_and_a_client_keeps_to_its_own(start_kernel, connect):
    first, second = (start_kernel(env={"JPY_SESSION_NAME": f"{name}.ipynb"}) for name in "ab")
    first.run("name = 'a'\n%truffle share")
    early = connect()
    assert early.call("python", code="name") == "'a'"
    printed = second.run("name = 'b'\n%truffle share").text
    assert "Several notebooks are shared here" in connect().call("python", code="name")
    line = printed.partition("claude mcp add truffle -- ")[2].splitlines()[0]
    assert connect(shlex.split(line)[-1]).call("python", code="name") == "'b'"
    number = early.start("python", code="__import__('os')._exit(1)")
    assert "The kernel ended" in early.result(number)
    wait_until(lambda: not first.alive)
    assert "a.ipynb is not shared" in early.call("python", code="name")


@full
def test_notebooks_of_one_name_in_one_project_are_told_apart(start_kernel, connect, tmp_path):
    (tmp_path / ".git").mkdir()
    kernels = {}
    for name in "ab":
        (path := tmp_path / name / "work.ipynb").parent.mkdir()
        nbformat.write(nbformat.v4.new_notebook(), path)
        kernels[name] = start_kernel(env={"JPY_SESSION_NAME": str(path)})
    kernels["a"].run("name = 'a'\n%truffle share")
    early = connect("work")
    assert early.call("python", code="name") == "'a'"
    kernels["b"].run("name = 'b'\n%truffle share")
    assert connect("b/work.ipynb").call("python", code="name") == "'b'"
    kernels["a"].run("%truffle share off")
    assert "work.ipynb is not shared" in early.call("python", code="name")


@full
def test_only_that_user_reaches_it_and_only_from_its_folder(kernel, connect, tmp_path):
    sockets = "len(__import__('psutil').Process().net_connections('inet'))"
    before = kernel.value(sockets)
    cell = kernel.run("%truffle share")
    assert kernel.value(sockets) == before
    assert private_folder().stat().st_mode & 0o777 == 0o700
    (info,) = shared_in(str(tmp_path))
    assert info.key not in json.dumps(cell.outputs)
    with pytest.raises(AuthenticationError):
        Client(info.address, authkey=b"a guess")
    (tmp_path / "other").mkdir()
    assert "No notebook is shared" in connect(cwd=tmp_path / "other").call("python", code="1")
    bare = {"PATH": os.defpath}
    with McpClient(TRUFFLE_MCP, cwd=tmp_path, env=bare) as client:
        assert client.call("python", code="1") == "1"


def test_a_folder_that_another_user_has_made_is_not_used(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: -os.getpid())
    with pytest.raises(TruffleError, match="only you can open") as refusal:
        private_folder()
    os.rmdir(str(refusal.value).split()[0])


@full
def test_settings_hold_and_keys_are_masked(kernel, connect):
    cell, client = kernel.run("%truffle share", cell_id="shares"), connect()
    shown = client.call("python", code="import os; os.environ['OPENAI_API_KEY']")
    assert "scripted-openai-key" not in shown + cell.wait_for("✓ python").text
    kernel.run("%config Truffle.max_seconds = 0.2")
    assert "max_seconds" in client.call("python", code=SPIN).replace("-", "_")
    kernel.run("%config Truffle.max_seconds = None")
    assert "no one to ask" in client.call("python", code="1", irreversible=True)
    kernel.run("%config Truffle.read_only = True")
    assert "no tool named python" in client.call("python", code="1")
    kernel.run("%config Truffle.ask = True")
    assert "Under Truffle.ask" in client.call("python", code="1")
    kernel.run("'Something else'", cell_id="shares")
    assert "the user would not see this one" in client.call("python", code="1")


@full
def test_a_long_session_shows_its_latest_calls_in_few_outputs(kernel, connect):
    cell, client = kernel.run("%truffle share"), connect()
    plot = "import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1)); plt.plot([{}]);"
    for number in range(36):
        result = client.wait(client.start("python", code=plot.format(number)))
        assert result["content"][1]["mimeType"] == "image/png"
    cell.wait_for("plot([35])")
    assert "plot([0])" not in cell.text
    assert "will show when the cell ends" not in cell.text
    assert len(cell.outputs) < 50


@full
@pytest.mark.anyio
async def test_the_sdks_own_client_works(kernel, tmp_path):
    from mcp import Client, StdioServerParameters

    kernel.run("%truffle share")
    command, *args = TRUFFLE_MCP
    async with Client(StdioServerParameters(command=command, args=args, cwd=tmp_path)) as client:
        python = (await client.list_tools()).tools[0]
        assert python.input_schema["required"] == ["code"]
        assert (await client.call_tool("python", {"code": "6 * 7"})).content[0].text == "42"
