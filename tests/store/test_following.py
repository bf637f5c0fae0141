"""A conversation follows its notebook where no companion tells the kernel of a rename."""

import shutil
import uuid

import pytest

from tests.store.support import FIXTURES, lines_of, say, set_env, start_afresh
from tests.support.saved_notebooks import code_cell, write_notebook
from truffle_magic.store.home import Home, read_home, write_home

SETUP = code_cell("set-up-cell", "%load_ext truffle_magic")
NOTHING = "This notebook has no saved conversation."


def agent(prompt, cell_id=None):
    return code_cell(cell_id or f"cell-for-{prompt}", f"%%agent\n{prompt}")


class Desk:
    """Acts as Jupyter Server does: a kernel hears its notebook's name only when it starts."""

    def __init__(self, kernel, model, folder):
        self._kernel, self._model, self._folder = kernel, model, folder
        set_env(kernel, "JUPYTER_DATA_DIR", folder / "data")

    def save(self, name, *cells):
        write_notebook(self._folder / name, cells)

    def move(self, name, new_name):
        (self._folder / new_name).parent.mkdir(exist_ok=True)
        (self._folder / name).rename(self._folder / new_name)

    def open(self, name):
        self.name_kernel(f"/runtime/kernel-{uuid.uuid4()}.json")
        self.restart(name)

    def name_kernel(self, file):
        self._kernel.run_silently(f"get_ipython().config.IPKernelApp.connection_file = {file!r}")

    def restart(self, name):
        set_env(self._kernel, "JPY_SESSION_NAME", self._folder / name)
        start_afresh(self._kernel)

    def talk(self, prompt, cell_id=None):
        say(self._kernel, self._model, prompt, cell_id=agent(prompt, cell_id)["id"])

    def resume(self):
        cell = self._kernel.run("%truffle resume")
        assert cell.status == "ok", cell
        return cell.text


@pytest.fixture
def desk(kernel, model, tmp_path):
    file = kernel.value("get_ipython().config.IPKernelApp.connection_file")
    yield (desk := Desk(kernel, model, tmp_path))
    desk.name_kernel(file)


def test_unsaved_notebook_is_renamed_and_another_takes_its_name(desk):
    desk.save("Untitled.ipynb")
    desk.open("Untitled.ipynb")
    desk.talk("sales")
    desk.move("Untitled.ipynb", "sales.ipynb")
    desk.save("Untitled.ipynb", agent("costs"))
    desk.talk("more")  # Its kernel still has the old name.
    desk.restart("sales.ipynb")
    assert "Resumed 2 turns" in desk.resume()
    desk.open("Untitled.ipynb")
    assert NOTHING in desk.resume()
    desk.save("sales.ipynb", agent("sales"))
    desk.move("sales.ipynb", "final.ipynb")
    desk.open("final.ipynb")
    assert "Resumed 2 turns" in desk.resume()


def test_conversation_that_is_taken_by_its_id_also_stays_with_its_notebook(desk, kernel):
    desk.save("Untitled.ipynb", agent("sales"))
    desk.open("Untitled.ipynb")
    desk.talk("sales")
    desk.move("Untitled.ipynb", "sales.ipynb")
    desk.save("Untitled.ipynb")
    desk.open("Untitled.ipynb")
    assert "This is a copy" in kernel.run(desk.resume().partition("run ")[2]).text
    desk.talk("costs")
    desk.open("sales.ipynb")
    assert "Resumed 1 turn," in desk.resume()


def test_notebook_that_was_moved_while_closed_brings_its_latest_conversation(desk, tmp_path):
    desk.save("a.ipynb", SETUP, agent("older"), agent("latest"))
    for prompt in ("older", "latest"):
        desk.open("a.ipynb")
        desk.talk(prompt)
    for name, new_name in [("a.ipynb", "done/b.ipynb"), ("done/b.ipynb", "a.ipynb")]:
        desk.move(name, new_name)
        desk.open(new_name)
        assert "up to 'latest'" in desk.resume()
    assert len(list(tmp_path.glob("data/truffle/conversations/*"))) == 2


def test_copy_starts_with_the_turns_so_far_and_each_goes_its_own_way(desk):
    desk.save("a.ipynb", SETUP, agent("shared", "chat-box"))
    desk.open("a.ipynb")
    desk.talk("shared", "chat-box")
    desk.save("b.ipynb", SETUP, agent("shared", "chat-box"))
    desk.save("from-template.ipynb", SETUP)
    desk.talk("later", "chat-box")
    desk.open("b.ipynb")
    assert "Resumed 1 turn, up to 'shared'" in desk.resume()
    desk.talk("copy")
    desk.save("c.ipynb", SETUP, agent("shared", "chat-box"), agent("copy"))
    for name, said in [
        ("a", "'later'"),
        ("b", "'copy'"),
        ("c", "'copy'"),
        ("from-template", NOTHING),
    ]:
        desk.open(f"{name}.ipynb")
        assert said in desk.resume()


def test_notebook_keeps_its_conversation_without_its_agent_cells_or_its_ids(desk):
    desk.save("a.ipynb", SETUP, agent("deleted"))
    desk.open("a.ipynb")
    desk.talk("deleted")
    for cell in (SETUP, SETUP | {"id": "0"}):  # As nbstripout leaves it.
        desk.save("a.ipynb", cell)
        desk.open("a.ipynb")
        assert "'deleted'" in desk.resume()


@pytest.mark.parametrize(("name", "said"), [("a.ipynb", "Resumed 6"), ("Untitled.ipynb", NOTHING)])
def test_conversation_of_the_first_release_is_found_by_name_or_by_cell(desk, tmp_path, name, said):
    (folder := tmp_path / "data/truffle/conversations").mkdir(parents=True)
    text = (FIXTURES / "conversation-v1.jsonl").read_text()
    (folder / "old.jsonl").write_text(text.replace("/notes/example.ipynb", str(tmp_path / name)))
    desk.save(name, SETUP)
    desk.open(name)
    assert said in desk.resume()
    shutil.rmtree(tmp_path / "data/truffle/homes", ignore_errors=True)
    desk.save("renamed.ipynb", agent("Work it out", lines_of(folder / "old.jsonl")[1]["cell"]))
    desk.open("renamed.ipynb")
    assert "Resumed 6" in desk.resume()


def test_home_of_version_1_reads_and_one_that_is_damaged_is_passed_over(tmp_path):
    home = read_home(FIXTURES / "home-v1.json")
    cells = {"set-up-cell", "chat-box"}, {"chat-box"}
    assert home == Home("/notes/a.ipynb", "k", *cells, {"/notes/b.ipynb"}, 1.5)
    write_home(path := tmp_path / "home.json", home)
    whole = path.read_text()
    assert whole == (FIXTURES / "home-v1.json").read_text().strip()
    for text in ("", "[]", whole[:-9], whole.replace('"version": 1', '"version": 2')):
        path.write_text(text)
        assert read_home(path) is None
