"""Running a notebook again gives the author's result, or fails and says why.

``TRUFFLE_TEST_SEEDS=200 pytest -s -k random`` tries more notebooks, and says how many were refused.
"""

import itertools
import os
import random
import uuid
from collections import Counter

import nbformat
import pytest

from tests.support.model import call
from tests.support.size import FULL
from truffle_magic.jupyter.views.run_cache import PROTOCOL

SEEDS = int(os.environ.get("TRUFFLE_TEST_SEEDS", 8 if FULL else 1))
FIRST_SEED = int(os.environ.get("TRUFFLE_TEST_FIRST_SEED", 0))
TOP = "%truffle replay tape.jsonl --record-new --strict"
START = "x, y, rows = 1500, 7, []\n_ = open('log', 'w').close()"
STATE = "{n: globals().get(n) for n in ('x', 'y', 'z', 'rows')}, open('log').read()"
STATEMENTS = [
    *(
        "x = x * 2 + {n}",
        "y += {n}",
        "rows.append(x + {n})",
        "z = x - y + {n}",
        "x, y = y, x + {n}",
    ),
    *("open('log', 'a').write(f'{{y + {n}}} ')", "x += 1"),
]


def tool(action, cell="", source="", **more):
    return call("notebook", action=action, cell=cell, source=source, **more)


class Page:
    """A notebook's page, which plays the companion's part for a real kernel."""

    def __init__(self, kernel, model, folder):
        self.kernel, self.model, self.folder = kernel, model, folder
        self.cells, self.marks, self._answered = [], [], set()
        self.restart()
        self.add(TOP)
        self.add(START)

    def restart(self):
        self.kernel.run_silently("%unload_ext truffle_magic\n%reset -f\n%load_ext truffle_magic")
        self.kernel.forget()

    def add(self, source, name=None):
        self.cells.append({"id": name or f"c{uuid.uuid4().hex[:8]}", "source": source})
        return self.run(self.cells[-1])

    def find(self, name):
        return next((each for each in self.cells if each["id"] == name), None)

    def run(self, cell, stop_at=None):
        page = {"protocol": PROTOCOL, "notebook": "n", "path": str(self.folder / "n.ipynb")}
        metadata = {"cellId": cell["id"], "truffle_page": page}
        running = self.kernel.start(cell["source"], cell["id"], metadata=metadata)

        def is_time_to_stop():
            return stop_at and stop_at in running.text

        while True:
            self.kernel.wait(
                lambda: running.done or self._rung() or is_time_to_stop(), running.__repr__
            )
            if is_time_to_stop():
                stop_at = None
                self.kernel.interrupt()
            for errand in self._rung():
                self._answered.add(errand)
                if asked := self._tell("take", errand=errand).get("errand"):
                    self._tell("done", errand=errand, answer=self._perform(asked))
            if running.done:
                return running

    def run_all(self, *, as_nbclient=False):
        """The cells that ran, of which the last may have failed."""
        self.restart()
        self.model.reset()
        ran = []
        for cell in self.cells[:]:
            if as_nbclient:
                ran.append(self.kernel.run(cell["source"], allow_stdin=False, metadata={"a": 1}))
            elif cell in self.cells:
                ran.append(self.run(cell))
            if ran[-1].status != "ok":
                break
        return ran

    def state(self):
        return self.kernel.value(STATE)

    def exported(self):
        """The state that the exported notebook reaches, or else why there is none."""
        name = f"{uuid.uuid4().hex}.ipynb"
        if error := self.kernel.run(f"%truffle export {name}").error:
            return error
        nbformat.validate(notebook := nbformat.read(self.folder / name, 4))
        self.restart()
        for cell in notebook.cells:
            assert cell.cell_type != "code" or self.kernel.run(cell.source).status == "ok", cell
        return self.state()

    def _rung(self):
        rings = (m for m in self.kernel.messages if m["msg_type"] == "truffle_ring")
        return {m["content"]["errand"] for m in rings} - self._answered

    def _tell(self, kind, **fields):
        asked = {"truffle": {"protocol": PROTOCOL, "type": kind, **fields}}
        return self.kernel.request("control", "kernel_info_request", asked)["truffle"]

    def _perform(self, asked):
        action, name = asked["action"], asked.get("id")
        if action == "read":
            rest = {
                "kind": "code",
                "whole": True,
                "count": None,
                "output_count": 0,
                "outputs": None,
            }
            cells = [each | rest for each in self.cells]
            return {
                "path": str(self.folder / "n.ipynb"),
                "cells": cells,
                "open": [],
                "marks": self.marks,
            }
        cell, back = self.find(name), {"id": name, "action": action, "expect": asked.get("expect")}
        if action == "insert":
            self.cells.insert(
                self.cells.index(self.find(asked["after"])) + 1,
                {"id": name, "source": asked["cell"]["source"]},
            )
            back |= {"action": "delete", "expect": asked["cell"]["source"]}
        elif not cell or cell["source"] != asked["expect"]:
            return {"refused": "changed" if cell else "missing"}
        elif action == "replace":
            back |= {"expect": asked["source"], "source": cell["source"]}
            cell["source"] = asked["source"]
        elif action == "delete":
            above = self.cells[self.cells.index(cell) - 1]
            back |= {"action": "insert", "after": above["id"], "cell": cell}
            self.cells.remove(cell)
        self.marks = [m for m in [*self.marks, asked.get("mark")] if m and m != asked.get("unmark")]
        return {"back": back}


@pytest.fixture
def page(kernel, model, tmp_path):
    return Page(kernel, model, tmp_path)


def insert_and_run(source, after=""):
    """The new cell's id is known only from the result of the first call."""
    return [tool("insert", after, source), lambda result: tool("run", result.split()[2][:-1])]


def take_turn(page, prompt, calls, cell=None, stop_at=None):
    calls = list(calls)

    def respond(request):
        step = calls.pop(0) if calls else "Done."
        return [step(request.results[-1]) if callable(step) else step]

    page.model.respond = respond
    if not cell:
        page.cells.append(cell := {"id": f"p{uuid.uuid4().hex[:8]}"})
    cell["source"] = f"%%agent\n{prompt}"
    return page.run(cell, stop_at)


def write_notebook(page, chance, *, is_tidy):
    """Unless it `is_tidy`, the author also undoes, stops, edits prompts and runs cells again."""
    in_one_call = itertools.cycle([True, False])

    def code():
        lines = chance.choices(STATEMENTS, k=chance.randint(1, 2))
        return "\n".join(line.format(n=chance.randrange(1000)) for line in lines)

    def own_cells():
        return [each for each in page.cells[2:] if not each["source"].startswith("%")]

    def calls():
        names, made = [each["id"] for each in own_cells()], []
        chance.shuffle(names)
        for kind in chance.choices(["fix", "add", "above", "delete", "run", "python", "look"], k=3):
            if kind == "python":
                made.append(call("python", code=code()))
            elif kind == "add":
                made += add()
            elif kind == "look" or not names:
                made += [call("python", code="print(x, y, rows)"), tool("read")]
            elif kind == "above":
                made += add(names.pop())
            elif kind == "fix":
                made += fix(names.pop())
            else:
                made.append(tool(kind, names.pop()))
        return made

    def add(after=""):
        if next(in_one_call):
            return [tool("insert", after, code(), run=True)]
        return insert_and_run(code(), after)

    def fix(name):
        if next(in_one_call):
            return [tool("read", name), tool("replace", name, code(), run=True)]
        return [tool("read", name), tool("replace", name, code()), tool("run", name)]

    for n in range(3):
        for _ in range(chance.randint(1, 2)):
            page.add(code())
        steps = calls()
        if chance.random() < 0.5:
            page.add(chance.choice(["", f"{code()}\n"]) + "nope", name := f"broken{n}")
            steps = chance.choice([steps + fix(name), fix(name) + steps])
        assert take_turn(page, f"Turn {n}", steps).status == "ok"
        prompt = next(each for each in page.cells if each["source"].endswith(f"Turn {n}"))
        if chance.random() < 0.3:  # Shift+Enter goes on through the cells that the agent added.
            for cell in page.cells[page.cells.index(prompt) + 1 :]:
                page.run(cell)
        match "" if is_tidy else chance.choice(["", "", "undo", "stop", "edit", "again"]):
            case "undo":
                page.add("%truffle undo")
                if n < 2 and chance.random() < 0.5:
                    page.cells.pop()
            case "stop":
                waits = call("python", code="print('wait' + 'ing')\n__import__('time').sleep(300)")
                take_turn(page, f"Stop {n}", [*calls(), waits], stop_at="waiting")
            case "edit":
                take_turn(page, f"Edited {n}", calls(), prompt)
            case "again" if n < 2 and own_cells():
                page.run(chance.choice(own_cells()))


@pytest.mark.parametrize("is_tidy", [True, pytest.param(False, marks=pytest.mark.full)])
def test_random_notebooks_replay_and_export_to_the_authors_result(kernel, model, tmp_path, is_tidy):
    refused = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + SEEDS):
        (tmp_path / "tape.jsonl").unlink(missing_ok=True)
        page = Page(kernel, model, tmp_path)
        write_notebook(page, random.Random(seed), is_tidy=is_tidy)
        authors, cells = page.state(), [dict(each) for each in page.cells]
        if isinstance(exported := page.exported(), str):
            refused["export"] += 1
        else:
            assert exported == authors, (seed, cells)
        for runner in ("nbclient", "page"):
            last = page.run_all(as_nbclient=runner == "nbclient")[-1]
            if last.status == "ok":
                assert page.state() == authors, f"{seed}, {runner}: {cells}"
                assert page.cells == cells
            else:
                assert not is_tidy, f"{seed}, {runner}: {last.error}\n{cells}"
                refused[runner, last.error[:40]] += 1
            assert model.requests == []
    print(f"\nOf {SEEDS} notebooks, refused: {dict(refused)}")
    assert not (is_tidy and refused)


@pytest.mark.full
@pytest.mark.parametrize("as_nbclient", [False, True])
def test_fixed_and_added_cells_run_once_and_show_their_output(page, as_nbclient):
    page.add("x /= hundred", "share")
    calls = [tool("read", "above"), call("python", code="print(x)")]
    calls += [tool("replace", "above", "x /= 100\nprint(x)"), tool("run", "above")]
    take_turn(page, "Fix the cell above", calls + insert_and_run("y += 1\nprint('y is', y)"))
    *_, fixed, turn, added = page.run_all(as_nbclient=as_nbclient)
    assert page.kernel.value("x, y") == (15.0, 8)
    assert (fixed.text.strip(), turn.status) == ("15.0", "ok")
    assert "differ" not in turn.text
    assert added.text.startswith("y is 8")
    assert page.run(page.cells[-1]).text.strip() == "y is 9"


@pytest.mark.parametrize("as_nbclient", [False, pytest.param(True, marks=pytest.mark.full)])
def test_cells_changed_and_run_in_one_call_replay_and_export(page, as_nbclient):
    page.add("x /= hundred", "share")
    calls = [tool("replace", "gone", "x = 0", run=True)]
    calls += [tool("replace", "above", "x /= ten", run=True)]
    calls += [tool("replace", "share", "x /= 100\nx", run="true")]
    calls += [tool("insert", "", "y += 1", run=True)]
    take_turn(page, "Fix the cell above", calls)
    _, failed, fixed, added = page.model.requests[-1].results
    assert failed.startswith("The cell failed.")
    assert fixed == "The cell ran.\n15.0\n[Replaced cell share.]"
    assert added == f"The cell ran.\n[Inserted cell {page.cells[-1]['id']}.]"
    authors, cells = page.state(), [dict(each) for each in page.cells]
    assert page.kernel.value("x, y") == (15.0, 8)
    assert page.exported() == authors
    assert {each.status for each in page.run_all(as_nbclient=as_nbclient)} == {"ok"}
    assert (page.state(), page.cells) == (authors, cells)


@pytest.mark.full
def test_undo_takes_back_both_the_change_and_its_run(page):
    page.add("x /= hundred", "share")
    take_turn(page, "Fix", [tool("replace", "share", "x /= 100", run=True)])
    page.add("%truffle undo")
    assert (page.find("share")["source"], page.kernel.value("x")) == ("x /= hundred", 1500)


@pytest.mark.full
@pytest.mark.parametrize("as_nbclient", [False, pytest.param(True, marks=pytest.mark.full)])
def test_undone_turn_stays_undone_without_its_undo_cell(page, as_nbclient):
    take_turn(page, "Shrink", [call("python", code="x = 1")])
    page.add("y = x")
    page.add("%truffle undo")
    page.cells.pop()
    page.add("z = x")
    assert page.run_all(as_nbclient=as_nbclient)[-1].status == "ok"
    assert page.kernel.value("y, z") == (1, 1500)


@pytest.mark.parametrize("again", ["Shrink", "Shrink less"])
def test_leftover_undo_cell_spares_the_next_answer(page, again):
    take_turn(page, "Shrink", [call("python", code="x = 1")])
    page.add("%truffle undo")
    cell = take_turn(page, again, [call("python", code="x = 2")], page.cells[-2])
    assert "stays" not in cell.text
    assert page.run_all()[-1].status == "ok"
    assert page.kernel.value("x") == 2


def test_later_edit_to_a_cell_stays_and_runs_once(page):
    page.add("x /= hundred", "share")
    take_turn(page, "Fix", [tool("replace", "share", "x /= 100"), tool("run", "share")])
    page.find("share")["source"], page.marks = "x /= 10", []
    page.cells[0]["source"] = TOP.removesuffix(" --strict")
    turn = page.run_all()[-1]
    assert (page.find("share")["source"], page.kernel.value("x")) == ("x /= 10", 150.0)
    assert "has been edited since" in turn.text
    assert "the data differed from the recording here (the value of x)" in turn.text


@pytest.mark.full
@pytest.mark.parametrize(
    ("code", "names"), [("x /= 100", "x, z"), ("open('log', 'a').write('1')", "./log")]
)
def test_cell_that_the_author_ran_twice_fails_the_replay_with_the_reason(page, code, names):
    page.add(code)
    page.run(page.cells[-1])
    take_turn(page, "Double", [call("python", code="z = x * 2")])
    assert f"did not give the author's {names}," in page.run_all()[-1].error


@pytest.mark.full
@pytest.mark.parametrize("author_runs_it", [False, True])
def test_exported_cell_takes_effect_as_often_as_for_the_author(page, author_runs_it):
    take_turn(page, "Double", [call("python", code="x *= 2")])
    [offer] = page.add("%truffle export").payloads
    page.cells.append({"id": "exported", "source": offer["text"]})
    if author_runs_it:
        page.run(page.cells[-1])
    authors = page.state()
    assert page.run_all()[-2].payloads == []
    assert page.state() == authors
    page.run_all(as_nbclient=True)
    assert page.state() == authors
    page.restart()
    page.run(page.cells[0])
    page.run(page.cells[1])
    take_turn(page, "Double it", [call("python", code="x *= 2")], page.cells[2])
    for cell in page.cells[3:]:
        page.run(cell)
    assert page.state() == authors
    page.run_all()
    assert page.state() == authors


@pytest.mark.full
def test_export_keeps_the_order_of_cells_and_turns(page):
    take_turn(page, "Double", [call("python", code="x *= 2")])
    page.add("x += 1")
    assert "Wrote export.ipynb" in page.kernel.run("%truffle export").text
    cells = nbformat.read(page.folder / "export.ipynb", 4).cells
    assert [cell.source for cell in cells] == [START, "> Double", "x *= 2", "x += 1"]
    assert "Wrote export.ipynb" in page.kernel.run("%truffle export export.ipynb").text
    page.add("x += 2")
    assert "File exists" in page.kernel.run("%truffle export export.ipynb").error


@pytest.mark.full
def test_export_after_resume_and_a_replaced_turn_has_this_kernels_values(page):
    take_turn(page, "Double", [call("python", code="x *= 2")])
    page.restart()
    page.run(page.cells[1])
    assert "Resumed" in page.run({"id": "r", "source": "%truffle resume"}).text
    take_turn(page, "Double", [call("python", code="x *= 2")], page.cells[-1])
    assert page.kernel.run("%truffle export").payloads[0]["text"] == "x *= 2"
