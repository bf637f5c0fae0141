"""Jobs that outlive whoever started them."""

import errno
import json
import os
import resource
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.process.conftest import outcome
from tests.support.trees import TREES
from tests.support.waiting import wait_until
from truffle_magic.core.errors import TruffleError
from truffle_magic.process import spawn
from truffle_magic.process.exit import LOST, Exit
from truffle_magic.process.keeper.log import Log, LogReader
from truffle_magic.process.kept import files, stored
from truffle_magic.process.kept.directory import all_kept, find
from truffle_magic.process.prompts import Prompt

FIXTURES = Path(__file__).parent / "fixtures"
GATED = "echo ready; until [ -e go ]; do sleep 0.01; done; echo done; exit 3"
KEEP = "from truffle_magic.process.kept.directory import start_or_attach\n"


def holder_of(job):
    return psutil.Process(job.pid).parent()


def plant(name="train", fixture="kept-v1", **changes):
    """The fixture, as a job of the current folder."""
    root = os.path.join(os.environ["JUPYTER_DATA_DIR"], "truffle", "kept")
    path = Path(shutil.copytree(FIXTURES / fixture, stored.path_of(root, os.getcwd(), name, 1)))
    record = json.loads((path / "job.json").read_text())
    changes = {"folder": os.getcwd(), "name": name, **changes}
    (path / "job.json").write_text(json.dumps(record | changes))
    return path


def test_it_outlives_its_owner_of_which_it_is_no_descendant(keep, owner):
    spec = f"CommandSpec({GATED!r}, keep='train', env=env)"
    kernel = owner(f"{KEEP}print(start_or_attach({spec}).started)")
    assert kernel.said == "True"
    assert psutil.Process(kernel.pid).children() == []
    kernel.kill()
    found = keep(GATED)
    assert outcome(found) == "attached"
    Path("go").touch()
    job = found.command.finish()
    assert (job.exit, job.output(), job.text) == (Exit(3), "ready\ndone\n", "ready\ndone\n")
    assert Path(job.log_path).read_text() == "ready\ndone\n[exit status 3]\n"


def test_an_unseen_end_is_found_until_it_is_marked(keep):
    first = keep("echo run >> runs").command.finish()
    assert [outcome(keep(script)) for script in ("echo run >> runs", "true")] == ["ended"] * 2
    assert keep("true").changed
    first.mark_seen()
    again = keep("echo run >> runs")
    assert (outcome(again), again.command.finish().exit) == ("started", Exit(0))
    assert Path("runs").read_text() == "run\n" * 2
    assert all_kept() == [again.command] == [find("train")]


def test_another_script_or_option_starts_nothing(keep):
    job = keep("sleep 300", env={"LR": "1"}).command
    for change in [
        {"env": {"LR": "2"}},
        {"timeout": 9},
        {"cwd": ".."},
        {"tty": True},
        {"log": "f"},
    ]:
        assert outcome(keep("sleep 300", **{"env": {"LR": "1"}} | change)) == "differs"
    assert outcome(keep("touch f", env={"LR": "1"})) == "differs"
    assert keep("sleep 300\n", env={"LR": "1"}, wants_result=True).command is job
    assert not Path("f").exists()


def test_starts_at_the_same_moment_make_one_job(keep):
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(keep, [f"echo run >> runs; {GATED}"] * 4))
    assert sorted(outcome(each) for each in found) == ["attached"] * 3 + ["started"]
    found[0].command.until()
    assert Path("runs").read_text() == "run\n"


def test_a_name_belongs_to_its_folder(keep, monkeypatch):
    first = keep("sleep 300").command
    os.mkdir("other")
    monkeypatch.chdir("other")
    assert (find("train"), all_kept()) == (None, [])
    assert all_kept(everywhere=True) == [first]
    assert outcome(keep("sleep 300")) == "started"


@pytest.mark.parametrize("system", ["linux", "portable"])
def test_a_stop_is_total_also_under_a_long_path(keep, marker, monkeypatch, tmp_path, system):
    monkeypatch.setattr(spawn, "SYSTEM", system)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / ("long" * 50)))
    assert keep(TREES["setsid"]).command.until().stop().exit.stopped
    wait_until(lambda: not marker.survivors())


def test_a_stop_waits_for_a_checkpoint_and_any_reader_sees_that(keep):
    job = keep("python train.py may-finish").command.until()
    other = type(job)(job.path, job.record)
    job.signal.abort()
    assert wait_until(lambda: other.waiting).names == ("python",)
    assert other.stopping
    Path("may-finish").touch()
    assert other.finish().exit.stopped
    assert Path("checkpoint").exists()


def test_any_reader_can_answer_it(keep):
    job = keep('read -sp "Word: " x; echo ${#x}', stdin=True).command
    other = type(job)(job.path, job.record)
    wait_until(lambda: other.prompt() == Prompt("Word: ", secret=True, waiting=True))
    other.send_line("hunter2")
    assert job.finish().output() == "Word: 7\n"


def test_options_work_as_for_a_plain_command(keep):
    os.mkdir("sub")
    script = 'echo "$A $1 ${PWD##*/}"; [ -t 1 ] && echo ready; sleep 300'
    options = {"env": {"A": "é"}, "args": ["b"], "cwd": "sub", "log": "all.log", "tty": True}
    job = keep(script, timeout=0.5, **options).command.finish()
    assert job.exit.timed_out
    assert Path(job.log_path) == Path("all.log").absolute()
    assert Path("all.log").read_text() == "é b sub\nready\n[timed out] [exit status 130]\n"


def test_what_its_script_leaves_running_keeps_the_name_until_a_stop(keep, marker):
    job = keep("sleep 300 &").command.finish()
    job.mark_seen()
    assert outcome(keep("sleep 300 &")) == "attached"
    assert "still run" in job.notes[0]
    job.signal.abort()
    wait_until(lambda: job.gone.reached and not marker.survivors())


@pytest.mark.parametrize("victim", ["holder", "keeper", "shutdown"])
def test_without_its_keeper_it_is_lost_and_nothing_runs_on(keep, marker, victim):
    job = keep(TREES["setsid"]).command.until()
    process = psutil.Process(job.pid) if victim == "keeper" else holder_of(job)
    process.send_signal(signal.SIGTERM if victim == "shutdown" else signal.SIGKILL)
    assert job.finish().exit == LOST
    wait_until(lambda: job.gone.reached and not marker.survivors())
    assert outcome(keep("true")) == "lost"
    assert job.output().startswith("ready\n")  # Bash may add that its child was killed.
    job.mark_seen()
    assert outcome(keep("true")) == "started"


@pytest.mark.full
def test_a_job_whose_holder_is_killed_gets_its_grace(keep):
    job = keep("trap 'sleep 1.3; touch saved' INT; echo ready; sleep 300").command.until()
    holder_of(job).kill()
    wait_until(lambda: job.gone.reached)
    assert Path("saved").exists()


def test_what_a_lost_job_left_is_never_doubled_and_can_be_stopped(keep, marker):
    job = keep("echo ready; sleep 300").command.until()
    both = [holder_of(job), psutil.Process(job.pid)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in reversed(both):
            process.send_signal(number)
    job.finish().mark_seen()
    assert outcome(keep("true")) == "lost"
    assert "still run" in job.notes[-1]
    job.signal.abort()
    wait_until(lambda: job.gone.reached)
    assert marker.survivors() == []


def test_its_files_are_private_and_hold_no_value(keep, monkeypatch):
    monkeypatch.setenv("INHERITED", "value-one")
    monkeypatch.setenv("MY_KEY", key := "value-0123456789abcdef")
    job = keep(f": {key}", env={"LR": "value-two"}, args=["value-three"], wants_result=True).command
    wait_until(lambda: not stored.is_held(job.path, job.record))
    assert Path(job.path).stat().st_mode & 0o777 == 0o700
    for file in filter(Path.is_file, Path(job.path).iterdir()):
        assert file.stat().st_mode & 0o777 == 0o600
        assert b"value-" not in file.read_bytes()


@pytest.mark.parametrize("name", ["", "12", "../x", "a/b", ".", "-x", "a b", "a\n", "x" * 65])
def test_a_bad_name_is_refused(keep, name):
    with pytest.raises(TruffleError, match="cannot name a kept job"):
        keep("true", name=name)


def test_a_failed_start_is_one_line_and_leaves_no_job(keep, monkeypatch):
    with pytest.raises(TruffleError, match=r"^Cannot write the log"):
        keep("true", log="missing/log")
    with pytest.raises(TruffleError, match=r"^An argument or variable is too large"):
        keep("true", env={"BIG": "x" * 3_000_000})
    assert all_kept() == []
    monkeypatch.setenv("JUPYTER_DATA_DIR", "train.py")
    with pytest.raises(TruffleError, match=r"^Cannot keep a job in .*JUPYTER_DATA_DIR"):
        keep("true")


def test_version_1_still_opens(keep):
    plant()
    job = find("train")
    assert (job.exit, job.elapsed, job.truncated, job.seen) == (Exit(3), 90, True, False)
    assert job.output() == "1\n2\n3\n4\n5\n\n[output truncated]\n100\noops\n"
    assert (job.stderr(), job.tail(1, 99).text) == ("oops\n", "oops\n")


def test_version_2_still_opens(keep):
    plant(fixture="kept-v2")
    job = find("train")
    assert (job.exit, job.output(), job.record.slot) == (Exit(0), "fitted\n", 1)
    assert job.record.notebook == "study.ipynb"
    Path("data.csv").write_text("1,2\n")
    Path("model.pt").write_text("weights\n")
    assert files.first_change(".", job.record.needs | job.made) == ""
    Path("model.pt").write_text("WEIGHTS\n")
    assert files.first_change(".", job.made) == "model.pt has changed"


def test_after_a_reboot_a_job_is_lost(keep):
    (plant(host=os.uname().nodename) / "state.json").write_text('{"pid": 1}')
    assert (outcome(keep("true")), find("train").exit) == ("lost", LOST)


@pytest.mark.full
def test_a_job_on_another_host_is_alive_while_it_gives_signs_of_life(keep):
    (path := plant()).joinpath("state.json").write_text('{"pid": 1}')
    (path / "lock").touch()
    found = keep("true")
    assert (outcome(found), found.command.usage()) == ("elsewhere", None)
    assert "node7" in found.command.notes[0]
    os.utime(path / "lock", (0, 0))
    assert found.command.finish().exit == LOST


@pytest.mark.parametrize(("version", "cause"), [(3, "a newer truffle_magic"), (None, "be read")])
def test_a_newer_or_damaged_job_is_refused_and_left_alone(keep, version, cause):
    path, problems = plant(version=version), []
    with pytest.raises(TruffleError, match=cause):
        keep("true")
    assert all_kept(problems=problems) == []
    assert cause in problems[0]
    stored.prune(str(path.parent))
    assert path.exists()


def test_only_what_no_cell_can_want_again_is_pruned(keep, monkeypatch):
    live = keep("sleep 300", name="live").command
    plant("unseen", folder="/other")
    (plant("earlier-stage") / "seen").touch()
    (plant("up-to-date", "kept-v2", folder="/finished") / "seen").touch()
    (plant("seen", folder="/finished") / "seen").touch()
    replaced = plant("twice", folder="/other")
    shutil.copytree(replaced, replaced.with_suffix(".2"))
    monkeypatch.setattr(stored, "MAX_ENDED_JOBS", 0)
    stored.prune(os.path.dirname(live.path))
    left = {job.name for job in all_kept()}
    assert left == {"live", "unseen", "earlier-stage", "up-to-date", "twice"}
    assert not replaced.exists()


def test_a_renamed_folder_keeps_its_jobs_and_a_new_one_gets_none(keep, monkeypatch, tmp_path):
    os.mkdir("old")
    monkeypatch.chdir("old")
    script = "echo ready; until [ -e go ]; do sleep 0.01; done; echo 1 > model"
    job = keep(script, log="log", makes=["model"]).command.until()
    os.rename(tmp_path / "old", tmp_path / "new")
    assert outcome(keep(script, log="log", makes=["model"])) == "attached"
    Path("go").touch()
    assert (job.finish().exit, list(job.made), all_kept()) == (Exit(0), ["model"], [job])
    wait_until(lambda: not stored.is_held(job.path, job.record))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree("new")
    os.mkdir("third")
    assert find("train", "third") is None


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limit.")
@pytest.mark.parametrize("limits", [{}, {"max_log_bytes": 9000, "max_log_tail_bytes": 100}])
def test_output_goes_on_after_the_disk_was_full(keep, limits):
    gate = "until [ -e {} ]; do sleep 0.01; done".format
    script = f"echo ready; {gate('full')}; seq 9999; {gate('go')}; echo done"
    job = keep(script, limits=limits).command.until()
    holder, unlimited = holder_of(job).pid, resource.RLIM_INFINITY
    resource.prlimit(holder, resource.RLIMIT_FSIZE, (5000, unlimited))
    Path("full").touch()
    assert "is incomplete" in wait_until(lambda: job.notes)[0]
    resource.prlimit(holder, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    job.until("9999")
    Path("go").touch()
    whole = "ready\n" + "".join(f"{n}\n" for n in range(1, 10_000)) + "done\n"
    kept = f"{whole[:9000]}\n[output truncated]\n{whole[-100:]}" if limits else whole
    assert (job.finish().output(), job.truncated, job.notes) == (kept, bool(limits), ())


def test_a_users_log_marks_what_a_full_disk_cost_it(tmp_path, monkeypatch):
    def no_room(descriptor, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    log = Log(2, 2, capped=False)
    log.create(str(tmp_path / "log"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", no_room)
        for data in (b"ab", b"cd", b"lost", b"lost"):
            log.write(data)
    log.write(b"ef")
    log.finish()
    assert (tmp_path / "log").read_text() == "abcd\n[output truncated]\nef"
    assert "incomplete" in log.problem


def test_a_late_reader_sees_the_lines_between_long_progress_bars(keep):
    bar = "printf '\\r%060d' $(seq 1000)"
    job = keep(f"for n in $(seq 20); do {bar}; printf '\\r\\033[Kepoch %s\\n' $n; done").command
    assert job.finish().tail(1, 100).text == "epoch 20\n"
    assert job.text == "".join(f"epoch {n}\n" for n in range(1, 21))


def test_a_reader_keeps_its_place_while_the_log_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("truffle_magic.process.keeper.log._REWRITE_SECONDS", 0.001)
    whole, path = b"".join(b"%d\n" % n for n in range(200_000)), str(tmp_path / "log")
    stream, reader = Log(1000, 1000, counted=True), LogReader(path, 1000)
    stream.create(path)

    def write():
        for at in range(0, len(whole), 100):
            stream.write(whole[at : at + 100])
        stream.finish()

    (writer := threading.Thread(target=write)).start()
    place = 0
    while place < len(whole):
        start, data = reader.read(place, len(whole))
        assert data == whole[start : start + len(data)]
        place = start + len(data)
    writer.join()
