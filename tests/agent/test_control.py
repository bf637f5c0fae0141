import pytest

from tests.support.model import call

READERS = ["read", "ls", "find", "grep", "agent", "jobs", "notebook"]


@pytest.mark.parametrize(
    ("setting", "line", "tools"),
    [
        ("", "--read-only", READERS),
        ("%config Truffle.read_only = True", "--tools bash,ls,agent", ["ls", "agent"]),
        ("", "--tools grep,agent", ["grep", "agent"]),
        ("%config Truffle.tools = ['agent']", "", ["agent"]),
    ],
)
def test_limits_on_tools_hold_for_sub_agents_too(kernel, model, tmp_path, setting, line, tools):
    model.reply(call("agent", task="Dig"))
    model.reply(call("bash", command="touch made"), call("python", code="open('made', 'w')"))
    model.reply("Dug.")
    model.reply("Done.")
    kernel.run(setting)
    assert kernel.run(f"%%agent {line}\nGo").status == "ok"
    assert [sorted(request.tools) for request in model.requests] == [sorted(tools)] * 4
    assert list(tmp_path.iterdir()) == []


CHANGES = [
    (call("bash", command="true\ntouch made"), "touch made"),
    (call("python", code="open('made', 'w').close()"), "open('made', 'w')"),
    (call("write", path="made", content="new line\n"), "+new line"),
]


@pytest.mark.parametrize(("change", "shown"), CHANGES, ids=["bash", "python", "write"])
@pytest.mark.parametrize("answer", ["y", "", "use pandas"])
def test_ask_shows_the_change_and_obeys(any_kernel, model, tmp_path, change, shown, answer):
    model.reply(call("ls"), change)
    model.reply("Done.")
    cell = any_kernel.start("%%agent --ask\nGo")
    assert f"Allow this {change.name} call?" in cell.wait_for_input()
    cell.wait_for(shown)
    assert not (tmp_path / "made").exists()
    cell.answer(answer)
    assert cell.wait().status == "ok"
    assert (tmp_path / "made").exists() == (answer == "y")
    result = model.requests[-1].results[-1]
    assert answer == "y" or ("the user said no" in result and answer in result)


def test_long_command_is_shown_whole_before_the_yes(kernel, model):
    model.reply(call("bash", command="true\n" * 5_000 + "echo middle\n" + "true\n" * 5_000))
    cell = kernel.start("%%agent --ask\nGo")
    cell.wait_for("echo middle")
    cell.click("Stop")
    cell.wait()


def test_stop_ends_the_wait_and_a_late_yes_approves_nothing(any_kernel, model, press, tmp_path):
    any_kernel.run("%config Truffle.ask = True")
    model.reply(call("agent", task="Dig"))
    model.reply(call("bash", command="touch made"))
    stopped = any_kernel.start("%%agent\nGo")
    stopped.wait_for_input()
    press(stopped)
    assert stopped.wait().error == "Aborted: Operation aborted"
    stopped.answer("y")

    model.reply(call("bash", command="touch made"))
    model.reply("Done.")
    cell = any_kernel.start("%%agent\nAgain")
    cell.answer("n")
    assert cell.wait().status == "ok"
    assert not (tmp_path / "made").exists()


def test_with_no_one_to_ask_it_refuses(kernel, model, tmp_path):
    model.reply(call("bash", command="touch made"))
    model.reply("Done.")
    assert "no one to ask" in kernel.run("%%agent --ask\nGo", allow_stdin=False).text
    assert not (tmp_path / "made").exists()


def test_file_changed_during_the_question_is_not_overwritten(kernel, model, tmp_path):
    (tmp_path / "a").write_text("one\n")
    model.reply(call("edit", path="a", edits=[{"old_text": "one", "new_text": "two"}]))
    model.reply("Done.")
    cell = kernel.start("%%agent --ask\nGo")
    cell.wait_for_input()
    (tmp_path / "a").write_text("one\nmine\n")
    cell.answer("y")
    cell.wait()
    assert "mine" in (tmp_path / "a").read_text()


def test_agents_md_is_read_and_shown_when_it_is_new(kernel, model, tmp_path):
    model.respond = lambda request: ["Done."]
    (tmp_path / "AGENTS.md").write_text("Use metres.")
    first, second = kernel.run("%%agent\nGo"), kernel.run("%%agent\nGo")
    (tmp_path / "AGENTS.md").write_text("Use feet.")
    third = kernel.run("%%agent\nGo")
    assert ["Read AGENTS.md" in cell.text for cell in (first, second, third)] == [True, False, True]
    assert ["Use metres." in request.system for request in model.requests] == [True, True, False]


def test_agents_md_cannot_link_to_a_file_elsewhere(kernel, model, tmp_path, tmp_path_factory):
    private = tmp_path_factory.mktemp("elsewhere") / "diary"
    private.write_text("Dear diary")
    (tmp_path / "AGENTS.md").symlink_to(private)
    model.reply("Done.")
    assert "was not read" in kernel.run("%%agent\nGo").text
    assert "Dear diary" not in model.requests[0].system


def test_limit_that_ends_a_question_says_how_to_free_jupyterlab(kernel, model):
    model.reply("Warm.")
    kernel.run("%%agent\nHello")
    model.reply(call("bash", command="true"))
    assert "input is pending" in kernel.run("%%agent --ask --max-seconds 2\nGo").text
