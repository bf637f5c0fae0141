"""Undo and export in a shell of this process, case by case and over random histories."""

import ast
import contextlib
import copy
import random
import re
import sys
import weakref
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from truffle_magic.agent.conversation import PromptPosition
from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.magics.commands import export, undo
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.undo import history, kinds, variables

FRAME = "import pandas as pd\ndf = pd.DataFrame({'a': ['x', None], 'b': [100.0, 200.0]})"
POLARS = "import polars as pl\ndf = pl.DataFrame({'b': [1, 2]})"
ARRAY = "import numpy as np\ndf = np.arange(6.0)"


class Stop(BaseException):
    pass


def stop():
    raise Stop


@dataclass
class Step:
    name: str
    verb: str = "replaced"
    obstacle: str = ""
    caveat: str = ""

    def undo(self):
        return self.obstacle or self


class Desk:
    """A user, and an agent that runs its code as the python tool does."""

    def __init__(self, shell):
        self.shell, self.names = shell, shell.user_ns
        self.session = Session(shell, Truffle(save_conversations=False))
        self.session.cleanup.enter_context(self.session.record.following())
        self.user = lambda code: shell.run_cell(code, store_history=True).raise_error()

    def turn(self, *calls, shown=(), cell=None, above=(), steps=()):
        chat = self.session.chat
        changes, turn = (
            chat.undo.begin(),
            chat.conversation.begin("Go", cell, PromptPosition(above=frozenset(above))),
        )
        changes.steps += steps
        for code in calls:
            with contextlib.suppress(Stop), changes.running(code) as record:
                record.shown += shown
                try:
                    for node in ast.parse(self.shell.transform_cell(code)).body:
                        exec(compile(ast.Module([node], []), "<agent>", "exec"), self.names)
                        record.finished += 1
                except Exception:
                    record.failed = True
        chat.undo.finish(changes, turn)
        return "; ".join(changes.summary())

    def undo(self, *name):
        return undo.undo(self.session, list(name))

    def redo(self):
        return undo.redo(self.session)

    def export(self, last=False):
        self.shell.rl_next_input = ""
        with contextlib.suppress(TruffleError):
            self.said = export.export(self.session, last)
        if not (written := Path("export.ipynb")).exists():
            return self.shell.rl_next_input
        cells = nbformat.read(written, 4).cells
        written.unlink()
        return "\n".join(cell.source for cell in cells if cell.cell_type == "code")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def shell():
    main = sys.modules["__main__"]
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    sys.modules["__main__"] = main
    yield shell
    shell.cleanup()


@contextlib.contextmanager
def new_desk(shell):
    before = dict(shell.user_ns)
    desk = Desk(shell)
    try:
        yield desk
    finally:
        desk.session.close()
        shell.user_ns.clear()
        shell.user_ns.update(before)


@pytest.fixture
def desk(shell):
    with new_desk(shell) as desk:
        yield desk


@pytest.mark.parametrize(
    ("mine", "edit"),
    [
        (FRAME, "df['new'] = 1"),
        (FRAME, "df.loc[0, 'a'] = 'y'"),
        (FRAME, "df.fillna({'a': 'z'}, inplace=True)"),
        (FRAME, "df.index.name = 'id'"),
        (FRAME, "df['b'] /= 100; df = df.dropna()"),
        (FRAME + "\ndf = df.b", "df.iloc[0] = 1"),
        (FRAME + ".astype({'a': 'category', 'b': 'Int64'})", "df.loc[1, 'b'] = None"),
        (POLARS, "df[0, 'b'] = 7"),
        (POLARS + "['b']", "df[0] = 7"),
        (ARRAY, "view = df[::2]; view += 1"),
        ("df = {'k': [{1}, (2, [3])]}", "df['k'][1][1].append(4); df['k'][0].add(2)"),
        ("df = [1]\nalias = {'k': df}", "alias['k'].clear()"),
        ("df = [1]\ndef add(): df.append(2)\ndef outer(): add()", "outer()"),
        ("df = [1]\nclass Box:\n def add(self): df.append(2)\nbox = Box()", "box.add()"),
        ("df = [1]", "globals()['df'].append(2)"),
        ("df = [1]", "%time df.append(2)"),
    ],
)
def test_change_in_place_is_listed_and_restored_in_the_same_object(desk, mine, edit):
    desk.user(mine)
    value, before = desk.names["df"], repr(desk.names["df"])
    assert desk.turn(edit)
    agents, after = desk.names["df"], repr(value)
    assert after != before
    for _ in range(2):
        assert "Not restored" not in desk.undo()
        assert desk.names["df"] is value
        assert repr(value) == before
        assert "Not restored" not in desk.redo()
        assert desk.names["df"] is agents
        assert repr(value) == after


@pytest.mark.parametrize(
    ("agents", "mine", "left"),
    [
        ("df = df.dropna(); feat = df.copy()", "df['c'] = 1; feat['c'] = 1", ["df", "feat"]),
        ("import numpy as np; n = 5", "import numpy as np\n%time n = 5", ["np", "n"]),
        ("df['c'] = 1", "other = [df]; other[0].loc[0, 'c'] = 2", ["df"]),
        ("import random; fit = random.Random(0)", "fit.seed(1)", ["fit"]),
        ("n = 5", "def f():\n global n\n n = 5\nf()", ["n"]),
    ],
)
def test_later_work_is_left_and_named(desk, agents, mine, left):
    desk.user(FRAME)
    desk.turn(agents)
    desk.user(mine)
    before = [repr(desk.names[name]) for name in left]
    said = desk.undo()
    assert [repr(desk.names[name]) for name in left] == before
    assert all(f"Not restored: {name}, which" in said for name in left)


@pytest.mark.parametrize(
    ("mine", "is_set"),
    [
        ("n = 1 / 0", False),
        ("1 / 0; n = 5", False),
        ("if False: n = 5", False),
        ("for n in []: pass", False),
        ("try: n = 1 / 0\nexcept Exception: pass", False),
        ("n: int", False),
        ("def f(): n = 5\nf()", False),
        ("%%time\nif False: n = 5", False),
        ("%%capture\nn = 1 / 0", False),
        ("%timeit -n1 -r1 n = 5", False),
        ("n = 5; 1 / 0", True),
        ("if True: n = 5", True),
        ("for n in [5]: pass", True),
        ("for _ in [1]:\n n = 5\n 1 / 0", True),
        ("try: 1 / 0\nexcept Exception: n = 5", True),
        ("match 5:\n case n: pass", True),
        ("(n := 5)", True),
        ("%%time\nif True: n = 5", True),
        ("%%capture\nn = 5", True),
        ("get_ipython().run_cell('1')\nn = 5", True),
    ],
)
def test_variable_is_the_users_only_if_their_assignment_ran(desk, mine, is_set):
    desk.user("n = 1")
    desk.turn("n = 5")
    desk.shell.run_cell(mine)
    assert not [name for name in desk.names if "truffle" in name]
    assert ("Not restored: n, which has been changed since." in desk.undo()) is is_set
    assert desk.names["n"] == (5 if is_set else 1)


@pytest.mark.parametrize(
    ("shown", "mine"),
    [
        ("last_expr", "n = 6\n(n := n + 1)"),
        ("last_expr", "%time n + 2"),
        ("last_expr_or_assign", "n = 7"),
    ],
)
def test_users_cell_still_shows_its_value(desk, monkeypatch, shown, mine):
    monkeypatch.setattr(desk.shell, "ast_node_interactivity", shown)
    desk.turn("n = 5")
    assert desk.shell.run_cell(mine).result == 7


@pytest.mark.parametrize(
    ("mine", "left"),
    [
        ("def f(): return math.pi", ["math"]),
        ("class f:\n def area(self): return scale", ["scale"]),
        ("f = lambda: helper()", ["math", "helper"]),
        ("import functools\n@functools.cache\ndef f(): return scale", ["scale"]),
        ("def f(scale): return scale", []),
        ("def f(): return scale\ndel f", []),
        ("if False:\n def f(): return scale", []),
    ],
)
def test_what_the_users_new_function_uses_stays(desk, mine, left):
    desk.user("n = 1\ndef older(): return math.e")
    desk.turn("import math\ndef helper(): return math.pi\nscale = n = 2")
    desk.user(mine)
    assert desk.undo().splitlines()[2:] == [f"Not restored: {x}, which your f uses." for x in left]
    assert [name for name in ("math", "helper", "scale") if name in desk.names] == left
    assert desk.names["n"] == 1


def test_undo_by_name_leaves_the_rest_and_redo_puts_it_back_in_its_turn(desk):
    desk.user("rows = [1]")
    desk.turn("rows.append(2); both = [rows]; n = 1")
    desk.turn("later = 1")
    assert desk.undo("rows") == 'Undoing variable rows in "Go".\nRestored rows.'
    assert desk.undo("n").endswith("Restored n (removed).")
    assert desk.redo() == 'Redoing variable n in "Go".\nRestored n.'
    assert desk.undo().endswith("Restored later (removed).")
    assert desk.undo().endswith("Restored both (removed), n (removed).")
    assert desk.names["rows"] == [1]
    notes = desk.session.chat.notes
    assert (
        notes[0] == 'The user undid the change to variable rows in your turn "Go". Restored rows.'
    )
    assert notes[2] == 'The user redid the change to variable n in your turn "Go". Restored n.'


def test_unknown_or_ambiguous_name_gets_the_choices(desk):
    with pytest.raises(TruffleError, match="Nothing can be named"):
        desk.undo("a")
    desk.turn("a = 1", steps=[Step("cell a")])
    with pytest.raises(TruffleError, match=r"to 'b' that still stands. You can name a, cell a\.$"):
        desk.undo("b")
    with pytest.raises(TruffleError, match="undo variable a or %truffle undo cell a"):
        desk.undo("a")
    assert desk.undo("variable", "a").endswith("Restored a (removed).")
    assert desk.undo("a").endswith("Restored cell a.")
    assert desk.redo().endswith("Restored cell a.")
    assert desk.undo("cell", "a").endswith("Restored cell a.")
    desk.turn(steps=[Step("cell 3f2a9c")])
    assert desk.undo("3f2a9c07-51d2").endswith("Restored cell 3f2a9c.")


def test_redo_outlives_a_new_turn_and_leaves_later_work(desk):
    desk.user("rows = [1]; n = m = gone = 1")
    desk.turn("rows.append(2); n = m = 2; del gone")
    desk.undo()
    desk.user("n = 1")
    desk.turn("size = [len(rows)]; m = 3")
    assert desk.redo().splitlines()[1:] == [
        "Restored gone (removed), rows.",
        "Not restored: n, which has been changed since.",
        "Not restored: m, which has been changed since.",
    ]
    assert desk.redo() == "There is nothing to redo."
    exec(f"rows = [1]; n = m = gone = 1\n{desk.export()}", fresh := {})
    assert [fresh.get(x) for x in ("rows", "n", "m", "size", "gone")] == [[1, 2], 1, 3, [1], None]


@pytest.mark.parametrize(
    ("steps", "line"),
    [
        ([{}, {}], "Restored cell a."),
        ([{"obstacle": "which is locked"}, {}], "Restored in part: cell a, which is locked."),
        ([{}, {"obstacle": "which was run"}], "Restored in part: cell a, which was run."),
        (
            [{"obstacle": "which is x"}, {"obstacle": "which is y"}],
            "Not restored: cell a, which is y.",
        ),
        ([{"verb": "inserted"}, {"obstacle": "which was run"}], "Restored cell a (removed)."),
        ([{"caveat": "whose outputs went"}], "Restored in part: cell a, whose outputs went."),
    ],
)
def test_cell_that_was_changed_several_times_gets_one_line(desk, steps, line):
    desk.turn(steps=[Step("cell a", **each) for each in steps])
    assert [each for each in desk.undo().splitlines() if "cell a" in each] == [line]


def test_past_the_limits_only_values_are_forgotten_and_then_whole_turns(desk, monkeypatch):
    monkeypatch.setattr(history, "MAX_TURNS_WITH_VALUES", 1)
    monkeypatch.setattr(history, "MAX_TURNS", 2)
    for name in "abc":
        desk.turn(f"{name} = 1", steps=[Step(f"cell {name}")])
    assert desk.undo().endswith("Restored cell c, c (removed).")
    assert desk.undo().splitlines()[1:] == [
        "Restored cell b.",
        "Not restored: b, since older values were forgotten, to save memory.",
    ]
    assert "Older turns were forgotten" in desk.undo()
    desk.redo()
    assert "Not restored: c, since older values were forgotten" in desk.redo()


def test_what_is_too_large_or_unknown_is_named(desk, monkeypatch):
    monkeypatch.setattr(variables, "MAX_BYTES", 20_000)
    desk.user("import numpy, random\nbig = numpy.zeros(10**4); fit = random.Random()")
    desk.turn("big += 1; fit.seed(1)")
    assert desk.undo().splitlines()[1:] == [
        "Nothing was restored.",
        "Not restored: big, which was too large to copy.",
        "Not restored: any change in place to fit, which cannot be checked.",
    ]


def test_nothing_untouched_is_read_and_no_code_of_the_user_runs(desk, monkeypatch):
    desk.user(
        f"{FRAME}\ncalls = []\nclass Loud(list):\n"
        " def __iter__(self): calls.append(1)\n"
        " __len__ = __eq__ = __repr__ = __copy__ = copy = __iter__\n"
        " def __getattribute__(self, name): calls.append(name)\n"
        "rows = [Loud()]"
    )
    monkeypatch.setattr(kinds._Pandas, "size", lambda *_: pytest.fail("It was read."))
    desk.names["calls"].clear()
    assert desk.turn("rows.append(1)") == "changed rows"
    assert "Restored rows." in desk.undo()
    assert desk.names["calls"] == []


@pytest.mark.parametrize("way", ["reset", "cap"])
def test_memory_is_freed(desk, way, monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 10)
    desk.user(ARRAY)
    alive = weakref.ref(desk.names["df"])
    desk.turn("del df")
    assert alive() is not None
    desk.user("%reset -f") if way == "reset" else desk.turn("x = 1")
    assert alive() is None


def test_changes_to_cells_are_listed_undone_newest_first_and_not_exported(desk):
    chat, order = desk.session.chat, []
    changes = chat.undo.begin()
    for name, obstacle in [("cell a", "which has been changed since"), ("cell b", None)]:
        step = SimpleNamespace(verb="replaced", name=name, caveat="")
        step.undo = lambda step=step, obstacle=obstacle: order.append(step.name) or obstacle or step
        changes.note_step(step)
    with changes.running_cell("a"), changes.running("x = 1") as record:
        desk.names["x"], record.finished = 1, 1
    chat.undo.finish(changes, chat.conversation.begin("Go"))
    assert changes.summary() == ["made x", "replaced cell a, cell b"]
    assert desk.export() == ""
    assert desk.undo().splitlines()[1:] == [
        "Restored cell b, x (removed).",
        "Not restored: cell a, which has been changed since.",
    ]
    assert order == ["cell b", "cell a"]


def test_deleting_what_the_agent_made_frees_it(desk):
    desk.turn("import numpy\nmade = [numpy.ones(3)]")
    alive = weakref.ref(desk.names["made"][0])
    desk.user("del made")
    assert alive() is None


def test_export_of_a_replaced_turn(desk):
    desk.user("rows = [1]")
    desk.turn("import math\nrows.append(2)\nunused = 1", cell="a")
    desk.turn("rows.append(math.pi)\n!ls\n!true", cell="a")
    assert desk.export() == "import math\nrows.append(2)\nrows.append(math.pi)\n!true"


START = "a = [1]; b = {'k': [2]}; c = [3]\ndef grow(): c.append(len(c))"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, 2, 3))]
MINE = "the user has changed it"
VERBS = {"made", "rebound", "changed", "deleted"}
NAMES = ["a", "c", "d", "e"]
STATEMENTS = [
    *("{x} = [{n}]", "{x} = {y} + [{n}]", "{x}.append({n})", "{x}[0] += {n}", "{x} += [{n}]"),
    *("b['k'].append({n})", "b[{n}] = len({x})", "grow()", "del {x}", "print(len({x}))"),
    *("import math", "{x} = [math.floor({n})]", "def f(v): return [*v, {n}]", "{x} = f({y})"),
    *("1 / 0", "stop()", "for i in (1, 0): {x}.append({n} // i)"),
]


def code(chance, statements=STATEMENTS):
    return "\n".join(
        chance.choice(statements).format(
            x=chance.choice(NAMES), y=chance.choice(NAMES), n=chance.randrange(1, 10**6)
        )
        for _ in range(chance.randint(1, 4))
    )


def state(names):
    return copy.deepcopy({name: names[name] for name in [*NAMES, "b"] if name in names})


@pytest.mark.parametrize("seed", SEEDS)
def test_undo_and_redo_restore_each_name_or_leave_the_users_work(shell, seed, monkeypatch):
    monkeypatch.setattr("builtins.stop", stop, raising=False)
    for chance in map(random.Random, range(seed * 25, seed * 25 + 25)):
        with new_desk(shell) as desk:
            desk.user(START)
            past, undone = [], []
            for _ in range(12):
                before, roll, name = state(desk.names), chance.random(), chance.choice(NAMES)
                if roll < 0.4:
                    source = [code(chance, [*STATEMENTS[:-1], "pass"]) for _ in range(2)]
                    if summary := desk.turn(*source):
                        names = set(re.findall(r"\w+", summary)) - VERBS
                        now = state(desk.names)
                        past.append({each: (before.get(each), now.get(each)) for each in names})
                    else:
                        assert state(desk.names) == before
                elif roll < 0.52:
                    desk.user(f"{name}.append({roll})" if name in before else f"{name} = [{roll}]")
                    for record in [*past, *(back for _, back, _ in undone)]:
                        if name in record:
                            record[name] = (None, MINE)
                elif roll < 0.67 and (turns := [turn for turn in past if turn]):
                    if back := check_taken_back(desk, desk.undo, turns[-1]):
                        undone.append((turns[-1], back, True))
                    turns[-1].clear()
                elif roll < 0.8 and (turns := [turn for turn in past if name in turn]):
                    wanted = {name: turns[-1][name]}
                    if back := check_taken_back(desk, partial(desk.undo, name), wanted):
                        undone.append((turns[-1], back, False))
                        del turns[-1][name]
                elif undone:
                    turn, back, is_whole = undone.pop()
                    turn |= check_taken_back(desk, desk.redo, back)
                    if is_whole:
                        past = [*(each for each in past if each is not turn), turn]


def check_taken_back(desk, command, wanted):
    """`wanted` has each name's old value, and the value that it must still have to get that back.

    Returns the same for the way back.
    """
    before, said = state(desk.names), command()
    now, back = state(desk.names), {}
    for name in [*NAMES, "b"]:
        old, new = wanted.get(name, (None, MINE))
        if f"Not restored: {name}," in said or name not in wanted:
            assert now.get(name) == before.get(name), said
            assert new != before.get(name), said
        else:
            assert (now.get(name), before.get(name)) == (old, new), said
            back[name] = (new, old)
    for name in wanted.keys() - {*NAMES, "b"}:
        if f"Not restored: {name}," not in said:
            back[name] = (None, None)
    return back


@pytest.mark.parametrize("seed", SEEDS)
def test_export_reproduces_the_variables(shell, seed, monkeypatch):
    monkeypatch.setattr("builtins.stop", stop, raising=False)
    for chance in map(random.Random, range(seed * 30, seed * 30 + 30)):
        with new_desk(shell) as desk:
            desk.user(START)
            for _ in range(8):
                if (roll := chance.random()) < 0.5:
                    desk.turn(code(chance), code(chance))
                elif roll < 0.7:
                    desk.undo()
                elif roll < 0.8:
                    with contextlib.suppress(TruffleError):
                        desk.undo(chance.choice(NAMES))
                elif roll < 0.92:
                    desk.redo()
                elif (name := chance.choice(NAMES)) in desk.names:
                    desk.user(f"{name} = {name}")  # So that an undo restores only some.
            exported, fresh = desk.export(), {}
            exec(f"{START}\n{exported}", fresh)
            assert state(fresh) == state(desk.names), exported
            exec(f"{START}\n{desk.export(last=True)}", {})


@pytest.mark.full
def test_random_turns_in_a_real_kernel(kernel, run_python):
    chance, states = random.Random(0), []
    statements = [each for each in STATEMENTS if each != "stop()"]
    now = f"{{name: globals().get(name) for name in {[*NAMES, 'b']}}}"
    kernel.run(START)
    for _ in range(6):
        before = kernel.value(now)
        if "Changes:" in run_python(*(code(chance, statements) for _ in range(3))).text:
            states.append(before)
    assert len(states) > 3
    for before in states[:-3:-1]:
        kernel.run("%truffle undo")
        assert kernel.value(now) == before
    (payload,) = kernel.run("%truffle export").payloads
    kernel.run(f"%reset -f\n{START}")
    assert kernel.run(payload["text"]).status == "ok"
    assert kernel.value(now) == before


@pytest.mark.parametrize(("between", "times"), [("d", 2), ("d = [1]", 1)])
def test_export_repeats_a_replaced_turn_whose_change_stayed(desk, between, times):
    desk.user("d = [1]")
    desk.turn("d[0] *= 2", cell="a")
    desk.user(between)
    desk.turn("d[0] *= 2", cell="a")
    assert desk.export().count("d[0] *= 2") == times


def test_export_does_not_write_out_again_what_was_undone(desk, tmp_path):
    desk.user(FRAME)
    desk.turn(f"df['q'] = 1\ndf.to_csv({str(tmp_path / 'd.csv')!r})\nfe = df.copy()")
    desk.user("fe['m'] = 1")
    desk.undo()
    assert "to_csv" in desk.export(), "while the file stays"
    (tmp_path / "d.csv").unlink()
    code = desk.export()
    assert "fe = df.copy()" in code
    assert "to_csv" not in code


def test_undo_names_a_change_of_folder(desk):
    desk.turn("import os\nos.chdir('.')")
    assert "os.chdir('.')" in desk.undo()


def test_turn_that_outlives_a_rerun_is_exported_once_and_can_be_undone(desk):
    desk.user("d = [1]")
    desk.turn("print(d)", cell="lower")
    desk.turn("d[0] *= 2", cell="upper")
    desk.turn("print(d)", cell="lower", above=["upper"])
    assert desk.export() == "d[0] *= 2\nprint(d)"
    desk.undo()
    assert desk.export() == "print(d)"


def test_export_reads_as_typed_and_takes_a_secret_from_the_environment(desk, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "correct-horse-battery")
    desk.user(FRAME)
    typed = "import io\nbuf = io.StringIO()\ndf.info(buf=buf)\nif buf:\n    names = !echo a\n"
    desk.turn(typed + "url = 'db:correct-horse-battery'", "print(len(df))")
    url = """url = f'db:{os.environ["DB_PASSWORD"]}'"""
    assert desk.export() == f"import os\n{typed}{url}\nprint(len(df))"
    assert "Set DB_PASSWORD in the environment" in desk.said


def test_export_to_a_notebook_refuses_what_a_stop_left_half_done(desk, monkeypatch):
    monkeypatch.setattr("builtins.stop", stop, raising=False)
    desk.turn("rows = []\nfor n in (1, 2):\n rows.append(n)\n stop()")
    with pytest.raises(TruffleError, match="No code can give rows again"):
        export.export(desk.session, False, "all.ipynb")
