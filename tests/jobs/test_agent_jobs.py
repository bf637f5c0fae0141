"""The `jobs` tool, and ``%%agent --bg``."""

import re

import pytest

from tests.store.support import RECORD, REPLAY, ask, say, set_env, start_afresh, wait_for_file
from tests.support.model import call, error, hold
from tests.support.waiting import wait_until

TRAIN = f"""
echo "step 1 loss 2.0"
if [ "$1" = 0.1 ]; then {wait_for_file("diverge")}; printf 'step 2 loss nan\\r'; sleep 300; fi
echo converged
"""
POPEN = "p = s.Popen(['sleep', '302'])"
KEY = "sk-0123456789abcdefghijklmnop"


@pytest.fixture(autouse=True)
def _end_jobs(kernel, tmp_path):
    (tmp_path / "train.sh").write_text(TRAIN)
    yield
    kernel.run("%truffle stop all")
    kernel.run("%truffle wait")


def jobs(action, **arguments):
    return call("jobs", action=action, **arguments)


def number_in(cell):
    return re.search(r"%truffle stop (\d+)", cell.wait_for("%truffle stop").text)[1]


def test_background_agent_restarts_a_training_while_the_kernel_is_blocked(kernel, model, tmp_path):
    say(kernel, model, "The rate is the argument.")
    kernel.run_silently(RECORD)
    model.reply(jobs("start", command="bash train.sh 0.1"))
    model.reply(jobs("wait", job="train", pattern="NaN"))
    model.reply(jobs("stop", job="agent:train"), jobs("start", command="bash train.sh 0.01"))
    model.reply(jobs("wait", job="train"))
    model.reply(call("write", path="report", content="Lowered."))
    model.reply("It converged.")
    cell = kernel.run("%%agent --bg --out said\nWatch the training").wait_for("step 1 loss")
    number = number_in(cell)
    listed = kernel.run("%truffle jobs").text
    assert re.search(rf"{number} +running .*Watch the training.*\n *agent:train +running", listed)
    assert len(model.requests) == 3
    kernel.run("import os\nopen('diverge', 'w').close()\nwhile not os.path.exists('report'): pass")
    assert "has ended: done" in kernel.run(f"%truffle wait {number}").text
    assert kernel.value("said") == "It converged."
    last = model.requests[-1]
    assert last.results[1] == "Job agent:train printed: step 2 loss nan"
    assert last.results[4].endswith("exit status 0. Its last output:\nstep 1 loss 2.0\nconverged")
    assert "The rate is the argument." in last.text
    assert not {"python", "notebook"} & set(last.tools)
    assert "It converged." in kernel.run(f"%truffle attach {number}").text
    assert "Watch the training" not in kernel.run("%truffle history").text
    kernel.run("%truffle undo")
    assert not kernel.value("'said' in dir()")
    assert not (tmp_path / "report").exists()

    start_afresh(kernel, f"{REPLAY} --strict")
    kernel.run("%%agent --bg --out again\nWatch the training")
    assert kernel.run("%truffle wait").status == "ok"
    assert (kernel.value("again"), len(model.requests)) == ("It converged.", 7)


def test_undo_names_only_the_jobs_that_run_on(kernel, model):
    model.reply(jobs("start", command="sleep 300"), jobs("start", command="true"))
    model.reply(jobs("wait", job="true"))
    model.reply("Started.")
    kernel.run("%%agent\nGo")
    *_, ran, last = kernel.run("%truffle undo").text.splitlines()
    assert ran == "Beyond files, undo cannot reach whatever these did: sleep 300, true."
    assert last == "Job agent:sleep runs on. To end it, run %truffle stop agent:sleep"


def test_stop_of_a_wait_spares_the_job_and_names_what_it_ended(kernel, model):
    model.reply(jobs("start", command="bash train.sh 0.1"), call("bash", command="sleep 301 &"))
    model.reply(call("python", code="import subprocess as s"), call("python", code=POPEN))
    model.reply(
        call("python", code="s.run('true')"),
        call("bash", command="true"),
        jobs("wait", job="train"),
    )
    cell = kernel.start("%%agent\nGo").wait_for("step 1 loss")
    cell.click("Stop")
    assert "Job agent:train runs on" in cell.wait().text
    assert re.findall("ended what `(.*)`", cell.text) == ["sleep 301 &", POPEN]
    assert re.search("agent:train +running", kernel.run("%truffle jobs").text)
    say(kernel, model, "And now?")
    assert "Job agent:train is still running" in model.requests[-1].results[-1]
    assert "ended what `sleep 301 &`" in model.requests[-1].text


def test_users_job_is_read_without_a_question_and_never_stopped(kernel, model):
    set_env(kernel, "A_KEY", KEY)
    number = number_in(kernel.run("%%shell --bg\necho a$A_KEY; echo b; echo a2; sleep 300"))
    a_line = jobs("wait", job=int(number), pattern="^a")
    model.reply(a_line, a_line, jobs("wait", job=number, pattern="z", timeout=0.01), jobs("list"))
    model.reply(jobs("wait", job=number, pattern="(nan|inf"))
    model.reply(jobs("log", job=number), jobs("log", job="nope"), jobs("stop", job=number))
    model.reply("Done.")
    cell = kernel.start("%%agent --ask\nGo")
    cell.answer("y")
    assert cell.wait().status == "ok"
    first, second, waited, listed, invalid, log, missing, stopped = model.requests[-1].results
    assert (first, second) == (
        f"Job {number} printed: a[masked:A_KEY]",
        f"Job {number} printed: a2",
    )
    assert waited.startswith(f"Waited 0.01 s. Job {number} is still running.")
    assert f"Job {number} (running, the user's): echo a$A_KEY" in listed
    assert invalid.startswith("The pattern must be a regular expression")
    assert log.endswith("a[masked:A_KEY]\nb\na2")
    assert missing.startswith("There is no job 'nope'. The jobs are:")
    assert "is the user's" in stopped
    assert re.search(f"{number} +running", kernel.run("%truffle jobs").text)


@pytest.mark.parametrize(("flag", "told"), [("--read-only", "Invalid"), ("--ask", "no one to ask")])
def test_guards_keep_a_job_from_starting(kernel, model, tmp_path, flag, told):
    model.reply(jobs("start", command="touch made"))
    model.reply("Done.")
    kernel.run(f"%%agent {flag}\nGo", allow_stdin=False)
    assert told in model.requests[-1].results[0]
    assert not (tmp_path / "made").exists()


@pytest.mark.full
def test_line_is_found_past_the_cap_of_the_log(kernel, model):
    kernel.run_silently(
        "%config Truffle.max_log_bytes = 100\n%config Truffle.max_log_tail_bytes = 100"
    )
    model.reply(jobs("start", command="seq 5000; echo found it; sleep 300", job="long"))
    model.reply(jobs("wait", job="long", pattern="found"))
    say(kernel, model, "Go")
    assert model.requests[-1].results[1] == "Job agent:long printed: found it"


@pytest.mark.full
def test_background_agent_has_its_own_stop_and_fails_a_wait(kernel, model):
    model.reply("Half a", held := hold())
    cell = kernel.run("%%agent --bg\nGo").wait_for("Half a")
    number = number_in(cell)
    kernel.interrupt()
    assert re.search(f"{number} +running", kernel.run("%truffle jobs").text)
    cell.click("Stop")
    held.wait_closed()
    wait_until(lambda: "[interrupted]" in cell.text and not cell.kernel.frontend.widgets)

    model.reply(call("bash", command="echo part$((1+1)); sleep 300"))
    number = number_in(kernel.run("%%agent --bg\nGo").wait_for("part2"))
    kernel.run(f"%truffle stop {number}")
    assert "Stopped before the end" in kernel.run(f"%truffle wait {number}").error

    model.reply(error(400))
    cell = kernel.run("%%agent --bg --out never\nGo")
    assert "(failed)" in kernel.run("%truffle wait").error
    cell.wait_for("HTTP 400")
    assert not kernel.value("'never' in dir()")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tools python", "no python tool"),
        ("--ask", "companion"),
        ("--as In.__class__", "Add --out"),
    ],
)
def test_background_cell_refuses_at_once_what_cannot_work(kernel, model, flags, cause):
    assert cause in ask(kernel, flags=f"--bg {flags}").error
    assert model.requests == []


def test_wait_for_several_ends_at_a_failure_and_then_with_the_last(kernel, model):
    commands = {"a": "echo 0.9", "b": "echo oops; exit 3", "c": f"{wait_for_file('go')}; echo 0.7"}
    model.reply(*(jobs("start", job=name, command=each) for name, each in commands.items()))
    wait = jobs("wait", job="a, b,agent:c")
    model.reply(wait, call("bash", command="touch go"), wait)
    model.reply("Done.")
    kernel.run("%%agent\nTrain these three")
    first, _, second = model.requests[-1].results[3:]
    assert first.startswith("Job agent:b has ended: exit status 3. Its last output:\noops\n")
    assert "[Job agent:c is still running.]" in first
    assert re.findall(r"output:\n(.*)", second) == ["0.9", "oops", "0.7"]
    assert kernel.run("%truffle wait").status == "ok"


@pytest.mark.full
def test_kept_job_outlives_its_kernel_and_is_still_the_agents(start_kernel, model, tmp_path):
    command = f"echo run >> runs; echo begun; {wait_for_file('go')}; echo 0.9"
    start = jobs("start", job="fit", command=command, keep=True)
    with start_kernel() as first:
        model.reply(start, jobs("start", job="slow", command="sleep 300", keep=True))
        model.reply(jobs("wait", job="fit", pattern="begun"))
        model.reply("Started.")
        first.run("%%agent\nTrain")
    assert model.requests[-1].results[0] == "Started job agent-fit."
    with start_kernel() as second:
        model.reply(start, call("bash", command="touch go"), jobs("wait", job="fit"))
        model.reply(jobs("stop", job="slow"), start, jobs("wait", job="agent-fit"))
        model.reply("Done.")
        second.run("%%agent\nGo on")
    attached, _, ended, stopped, fresh, _ = model.requests[-1].results[-6:]
    assert attached.startswith("It was started before, and not again.")
    assert ended.endswith("begun\n0.9")
    assert (stopped, fresh) == ("Job agent-slow has ended.", "Started job agent-fit.")
    assert (tmp_path / "runs").read_text() == "run\nrun\n"
