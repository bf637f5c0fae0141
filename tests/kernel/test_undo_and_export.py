"""Undo and export in a shell of this process, case by case and over random histories."""

import ast
import contextlib
import copy
import random
import sys
import weakref
from types import SimpleNamespace

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from truffle_magic.agent.conversation import Place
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


class Desk:
    """A user, and an agent that runs its code as the python tool does."""

    def __init__(self, shell):
        self.shell, self.names = shell, shell.user_ns
        self.session = Session(shell, Truffle(save_conversations=False))
        self.user = lambda code: shell.run_cell(code).raise_error()

    def turn(self, *calls, shown=(), cell=None, above=()):
        chat = self.session.chat
        changes, turn = (
            chat.undo.begin(),
            chat.conversation.begin("Go", cell, Place(above=frozenset(above))),
        )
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
            export.export(self.session, last)
        return self.shell.rl_next_input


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
        desk.session.chat.undo.close()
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
    assert repr(value) != before
    assert "Not restored" not in desk.undo()
    assert desk.names["df"] is value
    assert repr(value) == before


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
    with changes.not_exported(), changes.running("x = 1") as record:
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


def test_export_of_a_replaced_turn_and_of_old_stored_code(desk):
    desk.user("rows = [1]")
    desk.turn("import math\nrows.append(2)\nunused = 1", cell="a")
    desk.turn("rows.append(math.pi)\n!ls\n!true", cell="a")
    assert desk.export() == "import math\nrows.append(2)\nrows.append(math.pi)\n!true"
    desk.session.chat.conversation.turns[-1].code = ["a = 1; print(a)"]
    assert desk.export() == "a = 1\nprint(a)"


START = "a = [1]; b = {'k': [2]}; c = [3]\ndef grow(): c.append(len(c))"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, 2, 3))]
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
def test_undo_restores_each_name_or_leaves_the_users_work(shell, seed, monkeypatch):
    monkeypatch.setattr("builtins.stop", stop, raising=False)
    for chance in map(random.Random, range(seed * 25, seed * 25 + 25)):
        with new_desk(shell) as desk:
            desk.user(START)
            past = []
            for _ in range(12):
                before, roll = state(desk.names), chance.random()
                if roll < 0.5:
                    source = [code(chance, [*STATEMENTS[:-1], "pass"]) for _ in range(2)]
                    if desk.turn(*source):
                        past.append((before, set()))
                    else:
                        assert state(desk.names) == before
                elif roll < 0.7:
                    name = chance.choice(NAMES)
                    edit = f"{name}.append({roll})" if name in before else f"{name} = [{roll}]"
                    desk.user(edit)
                    for _, mine in past:
                        mine.add(name)
                elif past:
                    (then, mine), said = past.pop(), desk.undo()
                    now = state(desk.names)
                    for name in [*NAMES, "b"]:
                        assert now.get(name) == (before if name in mine else then).get(name), said
                        assert name in mine or f"Not restored: {name}," not in said


@pytest.mark.parametrize("seed", SEEDS)
def test_export_reproduces_the_variables(shell, seed, monkeypatch):
    monkeypatch.setattr("builtins.stop", stop, raising=False)
    for chance in map(random.Random, range(seed * 40, seed * 40 + 40)):
        with new_desk(shell) as desk:
            desk.user(START)
            for _ in range(6):
                if (roll := chance.random()) < 0.65:
                    desk.turn(code(chance), code(chance))
                elif roll < 0.85:
                    desk.undo()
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
    assert desk.export() == "d[0] *= 2"
    desk.undo()
    assert desk.export() == ""
