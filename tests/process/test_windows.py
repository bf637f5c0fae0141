"""Commands, jobs and Stop in a Windows kernel. scripts/test-windows runs these under Wine.

Bash cannot fork under Wine, so each script ends by an `exec`, and Python builds the trees.
"""

import importlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import truffle_magic
from tests.support.model import call
from tests.support.waiting import wait_until
from truffle_magic.core.errors import TruffleError
from truffle_magic.process.command import Command
from truffle_magic.process.kept.directory import find
from truffle_magic.process.programs import find_bash
from truffle_magic.process.spec import CommandSpec

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="Run scripts/test-windows.")

ABORTED = "Aborted: Operation aborted"
NOT_FOR_WINDOWS = re.compile(r'(?m)^assert sys.platform (!= "win32"|== "linux")')
SAVES = """
import os, sys, time
name = sys.argv[1]
try:
    with open(name + ".new", "w") as file:
        file.write(str(os.getpid()))
    os.replace(name + ".new", name + ".pid")
    print("training", name)
    time.sleep(300)
except KeyboardInterrupt:
    print("saving", name)
    while os.path.exists("hold"):
        time.sleep(0.01)
    with open(name + ".saved", "a") as file:
        file.write("whole")
"""
# A script that would go on after its step, and an orphan with a console of its own.
TREE = """
import subprocess, sys
start = "import subprocess, sys; subprocess.Popen(sys.argv[1:], creationflags=0x08000000)"
subprocess.run([sys.executable, "-c", start, sys.executable, "saves.py", "orphan"])
subprocess.run("python saves.py step & echo on> late", shell=True)
"""


class Runs:
    """The runs of saves.py, each known by its argument."""

    def __init__(self, folder):
        self._folder = folder
        (folder / "saves.py").write_text(SAVES)
        (folder / "tree.py").write_text(TREE)

    def started(self, *names):
        files = [self._folder / f"{name}.pid" for name in names]
        wait_until(lambda: all(file.exists() for file in files), f"{names} to start", 200)
        return [psutil.Process(int(file.read_text())) for file in files]

    @property
    def saved(self):
        return {file.stem: file.read_text() for file in self._folder.glob("*.saved")}


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


@pytest.fixture
def unfenced(kernel):
    """Or the agent's first command would ask."""
    kernel.run_silently("%config Truffle.require_fence = False")


def assert_gone(processes):
    assert psutil.wait_procs(processes, timeout=10)[1] == []


def truffle(*arguments):
    argv = [sys.executable, "-m", "truffle_magic.cli", *arguments]
    return subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.mark.full
def test_every_module_that_windows_needs_is_imported():
    root = Path(truffle_magic.__file__).parent
    for path in set(root.rglob("*.py")) - set(root.glob("process/keeper/startup/*")):
        is_remote = not {"slurm", "ssh"}.isdisjoint(path.relative_to(root).parts)
        if not is_remote and not NOT_FOR_WINDOWS.search(path.read_text("utf-8")):
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            importlib.import_module(name.removesuffix(".__init__"))
    assert "truffle_magic.process.kept.holder" in sys.modules


def test_a_cell_runs_in_bash_and_its_text_arrives_unchanged(kernel, tmp_path):
    (folder := tmp_path / "a földer").mkdir()
    cell = kernel.run(f'%%shell --cwd "{folder}"\r\necho one >made\r\necho two\r\nexit 3\r\n')
    assert "exit status 3" in cell.error
    assert "two" in cell.text
    assert (folder / "made").read_bytes() == b"one\n"

    words = ["*", "it's", '"a b"', "C:\\\\data\\", "{1,2}"]
    script = 'printf "%s\\n" "$@"; exec python -c "print(\'é→\'); exit(\'bad\')"'
    command = Command(CommandSpec(script, args=words, wants_result=True))
    assert command.join().status == 1
    assert command.stdout() == "\n".join([*words, "é→\n"])
    assert command.stderr().endswith("bad\n")


def test_a_stop_lets_the_whole_tree_save_and_runs_no_next_step(kernel, runs, press, tmp_path):
    kernel.run("%%shell --bg --job other\nexec python saves.py other")
    cell = kernel.start("%%shell\nexec python tree.py")
    other, *tree = runs.started("other", "orphan", "step")
    press(cell)
    assert cell.wait().error == ABORTED
    assert runs.saved == {"orphan": "whole", "step": "whole"}
    assert "saving step" in cell.text
    assert "Killed" not in cell.text
    assert_gone(tree)
    assert not (tmp_path / "late").exists()
    assert other.is_running()
    kernel.run("%truffle stop all")
    assert runs.saved["other"] == "whole"


@pytest.mark.full
def test_a_timeout_is_gentle_until_the_grace_is_over(kernel, runs, tmp_path):
    (tmp_path / "hold").touch()
    cell = kernel.start("%%shell --timeout 8 --grace 2\nexec python saves.py slow")
    tree = runs.started("slow")
    assert "timed out" in cell.wait().error.lower()
    assert "saving slow" in cell.text
    assert "Killed python at the end of the grace period" in cell.text
    assert_gone(tree)


@pytest.mark.full
def test_what_a_command_leaves_running_lasts_until_it_is_ended(runs, tmp_path):
    code = "import subprocess as s; s.Popen('python saves.py left')"
    command = Command(CommandSpec(f'exec python -c "{code}"', cwd=str(tmp_path)))
    assert command.join().status == 0
    runs.started("left")
    assert not command.gone.reached
    command.end(30)
    assert command.gone.join(60)
    assert runs.saved == {"left": "whole"}


@pytest.mark.full
def test_stdin_asks_and_hides_a_password(kernel):
    code = "print(input('Name: '), len(input('Password: ')))"
    cell = kernel.start(f'%%shell --stdin\nexec python -c "{code}"')
    for prompt, answer, hidden in [("Name:", "Ada", False), ("Password:", "hunter2", True)]:
        assert cell.wait_for_input().strip() == prompt
        assert cell.input_request["content"]["password"] is hidden
        cell.answer(answer)
    assert cell.wait().text.endswith("Ada 7")
    assert "hunter2" not in str(kernel.messages)


def test_a_kernels_death_ends_plain_jobs_and_spares_kept_ones(start_kernel, runs, tmp_path):
    kernel, code = start_kernel(), "%%shell --keep train\nexec python saves.py kept"
    kernel.run("%%shell --bg\nexec python saves.py plain")
    kernel.start(code).wait_for("training kept")
    plain, kept = runs.started("plain", "kept")
    assert kept not in kernel.children()
    kernel.kill()
    assert_gone([plain])
    kernel.restart()
    cell = kernel.start(code).wait_for("training kept")
    assert runs.started("kept") == [kept]
    kernel.interrupt()
    assert cell.wait().error == ABORTED
    assert runs.saved == {"kept": "whole"}


@pytest.mark.full
def test_the_truffle_command_stops_a_job_that_outlived_a_restart(start_kernel, runs, tmp_path):
    kernel = start_kernel()
    kernel.run("%%shell --bg --keep long\nexec python saves.py kept")
    runs.started("kept")
    kernel.restart()

    port = int(Path(find("long", str(tmp_path)).path, "socket").read_text().split()[0])
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"not the password")
        assert link.recv(1) == b""

    assert re.search(r"long +running", truffle("jobs").stdout)
    assert "has ended" in truffle("stop", "long").stderr
    assert runs.saved == {"kept": "whole"}
    assert "saving kept" in truffle("attach", "long").stdout


@pytest.mark.full
def test_a_stage_runs_again_only_when_what_it_needs_has_changed(kernel, tmp_path):
    code = "%%shell --keep make --needs in --makes out\necho run >>starts; echo made >out"
    for text, starts in [("a", 1), ("a", 1), ("b", 2)]:
        (tmp_path / "in").write_text(text)
        assert (cell := kernel.run(code)).status == "ok", cell
        assert (tmp_path / "starts").read_text().count("run") == starts
    assert "Cannot write the log" in kernel.run("%%shell --keep bad --log no/log\n:").error
    assert find("bad", str(tmp_path)) is None


def test_a_stop_wakes_the_python_tool_from_its_sleep(kernel, model, press, tmp_path):
    code = "import time; kept = 1; open('begun', 'w').close(); time.sleep(300); late = 1"
    model.reply(call("python", code=code))
    cell = kernel.start("%%agent\nGo")
    wait_until(lambda: (tmp_path / "begun").exists() or cell.done, "the code to begin", 200)
    press(cell)
    assert cell.wait().error == ABORTED
    assert kernel.value("kept, 'late' in dir()") == (1, False)


@pytest.mark.full
@pytest.mark.parametrize("start", ["subprocess.run", "os.system"])
def test_a_child_of_the_python_tool_saves(kernel, unfenced, model, runs, press, start):
    model.reply(call("python", code=f"import os, subprocess; {start}('python saves.py child')"))
    cell = kernel.start("%%agent\nGo")
    tree = runs.started("child")
    press(cell)
    assert cell.wait().error == ABORTED
    assert runs.saved == {"child": "whole"}
    assert_gone(tree)


@pytest.mark.full
def test_the_bash_and_jobs_tools_run_and_stop(kernel, unfenced, model, runs):
    model.reply(call("bash", command="echo $((6 * 7))"))
    model.reply(call("jobs", action="start", command="exec python saves.py job"))
    model.reply(call("jobs", action="wait", job="saves", pattern="training"))
    model.reply(call("jobs", action="stop", job="saves"))
    model.reply(call("bash", command="exec python saves.py tool"))
    cell = kernel.start("%%agent\nGo")
    runs.started("tool")
    cell.press_stop()
    assert cell.wait().error == ABORTED
    assert "42" in model.requests[1].results[-1].text
    assert runs.saved == {"job": "whole", "tool": "whole"}


@pytest.mark.full
@pytest.mark.parametrize("line", ["!python saves.py child", "shell('exec python saves.py child')"])
def test_all_cells_stops_a_plain_cells_command(kernel, runs, line):
    kernel.run_silently("%config Truffle.all_cells = True\nfrom truffle_magic import shell")
    cell = kernel.start(f"{line}\nlate = 1")
    runs.started("child")
    kernel.interrupt()
    assert cell.wait().status == "error"
    assert runs.saved == {"child": "whole"}
    assert not kernel.value("'late' in dir()")


@pytest.mark.full
@pytest.mark.parametrize("wait", ["__import__('time').sleep(300)", "job.wait()"])
def test_an_interrupt_by_message_ends_a_plain_cells_wait(kernel, runs, wait):
    kernel.run("%%shell --bg --job job\nexec python saves.py job")
    cell = kernel.start(f"print('waiting', flush=True); {wait}").wait_for("waiting")
    kernel.request("control", "interrupt_request")
    assert cell.wait().status == "error"
    kernel.run("%truffle stop all")


@pytest.mark.full
def test_an_mcp_server_answers_and_ends_with_the_kernel(start_kernel, model):
    kernel = start_kernel()
    demo = Path(__file__).parents[1] / "tools/mcp/demo_server.py"
    setting = {"demo": {"command": "python", "args": [str(demo)]}}
    kernel.run_silently(f"%config Truffle.mcp_servers = {setting!r}")
    model.reply(call("demo-total", numbers=[40, 2]))
    model.reply("Done.")
    assert (cell := kernel.run("%%agent\nGo", timeout=200)).status == "ok", cell
    assert "42" in model.requests[-1].results[-1].text
    servers = [child for child in kernel.children() if "demo_server" in str(child.cmdline())]
    assert servers
    kernel.kill()
    assert_gone(servers)


@pytest.mark.full
def test_the_doctor_tries_a_stop(kernel):
    kernel.run_silently("import os; del os.environ['TRUFFLE_MODEL']")
    assert "✓ stop" in kernel.run("%truffle doctor").text


@pytest.mark.parametrize("options", [{"on": "slurm"}, {"on": "ssh:host"}, {"tty": True}])
def test_what_windows_cannot_do_is_refused(options):
    with pytest.raises(TruffleError, match=r"^Windows [^\n]*$"):
        Command(CommandSpec(":", **options))


def test_gits_bash_is_chosen_and_never_wsls(tmp_path, monkeypatch):
    def install(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    folders = ["Windows/System32", "WindowsApps", "Git/usr/bin", "Git/cmd"]
    monkeypatch.setenv("PATH", os.pathsep.join(str(tmp_path / each) for each in folders))
    for name in ("SYSTEMROOT", "PROGRAMFILES", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "Windows"))
    install("Windows/System32/bash.exe", "WindowsApps/bash.exe")
    with pytest.raises(TruffleError, match=r"winget install Git\.Git"):
        Command(CommandSpec(":"))
    install("Git/cmd/git.exe", "Git/bin/bash.exe", "Git/usr/bin/bash.exe")
    assert find_bash() == str(tmp_path / "Git/bin/bash.exe")


@pytest.mark.full
def test_a_python_cell_runs_as_a_job_and_a_stop_brings_back_what_it_had(kernel):
    kernel.run("rows = [1, 2]")
    cell = kernel.start(
        "%%job\nimport time\nrows.append(3)\nprint('wait' + 'ing')\ntime.sleep(300)"
    )
    cell.wait_for("waiting")
    kernel.interrupt()
    assert cell.wait().error == ABORTED
    assert kernel.value("rows") == [1, 2, 3]
