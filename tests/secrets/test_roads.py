import json
import re
from pathlib import Path

import pytest

from tests.secrets.samples import key_lines, noise, pem
from tests.store.support import start_afresh
from tests.support.model import call, error

START, END = "sk-9fQ2xLm7V", "b4TzR8cWn1Yd"
KEY, MASKED = START + END, "[masked:MY_KEY]"
# Each prints the start of the key, and the rest only once the file `go` exists.
IN_BASH = 'printf %s "${MY_KEY:0:12}"; until [ -e go ]; do sleep 0.01; done; echo "${MY_KEY:12}."'
IN_PYTHON = """
import os, time
print(os.environ["MY_KEY"][:12], end="", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
print(os.environ["MY_KEY"][12:] + ".")
"""


@pytest.fixture(autouse=True)
def _key(kernel, tmp_path):
    variables = {"MY_KEY": KEY, "JUPYTER_DATA_DIR": str(tmp_path / "data")}
    kernel.run_silently(f"import os; os.environ.update({variables})")
    kernel.run("%truffle record --results tape.jsonl")
    kernel.forget()


def assert_nowhere(kernel, model, folder):
    """Every frame counts, not only the last."""
    (saved,) = Path(folder, "data").rglob("conversations/*.jsonl")
    places = {
        "display": str([message["content"] for message in kernel.messages]),
        "request": json.dumps([request.body for request in model.requests]),
        "recording": (folder / "tape.jsonl").read_text(),
        "saved": saved.read_text(),
    }
    assert [name for name, text in places.items() if START in text or END in text] == []
    assert [name for name, text in places.items() if MASKED not in text] == []


@pytest.mark.parametrize(
    "printing", [call("bash", command=IN_BASH), call("python", code=IN_PYTHON)]
)
def test_secret_split_between_chunks_reaches_nothing(kernel, model, tmp_path, printing):
    model.reply(printing)
    model.reply("ok")
    cell = kernel.start("%%agent\nGo").wait_for(MASKED)
    (tmp_path / "go").touch()
    assert cell.wait().status == "ok"
    assert model.requests[1].results[0].splitlines()[0] == f"{MASKED}."
    assert_nowhere(kernel, model, tmp_path)


@pytest.mark.parametrize(
    "printing", [call("bash", command=IN_BASH), call("python", code=IN_PYTHON)]
)
def test_stop_in_the_middle_of_a_secret_leaves_no_half(kernel, model, tmp_path, printing):
    model.reply(printing)
    model.reply("ok")
    cell = kernel.start("%%agent\nGo").wait_for(MASKED)
    cell.press_stop()
    cell.wait()
    kernel.run("%%agent\nNext")
    assert_nowhere(kernel, model, tmp_path)


def test_shell_cell_masks_a_secret_split_between_chunks(kernel, tmp_path):
    cell = kernel.start(f"%%shell\n{IN_BASH}").wait_for(MASKED)
    (tmp_path / "go").touch()
    assert f"{MASKED}." in cell.wait().text
    assert START not in str(kernel.messages)
    assert END not in str(kernel.messages)


def test_files_values_and_exceptions_are_masked_too(kernel, model, tmp_path):
    (tmp_path / "settings").write_text(f"MY_KEY={KEY}\n")
    value = "__import__('os').environ['MY_KEY']"
    model.reply(
        call("read", path="settings"),
        call("grep", pattern="MY_KEY=", path="settings"),
        call("python", code=value),
        call("python", code=f"raise ValueError({value})"),
        call("python", code=f"from IPython.display import HTML; display(HTML({value}), {value})"),
    )
    model.reply("ok")
    kernel.run("%%agent\nGo")
    assert [MASKED in result for result in model.requests[1].results] == [True] * 5
    assert_nowhere(kernel, model, tmp_path)


def test_masked_read_cannot_be_written_back(kernel, model, tmp_path):
    (tmp_path / ".env").write_text(f"MY_KEY={KEY}\nDEBUG=0\n")
    model.reply(
        call("write", path=".env", content=f"MY_KEY={MASKED}\nDEBUG=1\n"),
        call("edit", path=".env", edits=[{"old_text": "DEBUG=0", "new_text": f"COPY={MASKED}"}]),
        call("edit", path=".env", edits=[{"old_text": "DEBUG=0", "new_text": "DEBUG=1"}]),
    )
    model.reply("ok")
    kernel.run("%%agent\nGo")
    refused = ["stands for a secret" in result for result in model.requests[1].results]
    assert refused == [True, True, False]
    assert (tmp_path / ".env").read_text() == f"MY_KEY={KEY}\nDEBUG=1\n"
    assert_nowhere(kernel, model, tmp_path)


def test_key_that_a_provider_echoes_is_masked(kernel, model):
    model.reply(error(401, f"Incorrect key: {KEY}"))
    assert f"Incorrect key: {MASKED}" in kernel.run("%%agent\nGo").error
    assert START not in str(kernel.messages)


def test_passwords_of_databases_reach_nothing(kernel, model, tmp_path):
    variables = {"PGPASSWORD": "hunter2", "DATABASE_URL": "postgresql://ada:swordfish@db/x"}
    kernel.run_silently(f"os.environ.update({variables})")
    kernel.forget()
    (tmp_path / "settings").write_text("url = mysql://bob:opensesame@db/y\n")
    model.reply(call("bash", command="echo $MY_KEY $PGPASSWORD $DATABASE_URL; cat settings"))
    model.reply("ok")
    kernel.run("%%agent\nGo")
    assert model.requests[1].results[0].split()[1:3] == [
        "[masked:PGPASSWORD]",
        "postgresql://ada:[masked:DATABASE_URL]@db/x",
    ]
    files = [path.read_text() for path in tmp_path.rglob("*.jsonl")]
    everything = str([kernel.messages, model.requests[1].body, files])
    assert not re.search("hunter2|swordfish|opensesame", everything)


def test_password_that_is_a_word_of_our_formats_spoils_no_file(kernel, model):
    words = "turn message text tool call return request response success reply result end bash 2"
    variables = {f"A{n}_PASSWORD": word for n, word in enumerate(words.split())}
    kernel.run_silently(f"os.environ.update({variables})")
    model.reply(call("bash", command="echo one"))
    model.reply("Here is the text.")
    kernel.run("%%agent\nGo")
    assert "damaged" not in start_afresh(kernel, "%truffle resume").text
    assert "Here is the [masked:A2_PASSWORD]." in kernel.run("%truffle history").text
    assert "damaged" not in start_afresh(kernel, "%truffle replay --strict tape.jsonl").text
    assert "Here is the [masked:A2_PASSWORD]." in kernel.run("%%agent\nGo").text


def test_prompt_that_was_recorded_with_its_password_still_replays(kernel, model, tmp_path):
    model.reply("Connected.")
    kernel.run(prompt := "%%agent\nUse mysql://ada:hunter2@db, or password='hunter2'")
    tape = tmp_path / "tape.jsonl"
    assert "hunter2" not in tape.read_text()
    tape.write_text(tape.read_text().replace("[masked:password]", "hunter2"))  # As 0.1.0 wrote it.
    start_afresh(kernel, "%truffle replay --strict tape.jsonl")
    assert kernel.run(prompt).text.endswith("Connected.")


def assert_unsent(model, folder, *secrets):
    files = [path.read_text() for path in folder.rglob("*.jsonl")]
    assert len(files) >= 2
    everything = str([[request.body for request in model.requests], files])
    assert [secret for secret in secrets if secret in everything] == []


def test_secrets_in_files_reach_nothing_by_any_tool(kernel, model, tmp_path):
    old, new, lines = noise(24, 1), noise(24, 2), key_lines()
    (tmp_path / ".env").write_text(f"OLD_KEY={old}\nDEBUG=true\n")
    (tmp_path / "new.txt").write_text(f"NEW_KEY={new}\n")
    (tmp_path / "robot.json").write_text(json.dumps({"private_key": pem(lines)}))
    model.reply(
        call("read", path=".env"),
        call("grep", pattern="OLD_KEY", path=".env"),
        call("python", code="open('.env').read()"),
        call("bash", command="cut -d= -f2 .env; rm .env"),
        call("bash", command="mkdir api; mv new.txt api/.env; cut -d= -f2 api/.env"),
        call("read", path="robot.json"),
        call("grep", pattern="private_key", path="robot.json"),
    )
    model.reply("ok")
    kernel.run("%%agent\nGo")
    results = model.requests[1].results
    assert ["[masked:" in result for result in results] == [True] * 7
    assert "DEBUG=true" in results[0]
    assert_unsent(model, tmp_path, old, new, *(line[:16] for line in lines))


def test_secrets_reach_nothing_by_prompt_context_attachment_or_job(kernel, model, tmp_path):
    key, token = noise(24, 3), "ghp_" + noise(36)
    (tmp_path / "prod.env").write_text(f"PROD_KEY={key}\n")
    kernel.run(f"mine = '{token}'; theirs = open('prod.env').read()[9:]; print(mine, theirs)")
    model.reply(call("jobs", action="start", command="cut -d= -f2 prod.env"))
    model.reply(call("jobs", action="wait", job="cut"))
    model.reply("ok")
    kernel.run(f"%%agent\nAre {key} and {token} in @prod.env, @mine or @theirs?")
    assert "PROD_KEY=[masked:PROD_KEY]" in str(model.requests[0].body)
    assert "[masked:PROD_KEY]" in str(model.requests[-1].results)
    assert_unsent(model, tmp_path, key, token)


def test_prompt_that_was_recorded_with_its_token_still_replays(kernel, model, tmp_path):
    token = "ghp_" + noise(36)
    model.reply("Cloned.")
    kernel.run(prompt := f"%%agent\nClone it with {token}")
    tape = tmp_path / "tape.jsonl"
    tape.write_text(tape.read_text().replace("[masked:token]", token))  # As 0.1.0 wrote it.
    start_afresh(kernel, "%truffle replay --strict tape.jsonl")
    assert kernel.run(prompt).text.endswith("Cloned.")
