import subprocess
import sys

import pytest

from tests.support.waiting import wait_until

SCRIPT = """
import concurrent.futures, dataclasses, os, sys, threading
from truffle_magic import Executor, TruffleError

@dataclasses.dataclass
class Fit:
    score: int

OFFSET = 100
def train(n, scale=1):
    print("training", n)
    return Fit(OFFSET + scale // n)

with Executor(slots=1) as pool:
    assert isinstance(pool, concurrent.futures.Executor)
    futures = [pool.submit(train, n, scale=6) for n in (2, 0, 3)]
    assert futures[2].cancel() and not futures[0].cancel()
    assert futures[0].result() == Fit(103)
    error = futures[1].exception()
    assert type(error) is ZeroDivisionError and "scale // n" in error.__notes__[0]
    assert not concurrent.futures.wait(futures).not_done
    assert "could not come back" in str(pool.submit(threading.Lock).exception())
    assert "SIGABRT" in str(pool.submit(os.abort).exception())
    try:
        pool.submit(train, threading.Lock())
    except TruffleError as error:
        print(error)
assert "IPython" not in sys.modules
Executor().submit(lambda: open("late", "w").write(os.environ["TRUFFLE_SLOT"]))
"""
SWEEP = """
import os, time
from truffle_magic import Executor
def train(n):
    open('runs', 'a').write(str(n))
    while n > 1 and not os.path.exists('go'): time.sleep(0.01)
    return n * scale
scale = {scale}
scores = list(Executor(slots=2, keep={keep}).map(train, range(5)))
"""


def test_executor_in_a_plain_script(tmp_path):
    (tmp_path / "s.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "s.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("training 2\nargument 1 cannot be sent to the job")
    assert (tmp_path / "late").read_text() == "0"


def runs(folder):
    return "".join(sorted((folder / "runs").read_text())) if (folder / "runs").exists() else ""


@pytest.mark.full
def test_one_stop_ends_the_whole_sweep(kernel, tmp_path, press):
    cell = kernel.start(SWEEP.format(scale=2, keep=None))
    cell.wait_for("5 jobs: 2 running, 1 queued, 2 done")
    wait_until(lambda: runs(tmp_path) == "0123")
    press(cell)
    assert cell.wait().status == "error"
    cell.wait_for("5 jobs ended: 2 done, 3 stopped")
    assert runs(tmp_path) == "0123"


@pytest.mark.full
def test_kept_sweep_resumes_and_never_gives_a_stale_result(start_kernel, tmp_path):
    kernel = start_kernel(env={"JUPYTER_DATA_DIR": str(tmp_path / "data")})
    kernel.start(sweep := SWEEP.format(scale=2, keep="'grid'"))
    wait_until(lambda: runs(tmp_path) == "0123")
    kernel.restart()
    (tmp_path / "go").touch()
    for _ in range(2):
        assert kernel.run(sweep).status == "ok"
        assert (kernel.value("scores"), runs(tmp_path)) == ([0, 2, 4, 6, 8], "01234")
    kernel.run(SWEEP.format(scale=3, keep="'grid'"))
    assert kernel.value("scores") == [0, 3, 6, 9, 12]


@pytest.mark.full
def test_queued_jobs_share_one_copy_of_a_large_argument(start_kernel, tmp_path):
    kernel = start_kernel(env={"JUPYTER_DATA_DIR": str(tmp_path / "data")})
    cell = kernel.run(
        "import numpy, time, truffle_magic\n"
        "pool, X = truffle_magic.Executor(1), numpy.ones(10**5)\n"
        "futures = [pool.submit(lambda X, n: time.sleep(300), X, n) for n in range(3)]"
    )
    assert cell.status == "ok", cell
    files = [path.stat() for path in tmp_path.glob("data/truffle/python/*/in/*.pickle")]
    assert [each.st_nlink for each in files if each.st_size > 10**5] == [3, 3, 3]
