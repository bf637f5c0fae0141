"""Until someone presses Stop, Python gives what it gives in a kernel without us."""

import sys

import pytest

from tests.support.kernel import Kernel
from tests.support.kernelspec import AS_TRUFFLE
from tests.support.waiting import wait_until
from truffle_magic.process import landlock

SET_UP = """
import _thread, asyncio, ctypes, inspect, multiprocessing, os, pathlib, pickle, signal, subprocess
import sys, threading, time, psutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
forking = multiprocessing.get_context("fork")
def said(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, **options).stdout
def interrupted(send):
    try:
        send()
        for _ in range(3000): time.sleep(0.01)
    except KeyboardInterrupt:
        return True
SENDERS = [
    lambda: signal.raise_signal(signal.SIGINT),
    lambda: os.kill(os.getpid(), signal.SIGINT),
    lambda: signal.pthread_kill(threading.get_ident(), signal.SIGINT),
    lambda: _thread.interrupt_main(),
]
"""
# Each binds `seen`, and leaves the kernel as it found it.
CASES = {
    "pickled functions": """
functions = [os.system, os.fork, os.kill, signal.signal, signal.raise_signal,
    threading.Thread.start, subprocess.Popen.kill, ThreadPoolExecutor.submit]
class Holder: run = os.system
with forking.Pool(1) as pool:
    seen = pool.map(os.system, ["exit 3"]), pool.apply(os.system, ["true"]), Holder().run("true")
seen += tuple(pickle.loads(pickle.dumps(f)) is f for f in functions)
""",
    "os.system": """
out, into = os.pipe()
os.set_inheritable(into, True)
seen = [os.system(command) for command in (
    pathlib.Path("/bin/sh -c false"), b"exit 2", "kill -9 $$", f"echo $0 > /dev/fd/{into}")]
os.close(into)
seen.append(os.read(out, 99))
os.close(out)
for bad in (None, "a\\0b"):
    try: os.system(bad)
    except Exception as error: seen.append(type(error).__name__)
""",
    "environments": """
os.putenv("BY_PUTENV", "1"); ctypes.CDLL(None).setenv(b"BY_C", b"2", 1)
seen = [said("sh", "-c", "echo $BY_PUTENV$BY_C"), os.system("exit $BY_PUTENV")]
os.unsetenv("BY_PUTENV"); os.unsetenv("BY_C")
seen.append(said("sh", "-c", "echo $LATE", preexec_fn=lambda: os.putenv("LATE", "3")))
seen += [said("/usr/bin/env", env=env) for env in ({}, {"A": "1"}, {b"A": b"1"})]
seen.append(subprocess.Popen("true", -1, None, None, None, None, None, True, True, None, {}).wait())
""",
    "children": """
for each in psutil.Process().children():
    if each.status() == psutil.STATUS_ZOMBIE: each.wait()  # An earlier test's.
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
seen = [[each.pid == child.pid for each in psutil.Process().children(recursive=True)]]
child.stdin.close()
if len(seen[0]) == 1:  # Or this would hang.
    try:
        while True: seen.append(os.wait()[0] == child.pid)
    except ChildProcessError: pass
""",
    "own signals": """
heard = []
usual = signal.signal(signal.SIGINT, lambda *_: heard.append(1))
for send in SENDERS * 20: send(); time.sleep(0)
signal.signal(signal.SIGINT, usual)
seen = len(heard), usual is signal.default_int_handler, [interrupted(send) for send in SENDERS]
seen += (interrupted(threading.Timer(0, _thread.interrupt_main).start),)
""",
    "signals of a forked child": """
usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
with forking.Pool(1) as pool:
    seen = [str(pool.apply(signal.getsignal, [n])) for n in (signal.SIGINT, signal.SIGWINCH)]
signal.signal(signal.SIGINT, usual)
""",
    "tasks": """
loop, made = asyncio.get_running_loop(), []
def factory(loop, coro, **options):
    made.append(coro.__name__)
    return asyncio.Task(coro, loop=loop, **options)
async def work(): return 7
seen = [loop.get_task_factory()]
loop.set_task_factory(factory)
seen += [await asyncio.create_task(work()), made.count("work")]
loop.set_task_factory(None)
""",
    "pools": """
def failing():
    yield 1
    raise KeyError
seen = []
with forking.Pool(1) as pool, ThreadPoolExecutor(1) as threads:
    try:
        for each in pool.imap(abs, failing()): seen.append(each)
    except KeyError: seen.append("raised")
    seen += [pool.starmap(pow, [(2, 3)]), pool.apply(dict, kwds={"job": 1, "address": 2})]
    seen.append(threads.submit(dict, job=1, fn=2).result())
""",
    "source of a function": """
def f(): pass
file = inspect.getfile(f)  # As numba tells a cell, to place its cache.
seen = inspect.getsource(f), file.startswith("<ipython-") or "/ipykernel_" in file
""",
}
JOBLIB = """
import joblib
jobs = [joblib.delayed(os.system)("exit 1")] * 2
seen = [joblib.Parallel(2, backend)(jobs) for backend in ("multiprocessing", "threading")]
"""
SET = """
def factory(loop, coro, **options): return asyncio.Task(coro, loop=loop, **options)
def on_resize(*_): pass
asyncio.get_running_loop().set_task_factory(factory)
signal.signal(signal.SIGWINCH, on_resize);
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="They fork, and read /dev/fd.")


@pytest.fixture(scope="module")
def without_us(tmp_path_factory):
    with Kernel(load=False, cwd=tmp_path_factory.mktemp("plain")) as kernel:
        kernel.run_silently(SET_UP)
        yield kernel


@pytest.fixture(params=[pytest.param("loaded", marks=pytest.mark.full), "all_cells", "tool"])
def run_with_us(request, kernel, run_python):
    kernel.run_silently(SET_UP)
    for _ in range(2 if request.param == "loaded" else 0):
        kernel.run("%%shell\ntrue")
    kernel.run_silently(f"%config Truffle.all_cells = {request.param == 'all_cells'}")

    def run(*pieces):
        if request.param == "tool":
            assert run_python(*pieces).text.count("Traceback") == 0
        else:
            for cell in map(kernel.run, pieces):
                assert cell.status == "ok", cell

    return run


def test_results_are_those_of_a_kernel_without_us(kernel, without_us, run_with_us):
    pieces = [f"{code}results[{name!r}] = seen" for name, code in CASES.items()]
    for each in (kernel, without_us):
        each.run_silently("results = {}")
    for piece in pieces:
        without_us.run_silently(piece)
    run_with_us(*pieces)
    assert kernel.value("results") == without_us.value("results")


@pytest.mark.full
def test_joblib_runs_a_function_that_we_wrap(kernel, run_with_us):
    run_with_us(JOBLIB)
    assert kernel.value("seen") == [[1 << 8] * 2] * 2


def test_task_factory_and_handler_that_the_code_sets_stay(kernel, run_with_us):
    run_with_us(SET)
    run_with_us("kept = asyncio.get_running_loop().get_task_factory() is factory")
    undo = "signal.signal(signal.SIGWINCH, signal.SIG_DFL) is on_resize"
    seen = kernel.value(f"kept, {undo}, asyncio.get_running_loop().set_task_factory(None)")
    assert seen == (True, True, None)


def test_no_thread_listens_while_nothing_runs(kernel, run_with_us):
    run_with_us("subprocess.run('true')")
    assert "truffle-stop" not in kernel.value("[each.name for each in threading.enumerate()]")


@pytest.mark.full
def test_kernelspec_gives_the_kernel_no_child(start_kernel):
    kernel = start_kernel(load=False, args=[AS_TRUFFLE])
    assert kernel.value("__import__('psutil').Process().children()") == []


def test_warning_names_the_models_code_as_recordings_hold_it(run_python):
    (result,) = run_python("import warnings; warnings.warn('old')").results
    assert result.startswith("<python-")


def test_context_variable_lasts_from_call_to_call_until_the_user_sets_it(kernel, run_python):
    kernel.run("import contextvars; mode = contextvars.ContextVar('mode', default='usual')")
    assert run_python("mode.set('strict');", "mode.get()").results[1] == "'strict'"
    kernel.run("mode.set('mine')")
    assert run_python("mode.get()").results == ["'mine'"]


def test_child_that_dies_with_its_parent_lives(run_python):
    code = """
import ctypes, subprocess
tied = lambda: ctypes.CDLL(None).prctl(1, 15)
subprocess.run(["sleep", "0.1"], preexec_fn=tied).returncode
"""
    assert run_python(code).results == ["0"]


def test_thread_that_started_a_child_ends_with_it(kernel, run_python):
    run_python("import subprocess, sys; child = subprocess.Popen('cat', stdin=subprocess.PIPE)")
    waiting = "sum(f.f_code.co_name == '_wait_for_exit' for f in sys._current_frames().values())"
    if landlock.is_available():
        wait_until(lambda: kernel.value(waiting), "the thread")
    kernel.run("child.stdin.close()")
    wait_until(lambda: not kernel.value(waiting), "the thread's end")
    assert kernel.value("child.wait()") == 0
