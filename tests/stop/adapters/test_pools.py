"""A stop calls off the jobs that its cell gave to a pool, and no others."""

import psutil
import pytest

from tests.support.hand_off import place  # noqa: F401
from tests.support.waiting import wait_until

# ruff: noqa: F811
full = pytest.mark.full
JOBS = """
def command(n):
    touch(f"began-{n}")
    subprocess.run(["sh", "-c", f"echo $$ > new{n}; mv new{n} pid-{n}; exec sleep 300"])
def busy(n):
    touch(f"began-{n}")
    until("may-finish")
    return n
"""


def assert_commands_ended(place):
    for name in place.files("pid-*"):
        pid = int((place.folder / name).read_text())
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


JOBLIB = (
    "from joblib import Parallel, delayed\nParallel(2, {!r})(delayed(command)(n) for n in range(8))"
)
SUBMIT = "[pool.submit(command, n) for n in range(8)]"
OWN = {
    "threads": f"with ThreadPoolExecutor(2) as pool: {SUBMIT}",
    "processes": f"with ProcessPoolExecutor(2) as pool: {SUBMIT}",
    "Pool": "multiprocessing.Pool(2).map(command, range(8), 1)",
    "ThreadPool": "multiprocessing.pool.ThreadPool(2).map(command, range(8), 1)",
    "joblib's threads": JOBLIB.format("threading"),
    "joblib's processes": JOBLIB.format("loky"),
}


@pytest.mark.parametrize("kind", ["threads", *(pytest.param(k, marks=full) for k in [*OWN][1:])])
def test_queued_jobs_never_start_and_the_commands_end(place, kind):
    place.run(JOBS)
    cell = place.stop(place.start(OWN[kind], "pid-0", "pid-1"))
    assert_commands_ended(place)
    assert "Still running" not in cell.text
    assert "Exception in thread" not in cell.text
    assert place.files("began-*") == ["began-0", "began-1"]


# loky kills a worker's children and then the worker, which may take its next job in between.
SLOW_TO_KILL = """
import psutil
from unittest.mock import patch
def kill_slowly(worker):
    for child in psutil.Process(worker.pid).children(): child.kill()
    time.sleep(0.1)
    os.kill(worker.pid, 9)
    worker.join()
slowly = patch("joblib.externals.loky.process_executor.kill_process_tree", kill_slowly)
"""


@full
def test_worker_that_joblib_is_killing_starts_no_further_command(place):
    place.run(f"{JOBS}{SLOW_TO_KILL}slowly.start()")
    place.stop(place.start(OWN["joblib's processes"], "pid-0", "pid-1"))
    place.run("slowly.stop()")
    assert_commands_ended(place)
    assert place.files("began-*") == ["began-0", "began-1"]


RESULTS = "[f.result() for f in [pool.submit(command, n) for n in range(8)]]"
APPLIED = "[r.get() for r in [pool.apply_async(command, [n]) for n in range(8)]]"
EARLIER = {
    "processes": ("ProcessPoolExecutor(2)", RESULTS),
    "threads": ("ThreadPoolExecutor(2)", RESULTS),
    "Pool.map": ("multiprocessing.Pool(2)", "pool.map(command, range(8), 1)"),
    "Pool.imap": ("multiprocessing.Pool(2)", "list(pool.imap(command, range(8)))"),
    "Pool.apply_async": ("multiprocessing.Pool(2)", APPLIED),
    "ThreadPool": ("multiprocessing.pool.ThreadPool(2)", "pool.map(command, range(8), 1)"),
}
CLOSE = "pool.shutdown() if hasattr(pool, 'shutdown') else (pool.close(), pool.join())"


@pytest.mark.parametrize(
    "kind", ["processes", *(pytest.param(k, marks=full) for k in [*EARLIER][1:])]
)
def test_pool_from_an_earlier_cell_drops_the_jobs_and_works_on(place, kind):
    pool, code = EARLIER[kind]
    place.run(f"{JOBS}pool = {pool}; list(pool.map(abs, [1, 2]))")
    cell = place.stop(place.start(code, "pid-0", "pid-1"))
    assert_commands_ended(place)
    assert "Still running" not in cell.text
    assert place.kernel.value("list(pool.map(abs, [-1, -2]))") == [1, 2]
    place.run(CLOSE)
    assert place.files("began-*") == ["began-0", "began-1"]


@full
@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_jobs_of_another_cell_are_untouched(place, pool):
    place.run(f"{JOBS}pool = {pool}(1); theirs = [pool.submit(busy, n) for n in range(4)]")
    code = "ours = [pool.submit(busy, n) for n in range(4, 8)]; touch('sent'); ours[0].result()"
    place.stop(place.start(code, "sent", "began-0"))
    assert place.kernel.value("[f.cancelled() for f in ours]") == [True] * 4
    (place.folder / "may-finish").touch()
    assert place.kernel.value("[f.result() for f in theirs], pool.shutdown()")[0] == [0, 1, 2, 3]


@full
def test_command_of_another_cells_job_is_spared_in_a_worker_that_has_served_us(place):
    place.run(
        f"{JOBS}pool = ProcessPoolExecutor(1)\n"
        "threading.Thread(target=lambda: (until('served'), pool.submit(command, 0))).start()"
    )
    code = "pool.submit(abs, 1).result(); touch('served'); time.sleep(300)"
    place.stop(place.start(code, "pid-0"))
    command = psutil.Process(int((place.folder / "pid-0").read_text()))
    assert command.status() != psutil.STATUS_ZOMBIE
    command.kill()
    place.run("pool.shutdown()")


@full
def test_interrupt_of_the_whole_group_starts_no_job_that_was_sent_ahead(place):
    place.run(f"{JOBS}pool = ProcessPoolExecutor(2); list(pool.map(abs, [1, 2]))")
    cell = place.start("list(pool.map(busy, range(8)))", "began-0", "began-1")
    place.kernel.interrupt()
    cell.wait()
    assert place.kernel.value("pool.submit(abs, -1).result(), pool.shutdown()") == (1, None)
    assert place.files("began-*") == ["began-0", "began-1"]


@full
def test_job_that_a_clean_up_submits_runs(place):
    place.run("pool = ThreadPoolExecutor(1)")
    code = "try: touch('begun'); time.sleep(300)\nfinally: pool.submit(touch, 'saved').result()"
    place.stop(place.start(code, "begun"))
    place.run("pool.shutdown()")
    assert place.files("saved") == ["saved"]


@full
def test_job_in_a_process_that_goes_on_is_named(place):
    stubborn = "def stubborn():\n try: busy(0)\n except KeyboardInterrupt: busy(0)\n"
    place.run(f"{JOBS}{stubborn}pool = ProcessPoolExecutor(1)")
    worker = place.kernel.value("pool.submit(os.getpid).result()")
    code = "job = pool.submit(stubborn); touch('submitted'); job.result()"
    cell = place.stop(place.start(code, "began-0", "submitted"))
    (place.folder / "may-finish").touch()
    place.run("job.result(); pool.shutdown()")
    assert f"Still running after the stop: pool job in process {worker}." in cell.text


def test_threads_and_their_jobs_are_named_to_the_user_and_the_model(place):
    place.run(f"{JOBS}threading.Thread(target=busy, args=[2], name='earlier').start()")
    code = (
        "threading.Thread(target=busy, args=[0], name='loader').start()\n"
        "pool = ThreadPoolExecutor(1); pool.submit(busy, 1).result()"
    )
    cell = place.stop(place.start(code, "began-0", "began-1"))
    (place.folder / "may-finish").touch()
    place.run("pool.shutdown()")
    note = "Still running after the stop: thread loader; pool job busy."
    assert cell.text.count(note) == 1
    if not place.is_plain:
        place.model.reply("ok")
        place.run("%%agent\nNext")
        assert place.model.requests[-1].results == [f"[{note}]\n[interrupted]"]


@full
def test_without_its_private_part_a_pool_maps_as_usual(start_kernel, model):
    kernel = start_kernel()
    kernel.run(
        "import multiprocessing, truffle_magic.compat.multiprocessing as compat\n"
        "compat.Pool = object\n%config Truffle.all_cells = True"
    )
    assert "[1]" in kernel.run("with multiprocessing.Pool(1) as p: print(p.map(abs, [-1]))").text
    assert "a stop leaves a `map` running" in kernel.value(
        "str(__import__('truffle_magic.compat.parts').compat.parts.losses())"
    )


@full
def test_what_a_finished_cell_left_running_keeps_no_ledger_alive(kernel, tmp_path):
    kernel.run("%config Truffle.all_cells = True")
    kernel.run(
        "import gc, subprocess, threading, weakref\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "from truffle_magic.stop.owner import current_ledger\n"
        "ledger, done = weakref.ref(current_ledger()), threading.Event()\n"
        "threading.Thread(target=done.wait).start()\n"
        "pool = ThreadPoolExecutor(1); pool.submit(done.wait); p = subprocess.Popen('true')"
    )
    wait_until(lambda: kernel.value("(gc.collect(), ledger())[1] is None"), "the ledger's end")
    kernel.run("done.set(); pool.shutdown(); p.wait()\n%config Truffle.all_cells = False")


@full
@pytest.mark.parametrize("method", ["fork", "forkserver"])  # The second is Python 3.14's default.
def test_idle_pool_of_an_earlier_cell_works_after_a_stop(place, method):
    pool = f"__spec__, idle = None, multiprocessing.get_context({method!r})"
    place.run(f"{pool}; idle = idle.Pool(2); idle.map(abs, [1, 2])")
    place.stop(place.start("touch('began'); subprocess.run(['sleep', '300'])", "began"))
    place.run("assert idle.map_async(abs, [-3]).get(20) == [3]; idle.terminate()")
