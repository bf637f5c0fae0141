"""What happens to processes when the command, or the process that owns it, ends."""

import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.trees import TREES
from tests.support.waiting import wait_until
from truffle_magic.process.spawn import under_keeper

FORK_A_WORKER = "if not os.fork(): os.read(0, 1); os._exit(0)"  # Lives until the test's end.
UNTIL_READY = "while 'ready' not in command.tail(9, 99).text: time.sleep(0.01)"


def commands(marker):
    lines = set()
    for process in marker.survivors():
        with suppress(psutil.Error):
            lines.add(" ".join(process.cmdline()))
    return lines


@pytest.mark.parametrize("system", ["linux", "portable"])
@pytest.mark.parametrize("tree", ["setsid", "ignores INT and TERM"])
def test_a_killed_owner_takes_the_tree_along_despite_its_forks(owner, marker, system, tree):
    kernel = owner(
        f"spawn.SYSTEM = {system!r}\n"
        f"command = Command(CommandSpec({TREES[tree]!r}, env=env))\n"
        f"{UNTIL_READY}\n{FORK_A_WORKER}\nprint('up')"
    )
    kernel.kill()
    wait_until(lambda: not marker.survivors())


def test_a_handler_cannot_outlive_a_killed_owner(owner, marker):
    code = "import signal as s; s.signal(2, print); print('ready')\nwhile 1: s.pause()"
    script = f'python -c "{code}"'
    start = f"command = Command(CommandSpec({script!r}, env=env))"
    kernel = owner(f"{start}\n{UNTIL_READY}\nprint('up')")
    kernel.kill()
    wait_until(lambda: not marker.survivors(), timeout=15)


def test_a_command_ends_with_its_shell_and_a_background_writer_runs_on(run, marker):
    script = "(until [ -e go ]; do sleep 0.01; done; seq 999999 && touch wrote) & echo started"
    command = run(script).finish()
    assert (command.exit.status, command.text) == (0, "started\n")
    Path("go").touch()
    wait_until(lambda: not marker.survivors())
    assert Path("wrote").exists()


def test_a_command_ends_though_a_background_process_floods_its_pipe(run):
    assert run("yes &").finish().exit.status == 0


def test_after_a_normal_end_only_detached_processes_outlive_the_owner(owner, marker):
    script = "setsid sleep 301 & (nohup sleep 302 & sleep 303; true) &"
    kernel = owner(f"print(Command(CommandSpec({script!r}, env=env)).join())")
    wait_until(lambda: {"sleep 301", "sleep 302", "sleep 303"} <= commands(marker))
    kernel.kill()
    wait_until(lambda: not any(re.match(r"sleep 303|\S*bash ", line) for line in commands(marker)))
    assert {line for line in commands(marker) if "sleep" in line} == {"sleep 301", "sleep 302"}
    assert all(process.status() != psutil.STATUS_STOPPED for process in marker.survivors())


def test_no_process_is_held_while_nothing_runs(owner):
    kernel = owner("print([Command(CommandSpec('true')).join() for _ in range(3)])")
    assert psutil.Process(kernel.pid).children() == []


def test_the_private_folder_is_removed_at_exit(owner):
    kernel = owner("command = Command(CommandSpec('echo')); print(command.log_path)")
    folder = Path(kernel.said).parent
    assert folder.stat().st_mode & 0o777 == 0o700
    kernel.communicate("\n")
    assert not folder.exists()


def test_importing_commands_loads_neither_psutil_nor_ipython(owner):
    assert owner("import sys; print({'psutil', 'IPython'} & set(sys.modules))").said == "set()"


def test_a_supervised_server_has_our_streams_its_own_session_and_its_status():
    code = "import os; print(input(), os.getsid(0) == os.getppid()); raise SystemExit(7)"
    argv = under_keeper([sys.executable, "-c", code])
    done = subprocess.run(argv, input="hello\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "hello True\n")


def test_a_missing_server_is_one_line():
    done = subprocess.run(under_keeper(["no-such-server"]), capture_output=True, text=True)
    assert done.returncode == 127
    assert done.stderr == "Cannot run no-such-server: No such file or directory.\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signalling_the_keeper_ends_the_server_s_tree(marker, number):
    argv = under_keeper(["bash", "-c", marker.export + TREES["setsid"]])
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        server.send_signal(number)
    assert marker.survivors() == []


def test_a_server_that_exits_takes_its_tree_along(marker):
    subprocess.run(under_keeper(["bash", "-c", marker.export + "setsid sleep 300 &"]), check=True)
    assert marker.survivors() == []


def test_a_supervised_server_dies_with_its_owner(owner, marker):
    argv = ["bash", "-c", marker.export + TREES["setsid"]]
    kernel = owner(f"subprocess.Popen(spawn.under_keeper({argv!r}))\n{FORK_A_WORKER}")
    assert marker.survivors()
    kernel.kill()
    wait_until(lambda: not marker.survivors())
