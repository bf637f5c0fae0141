import pytest

from tests.store.support import RECORD, REPLAY, ask, full_disk, say, set_env, start_afresh
from tests.support.model import WIRE_MODELS, call, error, think
from tests.support.waiting import wait_until

RESUME = "%truffle resume"
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2]);"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data/truffle/conversations"


@pytest.fixture
def place(tmp_path):
    return {"JUPYTER_DATA_DIR": str(tmp_path / "data"), "JPY_SESSION_NAME": "/notes/sales.ipynb"}


@pytest.fixture
def kernel(kernel, place):
    for name, value in place.items():
        set_env(kernel, name, value)
    return kernel


@pytest.mark.full
def test_resume_after_a_crash_runs_no_tool_and_tells_the_model(
    kernel, start_kernel, model, place, tmp_path
):
    crashing = start_kernel(env=place)
    model.reply(call("bash", command="echo once >> runs"))
    say(crashing, model, "first", "first answer")
    model.reply(call("bash", command="touch running; sleep 60"))
    crashing.start("%%agent\nsecond")
    wait_until((tmp_path / "running").exists)
    crashing.kill()
    assert "Resumed 2 turns, up to 'second'" in kernel.run(RESUME).text
    say(kernel, model, "third")
    request = model.requests[-1]
    assert "first answer" in request.text
    assert "variables from before are gone" in request.text
    assert "The kernel ended during this call" in request.results[-1]
    assert (tmp_path / "runs").read_text() == "once\n"


@pytest.mark.parametrize("wire", WIRE_MODELS)
def test_each_model_carries_on_after_resumed_turns(kernel, model, wire):
    model.reply(think("Hm."), call("python", code=PLOT))
    say(kernel, model, "old", flags=f"-m {wire}")
    before = model.requests[-1].messages
    assert sum(message.images for message in before) == 1
    for other in WIRE_MODELS:
        start_afresh(kernel, RESUME)
        say(kernel, model, "new", flags=f"-m {other}")
        assert other != wire or model.requests[-1].messages[: len(before)] == before


def test_saved_conversation_is_private_and_holds_no_key(kernel, model, folder):
    say(kernel, model, "Go", f"It is {model.env['OPENAI_API_KEY']}")
    (file,) = folder.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (folder, file)] == [0o700, 0o600]
    assert model.env["OPENAI_API_KEY"] not in file.read_text()


def test_resume_takes_this_notebooks_conversation_and_another_by_its_id(kernel, model, folder):
    say(kernel, model, "about sales")
    (sales,) = folder.iterdir()
    set_env(kernel, "JPY_SESSION_NAME", "/notes/costs.ipynb")
    assert "no saved conversation" in start_afresh(kernel, RESUME).text
    assert "'about sales'" in kernel.run(f"{RESUME} {sales.stem}").text
    assert "Run %truffle saved" in kernel.run(f"{RESUME} ../{sales.stem}").error


def test_resume_with_nothing_to_resume_lets_run_all_go_on(kernel, model):
    cell = kernel.run(f"{RESUME}\nprint('next')")
    assert (cell.status, len(cell.text.splitlines())) == ("ok", 2)
    say(kernel, model, "Go")
    assert "only the conversation under way" in kernel.run(RESUME).text


def test_reset_lasts_through_a_restart(kernel, model):
    for prompt in ("older", "latest"):
        start_afresh(kernel)
        say(kernel, model, prompt)
    kernel.run("%truffle reset")
    cell = start_afresh(kernel, RESUME)
    assert (cell.status, "was reset" in cell.text) == ("ok", True)
    assert "empty" in kernel.run("%truffle history").text
    assert "'latest'" in kernel.run(cell.text.partition("run ")[2]).text
    assert "'latest'" in start_afresh(kernel, RESUME).text


def test_turn_before_a_resume_is_set_aside_aloud_and_does_not_come_back(kernel, model):
    say(kernel, model, "in use")
    start_afresh(kernel)
    say(kernel, model, "stray")
    said, way_back = kernel.run(RESUME).text.split("To go back, run ")
    assert "Set aside the 1 turn" in said
    assert "'in use'" in start_afresh(kernel, RESUME).text
    assert "'stray'" in kernel.run(way_back).text


def test_unsaved_turn_before_a_resume_can_be_restored(kernel, model):
    say(kernel, model, "in use")
    start_afresh(kernel, "%config Truffle.save_conversations = False")
    say(kernel, model, "stray")
    assert "'stray'" in kernel.run(kernel.run(RESUME).text.split("To go back, run ")[1]).text


def test_replayed_turn_is_saved_too(kernel, model):
    kernel.run(RECORD)
    model.reply(call("ls"))
    say(kernel, model, "Go")
    start_afresh(kernel, f"%truffle saved --delete all\n{REPLAY}")
    ask(kernel)
    history = kernel.run("%truffle history").text
    assert start_afresh(kernel, f"{RESUME}\n%truffle history").text.endswith(history)


def test_resume_twice_stays_with_the_latest_conversation(kernel, model):
    for prompt in ("older", "latest"):
        say(kernel, model, prompt)
        start_afresh(kernel)
    assert all("'latest'" in kernel.run(RESUME).text for _ in range(2))


def test_resume_passes_over_a_conversation_whose_only_turn_failed(kernel, model):
    say(kernel, model, "worked")
    start_afresh(kernel)
    model.reply(error(401))
    ask(kernel, "failed")
    assert "'worked'" in start_afresh(kernel, RESUME).text


def test_dropped_turns_can_be_restored_after_a_restart(kernel, model):
    say(kernel, model, "first", cell_id="a")
    say(kernel, model, "second")
    model.reply(error(401))
    ask(kernel, "failed")
    say(kernel, model, "first", cell_id="a")
    assert "Resumed 1 turn," in start_afresh(kernel, RESUME).text
    assert "Restored 2 turns, up to 'second'" in kernel.run("%truffle restore").text
    assert "Resumed 2 turns" in start_afresh(kernel, RESUME).text


def test_summary_survives_a_restart(kernel, model):
    say(kernel, model, "first", "long answer")
    model.reply("the gist")
    kernel.run("%truffle compact")
    start_afresh(kernel, RESUME)
    say(kernel, model, "second")
    assert "the gist" in model.requests[-1].text
    assert "long answer" not in model.requests[-1].text


def test_saved_conversations_are_listed_and_deleted(kernel, model, folder):
    for prompt in ("one", "two", "three"):
        say(kernel, model, prompt)
        kernel.run("%truffle reset")
    *rows, total = kernel.run("%truffle saved").text.splitlines()
    assert [row.split()[3:] for row in rows] == [
        ["/notes/sales.ipynb", prompt] for prompt in ("three", "two", "one")
    ]
    assert total == f"3 conversations in {folder}"
    kernel.run(f"%truffle saved --delete {rows[0].split()[0]}")
    assert "'two'" in kernel.run(RESUME).text
    assert "Deleted 2" in kernel.run("%truffle saved --delete all").text
    assert list(folder.iterdir()) == []


def test_conversation_that_another_kernel_deleted_is_saved_whole_with_its_next_turn(
    kernel, model, folder
):
    say(kernel, model, "first")
    next(folder.iterdir()).unlink()
    say(kernel, model, "second")
    assert "Resumed 2 turns" in start_afresh(kernel, RESUME).text


def test_saving_can_be_turned_off(kernel, model, folder):
    kernel.run("%config Truffle.save_conversations = False")
    say(kernel, model, "Go")
    assert not folder.exists()


def test_full_disk_is_a_warning_and_saving_catches_up_afterwards(kernel, model, folder):
    say(kernel, model, "first")
    with full_disk(kernel, next(folder.iterdir()).stat().st_size + 20):
        assert "The conversation is not saved" in say(kernel, model, "second").text
    assert "not saved" not in say(kernel, model, "third").text
    resumed = start_afresh(kernel, RESUME).text
    assert "Resumed 3 turns" in resumed
    assert "Skipped" not in resumed


def test_data_folder_that_cannot_be_made_is_a_warning(kernel, model, tmp_path):
    (tmp_path / "data").write_text("a file")
    assert "not saved for %truffle resume. Cannot make" in say(kernel, model, "Go").text
