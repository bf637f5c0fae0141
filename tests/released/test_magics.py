"""The magics, flags and subcommands of 0.1.0. Each is run, and shows the effect that it had."""

import re

import pytest

from tests.store.support import lines_of, say, set_env
from tests.support.model import call

FLAGS = {
    "%%agent": "-m --model --tools --read-only --ask --out --as --max-requests --max-tokens"
    " --max-cost --max-seconds",
    "%%shell": "--timeout --grace --cwd --env --var --out --no-raise --log --tty --bg",
    "%truffle export": "--last",
    "%truffle record": "--results",
    "%truffle replay": "--results --strict --record-new",
    "%truffle saved": "--delete",
}
SUBCOMMANDS = (
    "history reset usage compact context undo export record replay resume restore saved login"
    " doctor install-kernel jobs stop attach"
)
TOOL_ARGUMENTS = {
    "agent": (["task"], []),
    "bash": (["command"], ["timeout"]),
    "edit": (["path", "edits"], ["encoding"]),
    "find": (["pattern"], ["path"]),
    "grep": (["pattern"], ["path", "glob", "ignore_case", "literal", "context"]),
    "ls": ([], ["path"]),
    "python": (["code"], []),
    "read": (["path"], ["offset", "limit", "encoding"]),
    "write": (["path", "content"], []),
}


@pytest.fixture
def output(kernel, tmp_path):
    """Runs a cell that must succeed, and returns what it shows."""

    def output(code):
        cell = kernel.run(code)
        assert cell.status == "ok", cell
        return cell.text

    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path / "data")
    return output


@pytest.mark.parametrize("magic", FLAGS)
def test_flags_are_offered(kernel, magic):
    assert set(FLAGS[magic].split()) <= set(kernel.complete(f"{magic} -"))


def test_subcommands_are_offered(kernel):
    assert set(SUBCOMMANDS.split()) <= set(kernel.complete("%truffle "))


def test_tools_take_the_same_arguments(kernel, model):
    say(kernel, model, "Go")
    functions = [tool["function"] for tool in model.requests[0].body["tools"]]
    schemas = {function["name"]: function["parameters"] for function in functions}
    for name, (required, optional) in TOOL_ARGUMENTS.items():
        assert schemas[name].get("required", []) == required
        assert set(optional) <= set(schemas[name]["properties"])


def test_agent_flags_choose_the_model_and_the_tools(kernel, model):
    say(kernel, model, "One", flags="-m openai-chat:short --tools ls,bash")
    say(kernel, model, "Two", flags="--model openai-chat:long --read-only")
    first, second = model.requests
    assert (first.body["model"], set(first.tools)) == ("short", {"ls", "bash"})
    assert second.body["model"] == "long"
    assert set(second.tools) & set(TOOL_ARGUMENTS) == {"read", "ls", "find", "grep", "agent"}


def test_agent_flags_keep_the_answer(kernel, model):
    kernel.run_silently("import dataclasses\n@dataclasses.dataclass\nclass Sum: total: int")
    say(kernel, model, "One", "Words.", flags="--out words")
    say(kernel, model, "Two", '{"total": 42}', flags="--as Sum --out typed")
    assert kernel.value("words, typed == Sum(42)") == ("Words.", True)


def test_agent_flag_asks(kernel, model, tmp_path):
    model.reply(call("bash", command="touch allowed"), call("bash", command="touch refused"))
    model.reply("Done.")
    cell = kernel.start("%%agent --ask\nGo")
    cell.answer("y")
    cell.answer("n")
    assert cell.wait().status == "ok"
    assert [path.name for path in tmp_path.iterdir()] == ["allowed"]


@pytest.mark.parametrize(
    ("flags", "command", "limit"),
    [
        ("--max-requests 1", "true", "max_requests = 1"),
        ("--max-tokens 5", "true", "max_tokens = 5"),
        ("--max-cost 0.01 -m openai-chat:gpt-4o", "true", "max_cost = 0.01"),
        ("--max-seconds 0.2", "sleep 300", "max_seconds = 0.2"),
    ],
)
def test_agent_flags_set_budgets(kernel, model, flags, command, limit):
    model.reply(call("bash", command=command), usage=(100_000, 1))
    assert f"Stopped at the limit {limit}." in kernel.run(f"%%agent {flags}\nGo").error


def test_shell_flags_shape_the_command(kernel, output, tmp_path):
    (tmp_path / "sub").mkdir()
    kernel.run_silently("b, c = 'two', 3")
    flags = f"--cwd sub --env A=one --var b --var c --tty --log {tmp_path}/all.log"
    assert output(f"%%shell {flags}\n[ -t 1 ] && echo ${{PWD##*/}} $A $b $c") == "sub one two 3"
    assert "sub one two 3" in (tmp_path / "all.log").read_text()


def test_shell_result_has_its_fields(kernel, output):
    fields = "r.output, r.status, r.stopped, r.timed_out"
    output("%%shell --out r --no-raise\necho half; exit 3")
    assert kernel.value(fields) == ("half\n", 3, False, False)
    output("%%shell --out r --no-raise --timeout 0.1 --grace 0\nsleep 300")
    assert kernel.value("r.status != 0, r.stopped, r.timed_out") == (True, False, True)
    cell = kernel.start("%%shell --out r\necho ready; sleep 300").wait_for("ready")
    kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert kernel.value("r.output, r.stopped, r.timed_out") == ("ready\n", True, False)


def test_job_is_listed_stopped_and_attached(kernel, output):
    job = kernel.run("%%shell --bg\necho part$((1 + 1)); sleep 300").wait_for("part2")
    assert "sleep 300" in output("%truffle jobs")
    number = re.search(r"Job (\d+)", job.text)[1]
    output(f"%truffle stop {number}")
    job.wait_for("has ended: stopped")
    assert "part2" in output(f"%truffle attach {number}")
    assert "part2" in output("%truffle attach")


def test_conversation_is_shown_summarised_saved_and_resumed(kernel, model, output):
    say(kernel, model, "first", "An answer.", cell_id="a")
    say(kernel, model, "second")
    say(kernel, model, "first", cell_id="a")
    assert "Restored 2 turns" in output("%truffle restore")
    assert "assistant: An answer." in output("%truffle history")
    assert "3 requests" in output("%truffle usage")
    model.reply("the gist")
    assert "Summarised" in output("%truffle compact")
    name = output("%truffle saved").split()[0]
    for resume in ("%truffle resume", f"%truffle resume {name}"):
        output("%truffle reset")
        assert "An answer." not in output("%truffle history")
        assert "Resumed 2 turns" in output(resume)
    assert "Deleted 1" in output("%truffle saved --delete all")


def test_work_is_described_exported_and_undone(kernel, model, output):
    for code in ("early = 1", "late = 2"):
        model.reply(call("python", code=code))
        say(kernel, model, code)
    for flag, exported in [("", ["early = 1", "late = 2"]), ("--last", ["late = 2"])]:
        (payload,) = kernel.run(f"%truffle export {flag}").payloads
        assert list(filter(None, payload["text"].splitlines())) == exported
    output("%truffle undo")
    assert kernel.value("early, 'late' in globals()") == (1, False)
    output("prices = [1, 2]")
    assert "prices: list" in output("%truffle context")


def test_turns_are_recorded_and_replayed(kernel, model, output, tmp_path):
    output("%truffle record turns.jsonl --results")
    model.reply(call("bash", command="echo part$((1 + 1))"))
    say(kernel, model, "old", "Recorded.")
    output("%truffle replay turns.jsonl --strict --record-new --results")
    assert "Recorded." in output("%%agent\nold")
    say(kernel, model, "new")
    output("%truffle record off")
    say(kernel, model, "unrecorded")
    lines = lines_of(tmp_path / "turns.jsonl")
    assert [line["prompt"] for line in lines if "prompt" in line] == ["old", "new"]
    assert [line["text"] for line in lines if "sha256" in line] == ["part2"]


def test_login_sets_a_key(kernel):
    cell = kernel.start("%truffle login anthropic")
    cell.answer("sk-typed-by-the-user")
    assert cell.wait().status == "ok"
    assert kernel.value("__import__('os').environ['ANTHROPIC_API_KEY']") == "sk-typed-by-the-user"


def test_doctor_checks_the_model(model, output):
    model.respond = lambda request: ["ok"]
    assert "openai-chat:mock" in output("%truffle doctor")
    assert len(model.requests) == 1
