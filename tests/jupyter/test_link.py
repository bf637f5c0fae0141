"""The kernel's half of the companion's protocol, on the control channel."""

import pytest

from tests.support.model import call
from tests.support.waiting import wait_until
from truffle_magic.jupyter.views.run_cache import PROTOCOL


def ask(kernel, kind, **fields):
    asked = {"protocol": PROTOCOL, "type": kind, "notebook": "one", **fields}
    return kernel.request("control", "kernel_info_request", {"truffle": asked})["truffle"]


@pytest.fixture
def linked(any_kernel):
    """Leaves no page and no run behind in the shared kernel."""
    forget = (
        "import truffle_magic.jupyter.views.run_cache as b; b.runs.clear(), b.notebooks.clear()"
    )
    any_kernel.run_silently(forget)
    yield any_kernel
    any_kernel.run_silently(forget)


def texts(run):
    return "".join(output.get("data", {}).get("text/plain", "") for output in run["outputs"])


def test_blocked_run_is_listed_fetched_and_stopped(linked, model):
    model.reply(call("python", code="print(f'part{1+1}'); import time; time.sleep(300)"))
    cell = linked.start("%%agent\nGo").wait_for("part2")
    (facts,) = ask(linked, "list", restate=True)["runs"]
    assert (facts["cell"], facts["holdsKernel"], facts["ended"]) == (cell.id, True, False)
    busy = {"execution_state": "busy"}
    wait_until(lambda: [message["content"] for message in cell.messages].count(busy) == 2)
    assert "part2" in texts(ask(linked, "fetch", run=facts["id"])["run"])

    ask(linked, "stop", run=facts["id"], kills=False)
    assert cell.wait().error == "Aborted: Operation aborted"
    whole = ask(linked, "fetch", run=facts["id"])["run"]
    assert whole["outputs"] == cell.outputs
    assert whole["count"] == cell.reply["execution_count"]


def test_late_stop_from_a_second_page_does_not_kill_a_checkpoint(linked, train, tmp_path):
    cell = linked.start(f"%%shell --grace 300\n{train}").wait_for("training")
    (facts,) = ask(linked, "list")["runs"]
    ask(linked, "stop", run=facts["id"], kills=False)
    cell.wait_for("(299 s)")
    ask(linked, "stop", run=facts["id"], kills=False)
    (tmp_path / "may-finish").touch()
    cell.wait()
    assert (tmp_path / "checkpoint").exists()


def test_run_is_forgotten_once_it_is_saved_or_its_cell_runs_again(linked):
    ask(linked, "list")
    for cell_id in ("a", "b", "a"):
        linked.run("%%shell\necho done", cell_id=cell_id)
    runs = ask(linked, "list")["runs"]
    assert [(run["cell"], run["restorable"]) for run in runs] == [("b", True), ("a", True)]
    ask(linked, "saved", finished=[runs[0]["id"]])
    assert [(run["cell"], run["restorable"]) for run in ask(linked, "list")["runs"]] == [
        ("a", False)
    ]


def test_answer_to_an_earlier_question_approves_nothing(linked, model, tmp_path):
    ask(linked, "list")
    model.reply(call("bash", command="touch one"), call("bash", command="touch two"))
    model.reply("Done.")
    cell = linked.start("%%agent --ask\nGo").wait_for("Waiting for your answer")
    (facts,) = ask(linked, "list")["runs"]
    ask(linked, "answer", run=facts["id"], question=0, text="y")
    wait_until(lambda: "'number': 1" in str(cell.outputs))
    ask(linked, "answer", run=facts["id"], question=0, text="y")
    ask(linked, "answer", run=facts["id"], question=1, text="n")
    assert cell.wait().status == "ok"
    assert cell.input_request is None
    assert [path.name for path in tmp_path.iterdir()] == ["one"]


def test_other_protocol_gets_one_line_and_an_ordinary_request_its_usual_reply(linked):
    assert "speaks 0" in ask(linked, "list", protocol=0)["error"]
    assert "language_info" in linked.request("control", "kernel_info_request")


def test_kept_result_that_no_page_was_open_for_is_still_unseen(linked, tmp_path):
    cell = "%%shell --keep once\necho ran >> runs"
    ask(linked, "list")  # A page was here, and has gone.
    for _ in range(2):
        assert linked.run(cell, cell_id="a").status == "ok"
    assert (tmp_path / "runs").read_text() == "ran\n"
    ask(linked, "list")
    linked.run(cell, cell_id="a")
    assert (tmp_path / "runs").read_text() == "ran\nran\n"
