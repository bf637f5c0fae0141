"""What snapshots of files cost in time and disk, and how a stop fares during one."""

import os
import shutil
import statistics
import subprocess
import time
import zlib
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise

from benchmarks.bench import ABORTED, medians, run, stop_seconds, stop_sleep
from benchmarks.rows import Goal, Row, at_most, times
from benchmarks.samples import LINE
from tests.support.project import Project, python
from tests.support.waiting import wait_until

SCALE = float(os.environ.get("TRUFFLE_TEST_SNAPSHOT_SCALE", "1"))
FEW, MANY, TURNS = (max(2, round(count * SCALE)) for count in (1_000, 100_000, 100))
LARGE_FILES, LARGE_BYTES, IMAGE_BYTES = 5, round(4e9 * SCALE), 20_000
SETUP = """
import os, time
from truffle_magic.core.tool import unguarded
from truffle_magic.undo.guard import Guard

watching, marks = Guard.watching, []
"""
MARK = python("marks.append(time.perf_counter())")
SMALL_FILE = "source/0/0.py"
DAMAGE = {
    "a removed": "os.remove({!r})",
    "an overwritten": "with open({!r}, 'wb') as file: file.write(b'lost')",
}


def measure(bench):
    agent = Agent(bench)
    for count in (FEW, MANY):
        yield _later_call(agent, count)
    yield from _beside_large_files(agent)
    yield from _beside_images(agent)


class Agent:
    """A kernel in a project, with a store of snapshots that is its own."""

    def __init__(self, bench):
        self.bench, self.kernel = bench, bench.agent_kernel()
        self.project = Project(self.kernel, bench.model, bench.folder)
        self.store = self.project.data / "truffle/snapshots"
        run(self.kernel, SETUP)
        bench.callback(self.settle)

    def new_project(self, count):
        """Nothing but that many source files of 1.2 KB."""
        self.empty_store()
        for path in self.project.path.iterdir():
            shutil.rmtree(path)
        _fill(self.project / "source", count, 20, ".py", LINE.encode() * 20)

    def settle(self):
        """A snapshot's process outlasts its turn, and holds the turn's lock until it ends."""
        import fcntl

        for folder in self.store.glob("turns/*"):
            with suppress(FileNotFoundError), (folder / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)

    def empty_store(self):
        self.settle()
        if self.store.exists():
            shutil.rmtree(self.store)

    @contextmanager
    def without_snapshots(self):
        self.kernel.run_silently("Guard.watching = staticmethod(unguarded)")
        yield
        self.kernel.run_silently("Guard.watching = watching")

    def start(self, *calls):
        self.kernel.run_silently("marks = []")
        self.bench.script(self.kernel)
        return self.project.start(*calls)

    def marks(self, count):
        """The seconds from a turn's request to the code of each of its calls."""
        self.empty_store()
        cell = self.project.finish(self.start(*[MARK] * count))
        self.settle()
        marks = self.kernel.value("marks")
        assert len(marks) == count, cell
        return [mark - cell.started_at for mark in marks]

    def added(self, trial):
        ours = trial()
        with self.without_snapshots():
            return ours - trial()

    def first_snapshot(self):
        return self.added(lambda: self.marks(1)[0])

    def later_call(self):
        return self.added(lambda: statistics.median(b - a for a, b in pairwise(self.marks(4))))

    def stop(self, cell):
        seconds = stop_seconds(cell)
        assert cell.error == ABORTED, cell
        return seconds

    def stop_without_snapshot(self):
        with self.without_snapshots():
            cell = self.start(python("time.sleep(60)"))
            self.bench.model.wait_for_requests(1)
            time.sleep(0.1)
            return self.stop(cell)


def _later_call(agent, count):
    agent.new_project(count)
    git = ["git", "-C", agent.project.path, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"], ["status"]):
        _seconds(*git, *words)
    ours, peer = medians(3, agent.later_call, partial(_seconds, *git, "status"))
    work = f"time added to a later call, in {count:,} files"
    return Row(work, ours, "`git status`", peer, Goal(times=6, plus=0.02), times(1))


def _beside_large_files(agent):
    agent.new_project(20)
    (away := agent.project.outside / "large").mkdir()
    for number in range(LARGE_FILES):
        _allocate(away / f"{number}.bin")
    here, size = agent.project / "large", LARGE_FILES * LARGE_BYTES

    def with_data():
        away.rename(here)
        seconds = agent.first_snapshot()
        here.rename(away)
        return seconds

    ours, peer = medians(7, with_data, agent.first_snapshot)
    data = f"{size / 1e9:g} GB"
    yield Row(f"first snapshot, beside {data}", ours, "without the data", peer, times(2), times(1))
    away.rename(here)
    yield from _disk(agent, data, size)

    lost = 0
    for number, (kind, code) in enumerate(DAMAGE.items()):
        path = here / f"{number}.bin"
        before = _checksum(path)
        seconds = _stop_while_saving(agent, code.format(str(path)))
        agent.kernel.run("%truffle undo", timeout=300)
        lost += not path.exists() or _checksum(path) != before
        if seconds is not None:
            work = f"stop while saving {kind} file of {LARGE_BYTES / 1e9:g} GB"
            yield from _stop_rows(agent, work, seconds)
    yield Row("large files of 2 that are lost after that and undo", lost, must=at_most(0), unit="")


def _stop_while_saving(agent, code):
    """None where the file system clones the file, which leaves no time to press."""

    def is_saving():
        drafts = agent.store.glob("copies/*/content/.truffle-*.tmp")
        try:
            return any(draft.stat().st_size > LARGE_BYTES / 20 for draft in drafts)
        except FileNotFoundError:
            return False

    agent.empty_store()
    cell = agent.start(python(code))
    wait_until(lambda: cell.done or is_saving(), "a large file's copy")
    return None if cell.done else agent.stop(cell)


def _beside_images(agent):
    agent.new_project(20)
    images, data = agent.project / "images", f"{MANY:,} images"
    _fill(images, MANY, 1000, ".jpg", os.urandom(IMAGE_BYTES))

    def copy():
        seconds = _seconds("cp", "-r", images, target := agent.project.outside / "images")
        shutil.rmtree(target)
        return seconds

    first, peer = medians(3, agent.first_snapshot, copy)
    yield Row(f"first snapshot, beside {data}", first, "`cp -r`", peer, times(0.2), times(0.05))

    def stop():
        agent.empty_store()
        cell = agent.start(MARK)
        agent.bench.model.wait_for_requests(1)
        time.sleep(first / 2)
        seconds = agent.stop(cell)
        assert not agent.kernel.value("marks"), "The press came after the snapshot."
        return seconds

    yield from _stop_rows(agent, f"stop in the first snapshot of {data}", *medians(3, stop))
    yield from _disk(agent, data, MANY * IMAGE_BYTES)


def _stop_rows(agent, work, seconds):
    agent.settle()
    sleep, bare = medians(3, partial(stop_sleep, agent.kernel), agent.stop_without_snapshot)
    yield Row(work, seconds, "`!sleep 60`", sleep, times(1))
    yield Row(work, seconds, "without a snapshot", bare, aim=times(1))


def _disk(agent, data, size):
    agent.empty_store()
    agent.bench.script(agent.kernel)
    path, changed = agent.project / SMALL_FILE, 0
    for turn in range(TURNS):
        changed += path.stat().st_size
        agent.project.turn(
            python(f"with open({SMALL_FILE!r}, 'a') as file: print({turn}, file=file)")
        )
        assert path.read_text().endswith(f"\n{turn}\n")
    agent.settle()
    used = int(subprocess.check_output(["du", "-s", "-B1", agent.store]).split()[0])
    work = f"disk after {TURNS} turns, beside {data}"
    yield Row(work, used, "the data", size, times(0.02), unit="B")
    yield Row(work, used, "what changed", changed, aim=times(1), unit="B")


def _fill(top, count, per_folder, suffix, content):
    # Git reads a file again if it is as new as the index.
    written = time.time() - 60
    for number in range(count):
        folder = top / str(number // per_folder)
        if number % per_folder == 0:
            folder.mkdir(parents=True)
        (path := folder / f"{number}{suffix}").write_bytes(content)
        os.utime(path, (written, written))
    os.sync()


def _allocate(path):
    """With random bytes here and there, so that a wrong copy has another checksum."""
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, LARGE_BYTES)
        for part in range(100):
            file.seek(LARGE_BYTES // 100 * part)
            file.write(os.urandom(100))


def _checksum(path):
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began
