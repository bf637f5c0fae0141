"""A stop ends what the turn started, whoever did it for the turn, and nothing else."""

import os
import re
import signal

import psutil
import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

STOPPED = "Aborted: Operation aborted"
SET_UP = """
import asyncio, concurrent.futures, ctypes, multiprocessing, os, signal, subprocess, threading, time
def begin(): open("begun", "w").close()
def after_begun():
    while not os.path.exists("begun"): time.sleep(0.005)
SLEEP = ["sh", "-c", "echo $$ > new; mv new pid; exec sleep 300"]
"""


@pytest.fixture
def start(kernel, model):
    def start(*calls, before="", line=""):
        assert kernel.run(SET_UP + before).status == "ok"
        model.reply(*(call("python", code=c) if isinstance(c, str) else c for c in calls))
        return kernel.start(f"%%agent {line}\nGo")

    return start


@pytest.fixture
def sleeper(tmp_path):
    def sleeper():
        wait_until((tmp_path / "pid").exists, "the sleeper")
        return psutil.Process(int((tmp_path / "pid").read_text()))

    return sleeper


def lives(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


BYSTANDERS = {
    "thread": "threading.Thread(target=lambda: (after_begun(), subprocess.run(SLEEP))).start()",
    "thread's os.system": (
        "import shlex\n"
        "threading.Thread(target=lambda: (after_begun(), os.system(shlex.join(SLEEP)))).start()"
    ),
    "thread that then ends": (
        "threading.Thread(target=lambda: (after_begun(), subprocess.Popen(SLEEP))).start()"
    ),
    "thread's orphan": (
        "orphan = lambda: subprocess.run(['sh', '-c', '\"$@\" &', 'sh', *SLEEP])\n"
        "threading.Thread(target=lambda: (after_begun(), orphan())).start()"
    ),
    "task": (
        "async def later():\n"
        "    await asyncio.to_thread(after_begun); subprocess.Popen(SLEEP)\n"
        "task = asyncio.ensure_future(later())"
    ),
}


@pytest.mark.parametrize("kind", BYSTANDERS)
def test_click_spares_what_an_earlier_cell_starts_during_the_call(start, sleeper, kind):
    cell = start("begin(); await asyncio.sleep(300)", before=BYSTANDERS[kind])
    bystander = sleeper()
    cell.click("Stop")
    assert cell.wait().error == STOPPED
    assert lives(bystander)
    bystander.kill()


OURS = {
    "thread": "threading.Thread(target=subprocess.run, args=[SLEEP]).start(); time.sleep(300)",
    "earlier cell's pool": "pool.submit(subprocess.run, SLEEP).result()",
    "to_thread": "await asyncio.to_thread(subprocess.run, SLEEP)",
    "asyncio": "await (await asyncio.create_subprocess_exec(*SLEEP)).wait()",
    "orphan": "subprocess.run(['sh', '-c', 'setsid \"$@\" &', 'sh', *SLEEP]); time.sleep(300)",
    "own environment": "subprocess.run(SLEEP, env={'PATH': os.defpath})",
    "bare fork": "os.fork() or os.execvp('sh', SLEEP); time.sleep(300)",
    "C library": "import shlex; ctypes.CDLL(None).system(shlex.join(SLEEP).encode())",
    "Process": "multiprocessing.Process(target=os.execvp, args=['sh', SLEEP]).start()\ninput_()",
}


@pytest.mark.parametrize("kind", OURS)
def test_click_ends_what_the_call_starts_in_any_way(kernel, start, sleeper, kind):
    earlier = "pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int).result()\n"
    cell = start(OURS[kind], before=f"{earlier}input_ = threading.Event().wait")
    child = sleeper()
    cell.click("Stop")
    assert cell.wait().error == STOPPED
    assert not lives(child)
    assert kernel.run("pool.shutdown()").status == "ok"


@pytest.mark.parametrize("form", ["def", "async def"])
def test_stop_ends_what_a_tool_of_the_users_starts(start, sleeper, form):
    own = f"import truffle_magic\n@truffle_magic.tool\n{form} work(): subprocess.run(SLEEP)"
    cell = start(call("work"), before=own)
    child = sleeper()
    cell.click("Stop")
    assert cell.wait().error == STOPPED
    assert not lives(child)


# A second SIGINT, a closed pipe or a full one would each keep it from its checkpoint.
TRAINER = """
import os, time
try:
    open("training", "w").close()
    time.sleep(300)
except KeyboardInterrupt:
    while not os.path.exists("may-finish"):
        time.sleep(0.01)
    print("saving" * 50_000, flush=True)
    open("checkpoint", "w").close()
"""
TRAIN = "['python', 'train.py']"
WAYS_TO_TRAIN = {
    "run": f"subprocess.run({TRAIN})",
    "captured": f"subprocess.run({TRAIN}, capture_output=True)",
    "read": f"with subprocess.Popen({TRAIN}, stdout=subprocess.PIPE) as p: list(p.stdout)",
    "background": f"p = subprocess.Popen({TRAIN}); await asyncio.sleep(300)",
    "os.system": "os.system('python train.py; touch next')",
}


@pytest.fixture
def training(start, tmp_path):
    def training(way="run", **options):
        (tmp_path / "train.py").write_text(TRAINER)
        cell = start(WAYS_TO_TRAIN[way], **options)
        wait_until((tmp_path / "training").exists, "the training")
        return cell

    return training


def wait_past_a_double_click(cell):
    wait_until(lambda: re.search(r"Waiting for python \([12]\d s\)", cell.text), "the countdown")


@pytest.mark.parametrize("way", WAYS_TO_TRAIN)
def test_child_gets_the_grace_of_a_command(training, press, tmp_path, way):
    cell = training(way)
    press(cell)
    wait_past_a_double_click(cell)
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == STOPPED
    assert (tmp_path / "checkpoint").exists()
    assert not (tmp_path / "next").exists()


# The listener takes the signal's number from the socket, and stalls before it has counted it.
STALLING_LISTENER = """
from truffle_magic.stop.listener import Listener
arrivals = Listener.arrivals
def stalling(listener):
    if threading.current_thread() is threading.main_thread():
        return arrivals(listener)
    numbers = arrivals(listener)
    if signal.SIGINT in numbers: time.sleep(0.7)
    return numbers
Listener.arrivals = stalling
from truffle_magic.stop.interrupts import _MainThread
handle = _MainThread.handle
def handle_late(main, number, frame):
    time.sleep(0.05 if number == signal.SIGINT and not main.stopping else 0)
    handle(main, number, frame)
_MainThread.handle = handle_late
"""


@pytest.mark.full
def test_sigint_that_the_handler_and_the_listener_both_see_is_one_press(kernel, training, tmp_path):
    cell = training(before=STALLING_LISTENER)
    kernel.interrupt()
    wait_until(lambda: cell.done or re.search(r"python \(2[0-8] s\)", cell.text), "the countdown")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == STOPPED
    kernel.run("Listener.arrivals, _MainThread.handle = arrivals, handle")
    assert (tmp_path / "checkpoint").exists()


@pytest.mark.full
def test_no_line_runs_while_the_listener_has_yet_to_count_the_sigint(
    kernel, start, sleeper, tmp_path
):
    cell = start("subprocess.run(SLEEP), begin()", before=STALLING_LISTENER)
    sleeper()
    kernel.interrupt()
    assert cell.wait().error == STOPPED
    kernel.run("Listener.arrivals, _MainThread.handle = arrivals, handle")
    assert not (tmp_path / "begun").exists()


def test_no_line_runs_after_a_stopped_os_system(start, sleeper, press, tmp_path):
    cell = start("import shlex\ndef work():\n    os.system(shlex.join(SLEEP))\n    begin()\nwork()")
    sleeper()
    press(cell)
    assert cell.wait().error == STOPPED
    assert not (tmp_path / "begun").exists()


def test_child_hears_of_an_interrupt_that_reached_the_kernel_alone(kernel, training, tmp_path):
    cell = training()
    (tmp_path / "may-finish").touch()
    os.kill(kernel.pid, signal.SIGINT)
    assert cell.wait().error == STOPPED
    assert (tmp_path / "checkpoint").exists()


WITHOUT_PROC = """
from truffle_magic.stop import spawn_hooks
spawn_hooks.Unseen._children = lambda self: set()
spawn_hooks._WRAPPERS += spawn_hooks.BARE_STARTS
"""


@pytest.mark.full
def test_bare_children_end_where_the_system_does_not_list_them(start_kernel):
    kernel = start_kernel()
    kernel.run(f"{SET_UP}{WITHOUT_PROC}%config Truffle.all_cells = True")
    fork = "os.fork() or os.execvp('sleep', ['sleep', '300'])"
    cell = kernel.start(
        f"os.posix_spawnp('sleep', ['sleep', '300'], {{}})\n{fork}\ntime.sleep(300)"
    )
    wait_until(lambda: [each.name() for each in kernel.children()] == ["sleep", "sleep"])
    os.kill(kernel.pid, signal.SIGINT)
    assert cell.wait().status == "error"
    assert kernel.children() == []


def test_later_press_kills_the_child(kernel, training, press, tmp_path):
    cell = training()
    press(cell)
    wait_past_a_double_click(cell)
    press(cell, "Kill now")
    assert cell.wait().error == STOPPED
    assert kernel.children() == []
    assert "grace period" not in cell.text


def test_child_is_killed_and_named_at_the_end_of_the_grace(kernel, training):
    kernel.run("%config Truffle.grace = 0.6")
    cell = training()
    cell.click("Stop")
    assert "Killed python at the end of the grace period" in cell.wait().text
    assert kernel.children() == []


def test_command_that_a_clean_up_runs_is_left_to_finish(start, tmp_path):
    cell = start(
        "try: begin(); time.sleep(300)\n"
        "finally: subprocess.run('sleep 0.1; touch uploaded', shell=True)"
    )
    wait_until((tmp_path / "begun").exists)
    cell.click("Stop")
    assert cell.wait().error == STOPPED
    assert (tmp_path / "uploaded").exists()


def test_turn_leaves_the_standard_library_as_it_was(kernel, run_python):
    kernel.run(SET_UP)
    entries = (
        "[id(f) for f in (threading.Thread.start, subprocess.Popen.__init__, os.system)],"
        "sorted(os.environ), signal.getsignal(signal.SIGWINCH) == signal.SIG_DFL"
    )
    before = kernel.value(entries)
    run_python("subprocess.run(['true'])")
    assert kernel.value(entries) == before
    assert kernel.children() == []


def test_prints_of_an_earlier_pool_belong_to_the_call_that_submitted_them(kernel, run_python):
    kernel.run(f"{SET_UP}pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int)")
    assert run_python("pool.submit(print, 'from the job').result()").results == ["from the job"]
    kernel.run("pool.shutdown()")


HANDLERS = ["signal.SIG_IGN", "lambda *_: None"]


@pytest.mark.parametrize("handler", HANDLERS)
def test_handler_that_one_call_set_does_not_deafen_the_next(kernel, start, tmp_path, handler):
    sleep = call("bash", command="touch begun; sleep 300")
    cell = start(f"signal.signal(signal.SIGINT, {handler})", sleep)
    wait_until((tmp_path / "begun").exists)
    kernel.interrupt()
    assert cell.wait().error == STOPPED


@pytest.mark.parametrize("handler", HANDLERS)
def test_click_reaches_code_that_has_set_its_own_handler(kernel, start, tmp_path, handler):
    kernel.run("%config Truffle.grace = 0.2")
    cell = start(f"signal.signal(signal.SIGINT, {handler}); begin(); time.sleep(300)")
    wait_until((tmp_path / "begun").exists)
    cell.click("Stop")
    assert cell.wait().error == STOPPED


FIT = """
def fit():
    asked = []
    signal.signal(signal.SIGINT, lambda *_: asked.append(1))
    begin()
    while not (asked and os.path.exists("may-finish")): time.sleep(0.01)
    open("checkpoint", "w").close()
"""


def test_handler_that_saves_within_the_kernel_gets_the_grace(start, press, tmp_path):
    cell = start("fit()", before=FIT)
    wait_until((tmp_path / "begun").exists)
    press(cell)
    cell.wait_for("Waiting for the code's clean-up")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == STOPPED
    assert (tmp_path / "checkpoint").exists()


def test_earlier_pool_keeps_the_workers_that_the_calls_job_started(kernel, start, tmp_path):
    unused = "pool = concurrent.futures.ProcessPoolExecutor(1)"
    cell = start("pool.submit(abs, 1).result(); begin(); time.sleep(300)", before=unused)
    wait_until((tmp_path / "begun").exists)
    cell.click("Stop")
    cell.wait()
    assert kernel.value("pool.submit(abs, -2).result(), pool.shutdown()") == (2, None)


def test_no_line_runs_after_an_operator_that_outlasted_the_stop(start, press, tmp_path):
    # Like a matrix product, this is an operator that runs in C and that no signal ends.
    long_operator = (
        "os.mkfifo('pipe'); open('data', 'w').close()\n"
        "class Matrix: __matmul__ = ctypes.CDLL(None).open\n"
        "opening = __import__('functools').partial(Matrix.__matmul__, b'pipe')\n"
        "Matrix.__matmul__ = staticmethod(opening)\n"
        "a = Matrix()"
    )
    code = "signal.siginterrupt(signal.SIGINT, False)"
    cell = start(f"{code}\nbegin()\nb = a @ 0\nos.remove('data')", before=long_operator)
    wchan = tmp_path / f"/proc/{cell.kernel.pid}/wchan"
    wait_until(lambda: re.search("fifo|partner", wchan.read_text()), "the C call")
    press(cell)
    cell.wait_for("Waiting for a long call to return")
    (tmp_path / "pipe").write_text("")
    assert cell.wait().error == STOPPED
    assert (tmp_path / "data").exists()


def test_stop_does_not_wait_for_the_live_view(kernel, start, tmp_path):
    stall = (
        "from truffle_magic.jupyter.views.live import LiveOutput\n"
        "send, unstall = LiveOutput._tick, threading.Event()\n"
        "LiveOutput._tick = lambda *args: (begin(), unstall.wait(), send(*args))[-1]"
    )
    code = "try: open('pid', 'w').close(); time.sleep(300)"
    cell = start(f"{code}\nfinally: LiveOutput._tick = send; unstall.set()", before=stall)
    wait_until(lambda: (tmp_path / "begun").exists() and (tmp_path / "pid").exists())
    cell.click("Stop")
    assert cell.wait().error == STOPPED


def test_stopped_sub_agent_leaves_its_output_so_far_to_its_parent(kernel, model):
    model.reply(call("agent", task="Dig"))
    model.reply("Found a lead.", call("bash", command="echo part$((1+1)); sleep 300"))
    cell = kernel.start("%%agent\nGo").wait_for("part2")
    cell.click("Stop")
    cell.wait()
    model.reply("ok")
    kernel.run("%%agent\nNext")
    (result,) = model.requests[-1].results
    assert "Found a lead." in result
    assert result.endswith("part2\n[interrupted]")


def test_stop_of_a_job_ends_what_its_shell_left_behind(kernel, sleeper):
    cell = kernel.run("%%shell --bg\nsleep 300 & echo $! > new; mv new pid").wait_for("has ended")
    child = sleeper()
    assert lives(child)
    said = kernel.run(f"%truffle stop {cell.metadata['truffle']['job']}").text
    assert "What it left running is stopped" in said
    assert not lives(child)
