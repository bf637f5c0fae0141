"""A tool is treated by what it declares, and never by its name."""

import pytest

from tests.support.model import call

OWN = "from truffle_magic import tool\n@tool\n"


@pytest.mark.parametrize("name", ["write", "edit", "bash", "python", "agent", "read"])
def test_question_shows_every_argument_of_a_tool_with_a_built_in_name(kernel, model, name):
    kernel.run(f"{OWN}def {name}(table: str, sql: str, command: str): return 'done'")
    model.reply(call(name, table="users", sql="DROP TABLE users", command="now"))
    model.reply("Done.")
    cell = kernel.start("%%agent --ask\nGo")
    cell.wait_for_input()
    cell.wait_for('table="users" sql="DROP TABLE users" command="now"')
    cell.answer("y")
    assert cell.wait().status == "ok"
    assert f"whatever these did: {name}" in kernel.run("%truffle undo").text


def test_question_shows_the_other_arguments_of_a_command(kernel, model):
    model.reply(call("bash", command="true", timeout=5))
    model.reply("Done.")
    cell = kernel.start("%%agent --ask\nGo").wait_for("timeout=5")
    cell.answer("n")
    assert cell.wait().status == "ok"


def test_captured_shell_cell_shows_nothing_and_keeps_its_output(any_kernel):
    cell = any_kernel.run("%%capture kept\n%%shell\necho one; echo two >&2")
    assert (cell.status, cell.outputs) == ("ok", [])
    assert any_kernel.value("kept.stdout") == "one\ntwo\n"
