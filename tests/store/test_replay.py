import shutil

import pytest

from tests.store.support import (
    FILE,
    FIXTURES,
    RECORD,
    REPLAY,
    ask,
    lines_of,
    replayed,
    say,
    set_env,
    start_afresh,
    wait_for_file,
)
from tests.support.model import WIRE_MODELS, call, error, finish, hold, think
from tests.support.saved_notebooks import code_cell
from tests.support.waiting import wait_until

STRICT = f"{REPLAY} --strict"


@pytest.fixture
def kernel(kernel):
    kernel.run_silently(RECORD)
    return kernel


def test_replay_runs_the_tools_with_no_model_key_or_provider(kernel, start_kernel, model, tmp_path):
    model.reply(think("Hm."), "Writing.", call("bash", command="echo made | tee file"))
    recorded = say(kernel, model, "Go")
    (tmp_path / "file").unlink()
    colleague = start_kernel(env=dict.fromkeys(model.env))
    assert "run for real" in colleague.run(STRICT).text
    assert not (tmp_path / "file").exists()
    cell = ask(colleague)
    assert (cell.status, replayed(cell)) == ("ok", recorded.text)
    assert cell.html == recorded.html
    assert (tmp_path / "file").read_text() == "made\n"
    assert not colleague.value("{'openai', 'anthropic'} & set(__import__('sys').modules) or None")


def test_turn_is_found_by_its_occurrence_and_a_cells_latest_turn_wins(kernel, model):
    for cell_id, answer in [("a", "one"), ("b", "two"), ("a", "one again")]:
        say(kernel, model, "Go on", answer, cell_id=cell_id)
    start_afresh(kernel, REPLAY)
    assert replayed(ask(kernel, "Go on")) == "one again"
    second = ask(kernel, "Go on").text
    assert "This is use 2 of this prompt" in second
    assert second.split()[-1] == "two"
    assert "has this prompt 2 times" in ask(kernel, "Go on").error


def test_unknown_prompt_fails_and_names_the_nearest(kernel, model):
    for prompt in ("Plot the sales", "Fit a line"):
        say(kernel, model, prompt)
    start_afresh(kernel, REPLAY)
    assert "The nearest is 'Plot the sales'" in ask(kernel, "Plot all sales").error


def test_changed_result_is_flagged_and_with_strict_fails_the_cell(kernel, model, tmp_path):
    (tmp_path / "data").write_text("old")
    model.reply(call("read", path="data"), call("bash", command="touch after"))
    say(kernel, model, "Go")
    (tmp_path / "data").write_text("new")
    (tmp_path / "after").unlink()
    start_afresh(kernel, STRICT)
    assert "The result of read differs" in ask(kernel).error
    assert not (tmp_path / "after").exists()
    start_afresh(kernel, REPLAY)
    cell = ask(kernel)
    assert (cell.status, cell.text.count("differs from the recording")) == ("ok", 1)


def test_other_data_is_told_on_the_cell_and_on_later_ones_that_may_quote_it(
    kernel, model, tmp_path
):
    def replay_both(data):
        (tmp_path / "data").write_text(data)
        cells = [ask(kernel, "Look", cell_id="a"), ask(kernel, "Sum <up>", "--out total", "b")]
        return [cell.text.splitlines()[-1] for cell in cells]

    (tmp_path / "data").write_text("old")
    model.reply(call("read", path="data"))
    say(kernel, model, "Look", "It is old.")
    say(kernel, model, "Sum <up>", "Still old.")
    start_afresh(kernel, REPLAY)
    first, second = replay_both("new")
    assert first.startswith("⚠ This cell was replayed, and the data differed")
    assert "here (the result of read)" in first
    assert "in an earlier turn ('Look')" in second
    assert "the variable total" in second
    assert "made with other data" in kernel.run("%truffle history").text
    assert [last.startswith("⚠") for last in replay_both("old")] == [False, False]


def test_attachment_of_other_data_is_told_though_no_tool_ran(kernel, model, tmp_path):
    kernel.run("prices = [1, 2]")
    say(kernel, model, "Sum @prices", "It is 3.")
    released = lines_of(FIXTURES / "recording-v3.jsonl")
    assert lines_of(tmp_path / FILE)[1]["attached"] == released[1]["attached"]
    shutil.copy(FIXTURES / "recording-v3.jsonl", tmp_path / FILE)
    start_afresh(kernel, STRICT)
    assert ask(kernel, "Sum @prices").text.endswith("It is 3.")
    start_afresh(kernel, f"prices = [1, 5]\n{STRICT}")
    cell = ask(kernel, "Sum @prices")
    assert ("The attachment differs" in cell.error, "It is 3." in cell.text) == (True, False)
    start_afresh(kernel, REPLAY)
    assert "differed from the recording here (the attachment)" in ask(kernel, "Sum @prices").text


def test_hash_ignores_the_folder_addresses_and_log_paths(kernel, model):
    model.reply(
        call("bash", command="pwd"),
        call("python", code="kept = [*globals().get('kept', []), object()]; kept[-1]"),
        call("bash", command="seq 5000"),
    )
    say(kernel, model, "Go")
    start_afresh(kernel, f"{STRICT}\n%mkdir elsewhere\n%cd elsewhere")
    assert ask(kernel).status == "ok"


def test_variables_figures_and_typed_answers_replay(kernel, model):
    kernel.run("from dataclasses import dataclass\n@dataclass\nclass Fit:\n    slope: float")
    model.reply(call("python", code="import matplotlib.pyplot as plt\nx = 7\nplt.plot([1, x]);"))
    model.reply(call("final_answer", slope="steep"))
    model.reply(call("final_answer", slope=6))
    assert ask(kernel, flags="--as Fit --out fit").status == "ok"
    start_afresh(kernel, f"del x, fit\n{STRICT}")
    cell = ask(kernel, flags="--as Fit --out fit")
    assert kernel.value("x, fit.slope") == (7, 6)
    assert sum("image/png" in output["data"] for output in cell.outputs) == 1


def test_malformed_calls_replay_as_they_were_shown(kernel, model):
    model.reply(call("run shell!"), call("bash", "{not json"), call("read", file="a"))
    model.reply(call("write", path="a", content="half"), finish("length"))
    recorded = say(kernel, model, "Go")
    start_afresh(kernel, STRICT)
    assert replayed(ask(kernel)) == recorded.text


def test_refused_call_does_not_run(kernel, model, tmp_path):
    model.reply(call("bash", command="touch refused"))
    model.reply("Very well.")
    cell = kernel.start("%%agent --ask\nGo")
    cell.answer("n")
    cell.wait()
    start_afresh(kernel, STRICT)
    assert ask(kernel).status == "ok"
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("caller", ["agent", "sub-agent"])
def test_stopped_turn_replays_as_stopped_and_runs_only_what_had_finished(
    kernel, model, tmp_path, caller
):
    if caller == "sub-agent":
        model.reply(call("agent", task="Work"))
    commands = ["touch finished", "touch running; sleep 60", "touch queued"]
    model.reply(*(call("bash", command=command) for command in commands))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "running").exists)
    kernel.interrupt()
    cell.wait()
    start_afresh(kernel, f"%rm finished running\n{STRICT}")
    assert ask(kernel).error == "Aborted: Operation aborted"
    assert {path.name for path in tmp_path.iterdir()} == {FILE, "finished"}


def test_reply_that_was_stopped_replays_as_far_as_it_came(kernel, model):
    model.reply("So far", hold())
    cell = kernel.start("%%agent\nGo").wait_for("So far")
    kernel.interrupt()
    cell.wait()
    start_afresh(kernel, REPLAY)
    again = ask(kernel)
    assert (again.error, cell.text in again.text) == (cell.error, True)
    assert kernel.run("%truffle usage").text.strip() == "No model request has been made."


def test_failures_of_the_model_replay_as_they_happened(kernel, model):
    model.reply(call("agent", task="Work"))
    model.reply(error(400, "for the sub-agent"))
    model.reply(error(400, "for the agent"))
    recorded = ask(kernel)
    start_afresh(kernel, STRICT)
    again = ask(kernel)
    assert (again.error, recorded.text in again.text) == (recorded.error, True)


def test_user_can_stop_a_replay_and_the_recording_keeps_its_turn(kernel, model, tmp_path, press):
    (tmp_path / "go").touch()
    model.reply(call("bash", command=f"touch running; {wait_for_file('go')}"))
    model.reply(call("bash", command="touch late"))
    say(kernel, model, "Go")
    before = (tmp_path / FILE).read_bytes()
    start_afresh(kernel, f"%rm go running late\n{REPLAY} --record-new")
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "running").exists)
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    assert not (tmp_path / "late").exists()
    assert (tmp_path / FILE).read_bytes() == before


def test_sub_agents_keep_their_replies_and_order_when_tools_finish_the_other_way(
    kernel, model, tmp_path
):
    model.reply(call("agent", task="task a"), call("agent", task="task b"))
    for name in "ab":
        waiting = f"{wait_for_file(f'may-{name}')}; touch did-{name}"
        model.reply(call("bash", command=waiting), when=f"task {name}")
        model.reply(call("python", code=f"order.append({name!r})"), when=f"task {name}")
        model.reply(f"answer {name}", when=f"task {name}")
    model.reply("Done.")
    kernel.run("order = []\n!touch may-a")
    recorded = kernel.start("%%agent\nGo").wait_for("answer a")
    (tmp_path / "may-b").touch()
    recorded.wait()
    start_afresh(kernel, f"order = []\n%rm may-a did-b\n{STRICT}")
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "did-b").exists)
    (tmp_path / "may-a").touch()
    assert replayed(cell.wait()).split("Changes:")[0] == recorded.text.split("Changes:")[0]
    assert kernel.value("order") == ["a", "b"]


def test_tool_that_is_missing_beside_a_sub_agent_is_flagged_and_nothing_hangs(
    kernel, model, tmp_path
):
    model.reply(call("agent", task="Work"), call("ls"))
    model.reply(gate := hold(), "Worked.")
    model.reply("Done.")
    cell = kernel.start("%%agent\nGo").wait_for("✓ ls")
    gate.release()
    cell.wait()
    assert lines_of(tmp_path / FILE)[3]["call"] == "1.2"
    start_afresh(kernel, REPLAY)
    assert "The result of ls differs" in kernel.run("%%agent --tools agent\nGo", timeout=10).text


def test_compact_in_a_replayed_notebook_needs_no_model(kernel, model):
    say(kernel, model, "Go")
    start_afresh(kernel, f"{REPLAY} --record-new")
    ask(kernel)
    assert "Nothing was compacted" in kernel.run("%truffle compact").text


@pytest.mark.parametrize("wire", WIRE_MODELS)
def test_a_model_carries_on_after_replayed_turns(kernel, model, wire):
    model.reply(think("Hm."), call("bash", command="echo 42"), call("run shell!"))
    say(kernel, model, "old", "old answer", flags=f"-m {wire}")
    start_afresh(kernel, f"{REPLAY} --record-new")
    ask(kernel, "old")
    say(kernel, model, "new", flags=f"-m {wire}")
    assert model.requests[-1].results == model.requests[1].results
    assert "old answer" in model.requests[-1].text


def test_running_the_line_again_frees_the_number_of_a_deleted_cell(kernel, model):
    say(kernel, model, "Go", "first", cell_id="deleted")
    kernel.run(REPLAY)
    assert replayed(ask(kernel, "Go")) == "first"


def test_colleague_with_no_model_hears_that_the_prompt_is_new(kernel, model):
    say(kernel, model, "Plot the sales")
    kernel.run(f"{REPLAY} --record-new\ndel __import__('os').environ['TRUFFLE_MODEL']")
    assert "The nearest is 'Plot the sales'. No model" in ask(kernel, "Plot the sales.").error


def test_cell_whose_call_was_just_refused_asks_again(kernel, model):
    kernel.run(f"{REPLAY} --record-new")
    for line in ("--read-only", ""):
        model.reply(call("bash", command="echo ran$?"))
        model.reply("Done.")
        cell = kernel.run(f"%%agent {line}\nGo", cell_id="same")
    assert "ran0" in cell.text


@pytest.mark.full
def test_bars_and_logging_do_not_make_a_replay_differ(start_kernel, model):
    kernel = start_kernel()
    kernel.run(f"{RECORD}\nimport logging; logging.basicConfig(level=logging.INFO)")
    model.reply(call("python", code="import tqdm\nfor _ in tqdm.tqdm(range(99_999)): pass"))
    assert "HTTP Request" not in say(kernel, model, "Go").text
    start_afresh(kernel, STRICT)
    assert ask(kernel).status == "ok"


def test_blank_lines_and_trailing_spaces_do_not_make_another_prompt(kernel, model):
    say(kernel, model, "Fix this:\nif x:\n    go()", "Fixed.")
    kernel.run(REPLAY)
    for prompt in ("Fix this: \nif x:\n    go() ", "\nFix this:\r\n\r\nif x:\n    go()\n\n"):
        assert "Fixed." in ask(kernel, prompt, cell_id="a").text
    assert "if x:\\n    go()" in ask(kernel, "Fix this:\nif x:\ngo()").error


def test_stop_before_any_reply_leaves_the_recorded_turn(kernel, model):
    say(kernel, model, "Go", "Recorded.", cell_id="a")
    model.reply(hold())
    cell = kernel.start("%%agent\nGo", "a")
    wait_until(lambda: len(model.requests) == 2)
    kernel.interrupt()
    cell.wait()
    start_afresh(kernel, REPLAY)
    assert "Recorded." in ask(kernel).text


def test_recording_is_known_to_be_in_use_above_the_line_that_names_it(kernel, model, save_notebook):
    def in_use():
        start_afresh(kernel)
        kernel.run_silently("import truffle_magic.jupyter.magics.commands.recording as commands")
        session = "get_ipython().magics_manager.registry['TruffleMagics'].session"
        return kernel.value(f"commands.recording_in_use({session})")

    save_notebook(
        code_cell("a", "%truffle replay --nope"), code_cell("b", f"{STRICT} --record-new")
    )
    assert in_use() is None  # It has no turn yet.
    kernel.run_silently(RECORD)
    say(kernel, model, "Go")
    assert in_use() == FILE
    set_env(kernel, "TRUFFLE_RECORDING", "record")
    assert in_use() is None
