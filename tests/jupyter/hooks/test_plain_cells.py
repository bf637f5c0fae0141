"""Plain Python cells under Truffle.all_cells."""

import psutil
import pytest

from tests.support.waiting import wait_until

SET_UP = """
import asyncio, itertools, os, signal, subprocess, sys, threading, time
from truffle_magic import shell
def begin(): open("begun", "w").close()
"""
ABORTED = "Aborted: Operation aborted"
INTERRUPTED = "KeyboardInterrupt: "


@pytest.fixture
def start(kernel, tmp_path):
    kernel.run_silently(f"%config Truffle.all_cells = True\n{SET_UP}")

    def start(code):
        (tmp_path / "begun").unlink(missing_ok=True)
        cell = kernel.start(code)
        wait_until((tmp_path / "begun").exists)
        return cell

    return start


def stopped(cell):
    cell.kernel.interrupt()
    return cell.wait()


def lives(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


DETACHED = "subprocess.Popen(['sleep', '300'], start_new_session=True)"


def test_stop_ends_what_the_cell_started_and_a_normal_end_leaves_it(kernel, start):
    assert kernel.run(f"earlier = {DETACHED}").status == "ok"
    cell = stopped(start(f"later = {DETACHED}\nbegin(); time.sleep(300)"))
    assert cell.error in (INTERRUPTED, ABORTED)  # The latter between two statements.
    assert [lives(pid) for pid in kernel.value("earlier.pid, later.pid")] == [True, False]


def test_error_leaves_what_the_cell_started(kernel, start):
    assert kernel.run(f"child = {DETACHED}\n1 / 0").status == "error"
    assert lives(kernel.value("child.pid"))


def test_child_gets_its_grace_and_the_cell_says_so(start, train, tmp_path):
    cell = start(f"begin(); subprocess.run({train!r}.replace(' ', ' -u ').split())")
    cell.wait_for("training").kernel.interrupt()
    cell.wait_for("Waiting for python")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == INTERRUPTED
    assert (tmp_path / "checkpoint").read_text() == "whole"


def test_second_interrupt_ends_a_clean_up_that_hangs(start):
    cell = start("try:\n    begin(); time.sleep(300)\nfinally:\n    time.sleep(300)")
    cell.kernel.interrupt()
    cell.wait_for("Waiting for the code's clean-up (30 s). Interrupt again")
    assert stopped(cell).error == INTERRUPTED


def test_code_that_catches_the_interrupt_returns_what_it_has_but_the_cell_ends(kernel, start):
    code = """
def fit():
    try:
        begin(); time.sleep(300)
    except KeyboardInterrupt:
        pass
    return "so far"
model = fit()
after = 1
"""
    cell = stopped(start(code))
    assert (cell.error, cell.text) == (ABORTED, "[Stopped, so the rest of the cell was not run.]\n")
    assert kernel.value("model, 'after' in globals()") == ("so far", False)


@pytest.mark.parametrize("loop", ["while True", "for _ in range(999)"])
def test_loop_that_catches_everything_does_not_go_round_again(kernel, start, loop):
    kernel.run("%config Truffle.grace = 600")
    cell = start(f"{loop}:\n    try:\n        begin(); time.sleep(300)\n    except:\n        pass")
    assert stopped(cell).error == INTERRUPTED


def test_caught_in_the_last_statement_it_still_halts_run_all(kernel, start):
    cell = start("try:\n    begin(); time.sleep(300)\nexcept KeyboardInterrupt:\n    pass")
    following = kernel.start("1")
    assert stopped(cell).error == ABORTED
    assert following.wait().status == "aborted"


def test_handler_runs_and_cannot_swallow_the_stop(kernel, start):
    kernel.run("%config Truffle.grace = 600")
    code = """
ran = []
handler = lambda *_: ran.append(1)
signal.signal(signal.SIGINT, handler)
assert signal.getsignal(signal.SIGINT) is handler
def rest():
    time.sleep(300)
def begin_at_rest():
    place = lambda frame: (frame.f_code, frame.f_lineno - 1)
    main, code = threading.main_thread().ident, rest.__code__
    while place(sys._current_frames()[main]) != (code, code.co_firstlineno): time.sleep(0.01)
    begin()
threading.Thread(target=begin_at_rest).start()
rest()
"""
    assert stopped(start(code)).error in (INTERRUPTED, ABORTED)
    assert kernel.value("ran") == [1]


@pytest.mark.full
@pytest.mark.parametrize(
    "work",
    [
        "while not asked: time.sleep(0.01)\n    time.sleep(2.5)",
        "for _ in itertools.takewhile((time.time() + 3).__gt__, iter(time.time, 0)): pass",
    ],
)
def test_handler_that_asks_a_loop_to_save_gets_the_grace(start, tmp_path, work):
    """Both go on for longer than code gets that only waits."""
    code = f"""
def fit():
    asked = []
    signal.signal(signal.SIGINT, lambda *_: asked.append(1))
    begin()
    {work}
    open("checkpoint", "w").close()
fit()
"""
    assert stopped(start(code)).error == ABORTED
    assert (tmp_path / "checkpoint").exists()


@pytest.mark.parametrize("wait", ["await asyncio.sleep(300)", "time.sleep(300)"])
def test_cell_that_awaits_stops_with_its_tasks(kernel, start, wait):
    kernel.run("async def idle(): await asyncio.sleep(300)\nearlier = asyncio.create_task(idle())")
    cell = start(
        f"later = asyncio.create_task(asyncio.sleep(99))\nawait asyncio.sleep(0)\nbegin()\n{wait}"
    )
    assert stopped(cell).status == "error"
    assert kernel.value("earlier.done(), later.cancelled()") == (False, True)


@pytest.mark.parametrize(
    "code",
    [
        "%%shell\ntouch begun; sleep 300",
        "%%time\n%%shell\ntouch begun; sleep 300",
        "shell('touch begun; sleep 300')",
        "%%capture\nbegin(); time.sleep(300)",
    ],
)
def test_our_own_ways_and_nested_cells_stop_as_ever(kernel, start, code):
    assert stopped(start(code)).error == ABORTED
    assert kernel.children() == []


def test_background_job_outlives_the_stop_of_the_cell_that_started_it(kernel, start):
    cell = stopped(start("job = shell('sleep 300', bg=True)\nbegin(); job.wait()"))
    assert cell.error in (INTERRUPTED, ABORTED)
    assert "Still running" not in cell.text
    assert kernel.value("job.state") == "running"


def test_tracebacks_show_none_of_our_frames(kernel, start):
    failed = kernel.run("subprocess.run(['no-such-program'])")
    for cell in (failed, stopped(start("begin(); time.sleep(300)"))):
        assert cell.traceback
        assert "truffle_magic" not in "".join(cell.traceback)


@pytest.mark.parametrize("off", ["%config Truffle.all_cells = False", "%unload_ext truffle_magic"])
def test_turning_it_off_restores_everything(kernel, off):
    kernel.run(SET_UP)
    state = (
        "{'run_code', 'run_ast_nodes', 'showtraceback'} & vars(get_ipython()).keys() or None,"
        "[id(f) for f in (threading.Thread.start, os.system, signal.signal, os.kill)]"
    )
    before = kernel.value(state)
    kernel.run("%config Truffle.all_cells = True")
    assert kernel.value(state) != before
    assert kernel.run(off).status == "ok"
    assert kernel.value(state) == before
