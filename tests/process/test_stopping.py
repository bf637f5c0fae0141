import os
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.size import FULL
from tests.support.trees import TREES
from tests.support.waiting import wait_until
from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper.procfs import LinuxProcess
from truffle_magic.process.supervised import Supervised

TRAIN = "python train.py"


def asleep(marker):
    """Wait until the tree has settled, so that the stop lands where the test means it to."""

    def settled():
        try:
            return all(p.status() == psutil.STATUS_SLEEPING for p in marker.survivors())
        except psutil.Error:
            return False

    wait_until(settled)


@pytest.mark.parametrize("tree", TREES)
def test_stop_leaves_nothing(run, marker, tree):
    command = run(TREES[tree]).until()
    assert marker.survivors()
    assert command.stop().exit.stopped
    assert marker.survivors() == []


def test_timeout_leaves_nothing_and_keeps_the_output(run, marker):
    command = run("setsid sleep 300 & echo so far; sleep 300", timeout=0.7).finish()
    assert (command.exit.timed_out, command.exit.stopped) == (True, False)
    assert command.text == "so far\n"
    assert marker.survivors() == []


@pytest.mark.parametrize(
    "script",
    [
        TRAIN,
        f"{TRAIN} 2>&1 | tee log",
        f"{TRAIN} | grep --line-buffered . | tee log",
        f"timeout 300 {TRAIN}",
        f"timeout 300 bash -c '{TRAIN}; touch next' | tee log",
        f"exec > >(tee log); {TRAIN}",
        f"for i in 1 2; do ( {TRAIN}; touch next ); done",
        f"sh -c '{TRAIN}; touch next'",
        f'touch "next$({TRAIN} >&2)"',
        f"bash -c 'trap : INT; touch \"next$({TRAIN} >&2)\"'",
        f"{TRAIN} && touch next || touch next",
    ],
)
def test_a_handler_finishes_and_the_next_command_never_runs(run, marker, script):
    command = run(f"{script}\ntouch next").until().stop()
    assert Path("checkpoint").read_text() == "whole"
    assert command.text == "ready\nsaving\nsaved\n"
    assert not Path("next").exists()
    assert marker.survivors() == []


@pytest.mark.parametrize(
    "reader",
    [
        "while read line; do echo $line; done",
        'python -c \'print(input()); import sys; sys.stdin.read(); open("next", "w")\'',
    ],
)
def test_a_handler_can_print_though_its_reader_is_stopped(run, reader):
    Path("train.py").write_text(Path("train.py").read_text().replace('"saving"', '"x" * 200_000'))
    run(f"{TRAIN} | {reader}; touch next").until().stop()
    assert Path("checkpoint").exists()
    assert not Path("next").exists()


CLEAN = "trap 'sleep 0.02; echo cleaned' EXIT"
WAITS = "sh -c 'echo ready; exec sleep 300'"


@pytest.mark.parametrize(
    "script",
    [
        f"{CLEAN}; {WAITS}; echo next",
        f"{CLEAN}; {WAITS}",
        f"set -euo pipefail; {CLEAN}; {WAITS}; echo next",
        f"set -m; {CLEAN}; {WAITS}; echo next",
        f"{CLEAN}; sleep 300 & echo ready; wait; echo next",
        f"{CLEAN}; echo ready; read < <(sleep 300); echo next",
        f"{CLEAN}; mkfifo fifo; echo ready; read < fifo; echo next",
        f"{CLEAN}; x=$({WAITS} >&2); echo next",
        f"( {CLEAN}; {WAITS}; echo next ); echo next",
        f"( {CLEAN}; {WAITS}; echo next ) & wait; echo next",
        f"{{ {CLEAN}; {WAITS}; echo next; }} | tee log; echo next",
        f'bash -c "{CLEAN}; {WAITS}; echo next"; echo next',
        f'bash -ec "{CLEAN}; {WAITS}; echo next" & wait; echo next',
        f'bash -c "{CLEAN}; {WAITS}; echo next" | tee log; echo next',
        f"exec > >(tee log); {CLEAN}; {WAITS}; echo next",
    ],
)
def test_an_exit_trap_runs_to_its_end(run, marker, script):
    command = run(script).until()
    asleep(marker)
    lines = command.stop().text.splitlines()
    assert lines.count("cleaned") == 1
    assert "next" not in lines
    assert marker.survivors() == []


def test_exit_traps_run_after_the_handler_and_innermost_first(run):
    inner = f"trap 'echo inner' EXIT; {TRAIN}; true"
    command = run(f"trap 'echo outer' EXIT; bash -c \"{inner}\"").until().stop()
    assert command.text.split() == ["ready", "saving", "saved", "inner", "outer"]


@pytest.mark.parametrize("shape", ["{}", 'bash -c "{}"; echo next', 'bash -c "{}" & wait'])
@pytest.mark.parametrize("work", [WAITS, "echo ready; while :; do :; done"])
def test_a_signal_trap_runs_once_and_the_script_still_ends(run, shape, work):
    script = f"trap 'sleep 0.02; echo trapped' INT TERM; {work}; echo next"
    lines = run(shape.format(script)).until().stop().text.splitlines()
    assert lines.count("trapped") == 1
    assert "next" not in lines


def test_a_shell_that_exits_0_on_the_signal_still_counts_as_stopped(run):
    ending = run(f"trap 'exit 0' INT TERM; {WAITS}").until().stop().exit
    assert (ending.status, ending.stopped) == (0, True)


def test_a_background_job_that_handles_sigterm_gets_its_grace(run):
    code = "import signal; signal.signal(15, signal.default_int_handler); import train"
    run(f"python -c '{code}' & wait").until().stop()
    assert Path("checkpoint").exists()


def test_the_wait_is_named_and_a_kill_cuts_it_short(run, marker):
    command = run(f"{TRAIN} never | tee log").until()
    command.signal.abort()
    wait_until(lambda: command.waiting and command.waiting.names == ("python",))
    assert 250 < command.waiting.deadline - time.monotonic() <= 300
    command.scope.kill()
    assert command.finish().exit.stopped
    assert (command.waiting, command.notes) == (None, ())
    assert not Path("checkpoint").exists()
    assert marker.survivors() == []


def test_the_grace_period_ends_and_says_what_it_cut_short(run, marker):
    (note,) = run(f"{TRAIN} never", limits={"grace": 0.7}).until().stop().notes
    assert note.startswith("Killed python at the end of the grace period")
    assert marker.survivors() == []


def test_an_exit_trap_runs_even_if_the_handler_has_to_be_killed(run):
    command = run(f"trap 'echo cleaned' EXIT; {TRAIN} never; touch next").until()
    command.signal.abort()
    command.until("saving").scope.kill()
    assert command.finish().text.endswith("cleaned\n")
    assert not Path("next").exists()


def test_a_kill_does_not_wait_for_a_slow_exit_trap(run, marker):
    command = run(f"trap 'echo cleaning; sleep 300' EXIT; {WAITS}").until()
    command.signal.abort()
    command.until("cleaning").scope.kill()
    command.finish()
    assert marker.survivors() == []


LEAVES_A_DAEMON = "mkfifo go; setsid sh -c 'echo $$ ready; exec sleep 300' & read <go"


def let_the_shell_exit(command):
    """Returns the daemon."""
    daemon = psutil.Process(int(command.until().text.split()[0]))
    Path("go").write_text("\n")
    return daemon


def test_a_stop_that_crosses_with_the_news_of_the_shell_s_exit_is_total(run, marker, monkeypatch):
    follow, news = Supervised._follow, []

    def stop_as_the_news_comes(tree, *callbacks):
        news.append(follow(tree, *callbacks))
        tree.end(300)
        return news[0]

    monkeypatch.setattr(Supervised, "_follow", stop_as_the_news_comes)
    let_the_shell_exit(command := run(LEAVES_A_DAEMON))
    assert command.finish().exit.stopped
    assert news == [(Exit(0), True)]  # The keeper had not heard of the stop.
    assert marker.survivors() == []


def test_a_stop_that_reaches_the_keeper_together_with_the_shell_s_exit_is_total(run, marker):
    command = run(LEAVES_A_DAEMON).until()
    keeper = psutil.Process(command.pid)
    (shell,) = keeper.children()
    keeper.suspend()
    try:
        wait_until(lambda: keeper.status() == psutil.STATUS_STOPPED)
        let_the_shell_exit(command)
        wait_until(lambda: shell.status() == psutil.STATUS_ZOMBIE)
        command.signal.abort()
    finally:
        keeper.resume()
    assert (command.finish().exit.status, command.exit.stopped) == (0, True)
    assert marker.survivors() == []


@pytest.mark.anyio
async def test_a_stop_after_the_shell_s_exit_spares_its_daemon(run, marker):
    daemon = let_the_shell_exit(command := run(LEAVES_A_DAEMON))
    await command.finish().stop().settle()
    assert not command.exit.stopped
    assert daemon in marker.survivors()


def test_a_stop_spares_other_commands_and_earlier_processes(run):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as server:
        other = run("echo ready; until [ -e go ]; do sleep 0.01; done").until()
        run(TREES["background jobs"]).until().stop()
        Path("go").touch()
        assert other.finish().exit.status == 0
    assert server.returncode == 0


def test_a_reused_pid_is_not_signalled():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as successor:
        predecessor = LinuxProcess.look_up(successor.pid)
        predecessor.born -= 1
        predecessor.send(signal.SIGKILL)
    assert successor.returncode == 0


def test_an_idle_kernel_s_ignored_sigint_is_not_inherited(run):
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        command = run("grep -E 'Sig(Ign|Blk)' /proc/self/status")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert [int(mask, 16) & 0x7FFFFFFF for mask in command.finish().text.split()[1::2]] == [0, 0]


def test_a_script_that_kills_its_group_reports_that_status(run):
    command = run("sleep 300 & kill 0").finish()
    assert (command.exit.status, command.notes) == (143, ())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_the_keeper_ends_the_tree_and_says_so(run, marker, number):
    command = run("sleep 300 & echo $PPID ready; sleep 300").until()
    os.kill(int(command.text.split()[0]), number)
    assert command.finish().exit.status > 128
    assert len(command.notes) == 1
    assert marker.survivors() == []


@pytest.mark.usefixtures("like_macos")
class TestPortableBackend:
    @pytest.mark.parametrize(
        "tree",
        [
            "nested scripts",
            "timeout",
            "setsid",
            "double-forked daemon",
            "suspended",
            "ignores INT and TERM",
        ],
    )
    def test_stop_leaves_nothing(self, run, marker, tree):
        assert run(TREES[tree]).until().stop().exit.stopped
        assert marker.survivors() == []

    @pytest.mark.parametrize(
        "script",
        [
            "sleep 300 & until grep -qx sleep /proc/$!/comm; do :; done; kill -STOP $!",
            "trap 'exec sleep 300' PIPE",
        ],
        ids=["suspended and deaf", "a shell that becomes another program"],
    )
    def test_what_saves_nothing_does_not_use_up_the_grace(self, run, marker, script):
        command = run(f"{script}\necho ready; sleep 300", limits={"grace": 20}).until().stop()
        assert command.notes == ()
        assert marker.survivors() == []

    def test_the_grace_period_ends_and_says_what_it_cut_short(self, run):
        (note,) = run(f"{TRAIN} never", limits={"grace": 0.8}).until().stop().notes
        assert note.startswith("Killed python at the end of the grace period")

    @pytest.mark.parametrize("script", ["{}", "bash both.sh"])
    def test_runs_in_parallel_each_get_to_save(self, run, script):
        Path("both.sh").write_text(BOTH)
        command = run(script.format(BOTH))
        wait_until(lambda: command.text.count("ready") == 2)
        assert command.stop().text.count("saved") == 2

    def test_a_signal_trap_runs(self, run):
        lines = run(f"trap 'echo trapped' INT; {WAITS}; echo next").until().stop().text.split()
        assert lines == ["ready", "trapped"]

    def test_an_interrupted_substitution_is_not_acted_on(self, run):
        run(f'touch "next$({WAITS} >&2)"').until().stop()
        assert not Path("next").exists()

    def test_a_handler_finishes_then_the_exit_trap_and_nothing_else(self, run):
        command = run(f"{CLEAN}; timeout 300 {TRAIN} | tee log; echo next").until().stop()
        assert Path("checkpoint").exists()
        assert "saved\n" in command.text
        assert command.text.endswith("cleaned\n")
        assert "next" not in command.text.splitlines()


THREADED = """
import signal, threading, time
def wait_for_it(): signal.sigwait([signal.SIGINT]); print("saved"); __import__("os")._exit(0)
def start(target, *args): threading.Thread(target=target, args=args, daemon=True).start()
{}
try: print("ready"); time.sleep(300)
except KeyboardInterrupt: print("saved")
"""


@pytest.mark.parametrize(
    "threads",
    [
        "for _ in range(8): start(time.sleep, 300)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); start(wait_for_it)",
    ],
    ids=["main thread handles it", "another thread waits for it"],
)
def test_program_with_threads_hears_the_stop(run, marker, threads):
    Path("threaded.py").write_text(THREADED.format(threads))
    for _ in range(8 if FULL else 2):
        command = run("python -IS -u threaded.py").until()
        asleep(marker)
        assert command.stop().text == "ready\nsaved\n"


WITH_WORKERS = """
import concurrent.futures, multiprocessing, signal, time
multiprocessing.set_start_method("fork")
deaf = dict(initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
with {} as helper:
    {}
    try: print("ready"); time.sleep(300)
    except KeyboardInterrupt: {}; print("saved")
"""


@pytest.mark.parametrize(
    ("helper", "use"),
    [
        ("multiprocessing.Pool(1, **deaf)", "helper.apply(time.sleep, [0.3])"),
        ("concurrent.futures.ProcessPoolExecutor(1, **deaf)", "helper.submit(abs, 1).result()"),
        ("multiprocessing.Manager()", "helper.dict().keys()"),
    ],
)
def test_workers_that_ignore_it_live_while_their_parent_saves(run, marker, helper, use):
    Path("workers.py").write_text(WITH_WORKERS.format(helper, use, use))
    assert run("python workers.py").until().stop().text == "ready\nsaved\n"
    assert marker.survivors() == []


def test_deaf_child_ends_as_soon_as_its_parent_has(run, marker):
    code = (
        "import os, signal as s, time\n"
        "if not os.fork(): s.signal(2, s.SIG_IGN); s.signal(15, s.SIG_IGN); print('ready')\n"
        "time.sleep(300)"
    )
    run(f'python -c "{code}"').until().stop()
    assert marker.survivors() == []


BOTH = f"{TRAIN} & {TRAIN} & wait"


@pytest.mark.parametrize(
    "script",
    [BOTH, f"set -m; {BOTH}", "bash train.sh", f"seq 2 | (while read; do {TRAIN} & done; wait)"],
)
def test_runs_in_parallel_each_get_to_save(run, script):
    Path("train.sh").write_text(f"set -euo pipefail\n{BOTH}")
    command = run(f"{script}\necho next")
    wait_until(lambda: command.text.count("ready") == 2)
    assert command.stop().text.count("saved") == 2
    assert "set -m" in script or not re.sub("ready|saving|saved", "", command.text).strip()


def test_a_background_python_keeps_its_path_and_its_own_sitecustomize(run):
    Path("mine").mkdir()
    Path("mine/sitecustomize.py").write_text("print('mine')")
    show = "python -c 'import sys, sitecustomize as s; print(sys.path, s.__file__)'"
    plain, behind = (
        run(script, env={"PYTHONPATH": "mine"}).finish().text for script in (show, f"{show} & wait")
    )
    assert plain.startswith("mine\n")
    assert behind == plain


@pytest.mark.parametrize(
    ("script", "has_a_job"),
    [
        ("true && true &>/dev/null |& cat 2>&1", False),
        (': "http://h/?a=1&b=2"', False),
        ("# Don't & won't\n# \"\n: 'http://h/?a=1&b=2' $# a\\&b \"R \\\" & D\"", False),
        (": 'a&b' & wait", True),
        ("# don't\n: & wait\n# won't", True),
        (': "\n" & : "\n"', True),
        (": <<E\ndon't\nE\n: &\n: <<E\nwon't\nE", True),
        ("sh -c ': & wait'", True),
    ],
)
def test_only_a_script_with_a_background_job_gets_our_pythonpath(run, script, has_a_job):
    path = run(f"{script}\necho $PYTHONPATH", env={"PYTHONPATH": "mine"}).finish().text
    assert path.endswith("/startup:mine\n") if has_a_job else path == "mine\n"


@pytest.mark.parametrize("first", ["", "trap : EXIT"])
def test_a_shell_that_is_stopped_as_it_forks_says_nothing_of_its_child(run, first):
    # The slow expansion holds bash between its last look at its traps and the fork.
    script = f'{first}\nprintf -v x %08000d 0; echo ready; sleep "300${{x//0/}}"'
    assert run(script).until().stop().text == "ready\n"
