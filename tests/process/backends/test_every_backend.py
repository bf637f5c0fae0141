"""What holds wherever a command runs: here, over a real sshd, and on a real Slurm."""

import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until
from truffle_magic import shell
from truffle_magic.core.errors import TruffleError
from truffle_magic.process.exit import LOST, Exit
from truffle_magic.process.orphans import orphan_records

TREE = "setsid sleep 300 & (trap '' INT TERM; sleep 300) & nohup sleep 300 >&- 2>&- & echo ready"
GATED = "echo run >> starts; echo ready; until [ -e go ]; do sleep 0.02; done; echo done; exit 3"


def test_values_folder_streams_and_status_arrive_as_they_are(either, there, tmp_path):
    (folder := tmp_path / "a b%j'$(x)").mkdir()
    value = '--x; $(touch hacked) é\n"'
    options = there | {"cwd": str(folder), "env": {"V": value}, "wants_result": True}
    command = either("printf '%s\\377' \"$V\"; pwd >&2; exit 3", **options).finish()
    assert (command.exit, command.notes) == (Exit(3), ())
    assert (command.stdout(), command.stderr()) == (f"{value}\ufffd", f"{folder}\n")
    assert list(folder.iterdir()) == []


def test_a_stop_ends_the_whole_tree_and_the_script(run, there, marker):
    assert run(f"{TREE}; wait; touch next", **there).until().stop().exit.stopped
    if there["on"] == "slurm":  # Its batch script ends a moment after the job is cancelled.
        wait_until(lambda: not marker.survivors())
    assert marker.survivors() == []
    assert not Path("next").exists()


def test_a_stop_waits_for_a_checkpoint_and_says_so(either, there):
    command = either("python train.py may-finish | cat; touch next", **there).until()
    command.signal.abort()
    assert wait_until(lambda: command.waiting).deadline > time.monotonic()
    Path("may-finish").touch()
    assert command.finish().exit.stopped
    assert command.output() == "ready\nsaving\nsaved\n"
    assert not Path("next").exists()


def test_a_second_press_kills(either, there, marker):
    command = either("python train.py never", **there).until()
    command.signal.abort()
    command.until("saving").scope.kill()
    assert command.finish().exit.stopped
    wait_until(lambda: not marker.survivors())
    assert not Path("checkpoint").exists()


@pytest.mark.full
def test_the_end_of_the_grace_period_kills_and_says_so(run, there, marker):
    command = run("python train.py never", limits={"grace": 1}, **there).until().stop()
    assert "at the end of the grace period" in command.notes[0]
    wait_until(lambda: not marker.survivors())


def test_a_timeout_ends_it(run, there, marker):
    ending = run("sleep 300", timeout=0.2, **there).finish().exit
    assert (ending.timed_out, ending.stopped) == (True, False)
    wait_until(lambda: not marker.survivors())


@pytest.mark.full
@pytest.mark.parametrize("wants_result", [False, True])
def test_a_flood_reaches_the_user_s_log_whole(either, there, wants_result):
    either("seq 2000000", log="all.log", wants_result=wants_result, **there).finish()
    expected = "\n".join(map(str, range(1, 2_000_001))) + "\n[exit status 0]\n"
    assert hash(Path("all.log").read_text()) == hash(expected)


@pytest.mark.full
def test_a_job_saves_when_its_kernel_dies(run, there, owner, marker):
    kernel = owner(
        f"options = {there!r}; options['env'] |= env\n"
        "job = Command(CommandSpec('python train.py', **options), job_name='1')\n"
        "while 'ready' not in job.output(): time.sleep(0.01)\n"
        "print('up')"
    )
    kernel.kill()
    (record,) = wait_until(lambda: [each for each in orphan_records() if each.exit])
    log = Path(record.log_path).read_text()
    assert log.startswith("ready\nsaving\nsaved\n")
    assert "[the kernel has gone] [interrupted]" in log.splitlines()[-1]
    wait_until(lambda: not marker.survivors())


@pytest.mark.full
def test_a_kept_job_outlives_its_kernel(keep, there, owner):
    kernel = owner(
        "from truffle_magic.process.kept.directory import start_or_attach\n"
        f"options = {there!r}; options['env'] |= env\n"
        f"print(start_or_attach(CommandSpec({GATED!r}, keep='train', **options)).started)"
    )
    kernel.kill()
    found = keep(GATED, **there)
    Path("go").touch()
    job = found.command.finish()
    assert (found.started, job.exit, job.output()) == (False, Exit(3), "ready\ndone\n")


@pytest.mark.full
def test_a_shutdown_here_ends_a_kept_job_only_if_it_runs_here(keep, there):
    job = keep(GATED, **there).command.until()
    psutil.Process(job.pid).parent().terminate()
    assert job.finish().exit == LOST
    job.mark_seen()
    Path("go").touch()
    assert keep(GATED, **there).command.finish().exit == Exit(3)
    assert Path("starts").read_text() == ("run\n" if there["on"] else "run\nrun\n")


def test_only_a_command_on_this_machine_can_be_typed_to(run, there):
    if there["on"]:
        with pytest.raises(TruffleError, match=r"cannot be typed to|no keyboard"):
            run("true", stdin=True, **there)
    else:
        command = run("read word; echo got $word", stdin=True, **there)
        command.send_line("it")
        assert command.finish().text.endswith("got it\n")


@pytest.mark.full
def test_a_job_learns_its_slot_and_its_output_is_checked_or_that_is_refused(there, keep):
    assert shell("echo $TRUFFLE_SLOT", slots=1, **there).stdout == "0\n"
    stage = partial(shell, "date > model", keep="train", makes="model", bg=True, **there)
    if (there["on"] or "").startswith("ssh"):
        with pytest.raises(TruffleError, match="cannot see those on ssh"):
            stage()
    else:
        assert stage().wait().status == 0
        assert stage().why.startswith("up to date")
