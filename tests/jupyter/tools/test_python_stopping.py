import re

import pytest

from tests.support.model import call, hold
from tests.support.waiting import wait_until

STOPPED = "Aborted: Operation aborted"
SET_UP = """
import asyncio, concurrent.futures, multiprocessing, os, subprocess, threading, time
multiprocessing.set_start_method("fork", force=True)  # Or workers would not find `nap`.
def begin(*_): open("begun", "w").close()
def nap(_): begin(); time.sleep(300)
"""
BLOCKERS = {
    "busy loop": "begin()\nwhile True: pass",
    "sleep": "begin(); time.sleep(300)",
    "await": "begin(); await asyncio.sleep(300)",
    "lock": "begin(); threading.Event().wait()",
    "print loop": "begin()\nwhile True: print('on and on')",
    "subprocess": "subprocess.run('touch begun; sleep 300; sleep 300', shell=True)",
    "deaf child": "subprocess.run(['setsid', 'sh', '-c', 'trap \"\" 2 15; >begun; sleep 300'])",
    "os.system": "os.system('touch begun; sleep 300')",
    "pool": "pool = multiprocessing.Pool(2); pool.map(nap, range(9))",
    "executor": (
        "with concurrent.futures.ProcessPoolExecutor(2) as pool: list(pool.map(nap, range(9)))"
    ),
    "joblib": "import joblib; joblib.Parallel(2)(joblib.delayed(nap)(n) for n in range(9))",
    "bare except": "while True:\n    try: nap(0)\n    except: pass",
    "blocking task": "async def f(): nap(0)\nawait asyncio.gather(f())",
    "repr that hangs": "class A:\n    def __repr__(self): nap(0)\nA()",
}


@pytest.fixture
def start_python(model, tmp_path):
    def start_python(kernel, code):
        kernel.run(SET_UP)
        next_line = "" if "__repr__" in code else "late = 1"
        model.reply(call("python", code=f"kept = 1; print('so', 'far')\n{code}\n{next_line}"))
        cell = kernel.start("%%agent\nGo")
        wait_until(lambda: (tmp_path / "begun").exists() or cell.done, "the code to begin")
        return cell

    return start_python


def workers(kernel):
    """The trackers of multiprocessing and joblib serve the whole kernel, and are left alone."""
    return [child for child in kernel.children() if "resource_tracker" not in str(child.cmdline())]


@pytest.mark.parametrize("kind", BLOCKERS)
def test_stop_ends_the_code_and_its_processes_and_keeps_variables(
    start_kernel, kernel, model, press, start_python, kind
):
    kernel = start_kernel() if kind == "joblib" else kernel
    cell = start_python(kernel, BLOCKERS[kind])
    press(cell)
    assert cell.wait().error == STOPPED
    assert workers(kernel) == []
    assert len(model.requests) == 1
    assert kernel.value("kept, 'late' in globals()") == (1, False)

    model.reply("Carrying on.")
    assert kernel.run("%%agent\nAnd now?").status == "ok"
    (result,) = model.requests[-1].results
    assert result.endswith("[interrupted]")
    assert "so far" in result or kind == "print loop"


@pytest.mark.parametrize("any_kernel", [6], indirect=True)
@pytest.mark.parametrize("kind", ["busy loop", "sleep", "await", "subprocess"])
def test_it_also_stops_on_ipykernel_6(any_kernel, start_python, kind):
    cell = start_python(any_kernel, BLOCKERS[kind])
    cell.press_stop()
    assert cell.wait().error == STOPPED
    assert any_kernel.value("kept, 'late' in globals()") == (1, False)


def test_click_spares_the_processes_and_pools_of_earlier_cells(kernel, start_python):
    kernel.run(
        f"{SET_UP}server = subprocess.Popen(['sleep', '300']); mine = multiprocessing.Pool(1)"
    )
    before = set(kernel.children())
    cell = start_python(kernel, BLOCKERS["pool"])
    cell.click("Stop")
    cell.wait()
    assert set(kernel.children()) == before
    assert kernel.value("mine.apply(abs, [-1])") == 1
    kernel.run("mine.terminate(); server.kill(); server.wait()")


CLEANS_UP = """
try:
    nap(0)
finally:
    print("cleaning", "up")
    while not os.path.exists("may-finish"): time.sleep(0.01)
    cleaned = True
"""


def test_clean_up_runs_to_its_end(kernel, press, start_python, tmp_path):
    cell = start_python(kernel, CLEANS_UP)
    press(cell)
    cell.wait_for("cleaning up").wait_for("the code's clean-up")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == STOPPED
    assert kernel.value("cleaned, 'late' in globals()") == (True, False)


def test_later_press_ends_a_clean_up_that_hangs(kernel, press, start_python):
    cell = start_python(kernel, CLEANS_UP)
    press(cell)
    # Presses within half a second of the first count as one, so wait for the countdown to move.
    wait_until(lambda: re.search(r"clean-up\D*[12]\d s", cell.text), "the countdown")
    press(cell, "Kill now")
    assert cell.wait().error == STOPPED
    assert kernel.value("'cleaned' in globals()") is False


def test_clean_up_that_hangs_ends_with_the_grace(kernel, start_python):
    kernel.run("%config Truffle.grace = 0.1")
    cell = start_python(kernel, CLEANS_UP)
    cell.click("Stop")
    assert cell.wait().error == STOPPED


def test_cell_says_that_it_waits_for_a_long_c_call(kernel, press, start_python, tmp_path):
    # Opening a pipe blocks until it has a writer, and here no signal ends that.
    kernel.run(
        "import ctypes, os, signal\nos.mkfifo('pipe')\nlibc = ctypes.CDLL(None)\n"
        "def long_call():\n"
        "    signal.siginterrupt(signal.SIGINT, False); begin(); libc.open(b'pipe', os.O_RDONLY)"
    )
    cell = start_python(kernel, "long_call()")
    wait_until(lambda: "fifo" in wchan(kernel) or "partner" in wchan(kernel), "the C call")
    press(cell)
    cell.wait_for("Waiting for a long call to return")
    (tmp_path / "pipe").write_text("")
    assert cell.wait().error == STOPPED
    assert kernel.value("'late' in globals()") is False


def wchan(kernel):
    with open(f"/proc/{kernel.pid}/wchan") as file:
        return file.read()


def test_time_limit_stops_code_that_blocks_the_loop(kernel, model):
    model.reply("Warm.")
    kernel.run("%%agent\nHello")
    model.reply(call("python", code="while True: pass"))
    assert "max_seconds" in kernel.run("%%agent --max-seconds 1\nGo").error


def test_stop_also_ends_what_finished_calls_left_running(kernel, model):
    kernel.run(SET_UP)
    model.reply(
        call("python", code="child = subprocess.Popen(['sleep', '300'])"),
        call(
            "python", code="async def f(): await asyncio.sleep(300)\nt = asyncio.create_task(f())"
        ),
        call("bash", command="sleep 300 &"),
    )
    model.reply(gate := hold())
    cell = kernel.start("%%agent\nGo")
    gate.wait()
    cell.click("Stop")
    cell.wait()
    assert kernel.children() == []
    assert kernel.value("t.cancelled()")
