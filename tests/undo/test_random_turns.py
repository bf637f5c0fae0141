"""Random turns through many writers, mixed with the user's edits, stops and kills of the kernel."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.support.kernel import Kernel
from tests.support.project import Project, bash, python
from tests.support.size import FULL

NAMES = ["a", "b", "data/c", "data/d", "data/deep/e", "large", "data/large"]
WRITERS = [
    "import pandas; pandas.DataFrame({{'n': [{n}]}}).to_csv('{x}')",
    "import pyarrow, pyarrow.parquet as pq; pq.write_table(pyarrow.table({{'n': [{n}]}}), '{x}')",
    "import polars; polars.DataFrame({{'n': [{n}]}}).write_parquet('{x}')",
    "import duckdb; duckdb.sql(\"copy (select {n}) to '{x}'\")",
    "import duckdb\nwith duckdb.connect('d.duckdb') as d: d.sql('create table t{n} as select 1')",
    "import sqlite3; s = sqlite3.connect('s.db'); s.execute('create table t{n}(a)'); s.close()",
    "import h5py\nwith h5py.File('h.h5', 'a') as h: h['{n}'] = range(300_000)",
    "import numpy; numpy.memmap('{x}', 'u1', 'r+')[:4] = {n} % 251",
    "import os; os.replace('{x}', '{y}')",
]
COMMANDS = [
    *("sed -i s/1/{n}/ {x}", "mv {x} {y}", "rm -r {x}", "rm -r data", "git checkout -q -- ."),
    *("echo {n} >> {x}", "cp {x} {y}", "chmod 640 {x}", "mkdir -p data/deep", "mv data data{n}"),
    *("head -c 2000000 /dev/urandom > {x}", "ln -sfn {y} link"),
]
AS_ORDINARY_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def random_call(chance, then=""):
    names = {"x": chance.choice(NAMES), "y": chance.choice(NAMES), "n": chance.randrange(10**6)}
    if not then and chance.random() < 0.5:
        # Variables would keep a turn on the stack, though it changed no file.
        return python(f"exec({chance.choice(WRITERS).format(**names)!r}, {{}})")
    return bash(f"{chance.choice(COMMANDS).format(**names)}; {then}")


@pytest.fixture(params=["as_is", pytest.param("ordinary_user", marks=pytest.mark.full)])
def project(request, model, tmp_path):
    launcher = None
    if request.param == "ordinary_user":
        command = [*AS_ORDINARY_USER, "true"]
        if os.geteuid() or not shutil.which("unshare") or subprocess.call(command):
            pytest.skip("Only root has another user to be.")
        launcher = tmp_path / "python"
        launcher.write_text(f'#!/bin/sh\nexec {" ".join(AS_ORDINARY_USER)} {sys.executable} "$@"\n')
        launcher.chmod(0o755)
    with Kernel(env=model.env, cwd=tmp_path, python=launcher and str(launcher)) as kernel:
        yield Project(kernel, model, tmp_path)


def take_turn(project, chance):
    calls, roll = [random_call(chance) for _ in range(chance.randint(1, 3))], chance.random()
    if roll < 0.75:
        project.turn(*calls, bash("true"))
        return
    cell = project.start(*calls, random_call(chance, "echo re''ady; sleep 300")).wait_for("ready")
    if roll < 0.92:
        cell.kernel.interrupt()
        cell.wait()
        project.model.replies.clear()
    else:
        project.crash()
        project.truffle("resume")


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(int(os.environ.get("TRUFFLE_TEST_SEEDS", 2 if FULL else 1))))
@pytest.mark.full
def test_undo_and_redo_give_the_same_bytes_and_spare_the_users_work(project, seed):
    chance = random.Random(seed)
    project.make({name: "1\n" * (10**6 if "large" in name else 5) for name in NAMES})
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(f"git init -q; git add a b; {git} commit -qm 1", shell=True, cwd=project.path)
    for _ in range(20 if FULL else 4):
        before = project.state()
        take_turn(project, chance)
        if (after := project.state()) == before:
            continue
        mine = {}
        if chance.random() < 0.4:
            name = chance.choice(["a", "b", "mine"])
            mine = {name: project.make({name: f"mine {chance.random()}"})[name]}
        said = project.truffle("undo")
        assert project.state().items() >= mine.items(), said
        if all(before.get(name) == after.get(name) for name in mine):
            assert project.state() == before | mine, said
        if "Restored" in said and chance.random() < 0.7:
            said = project.truffle("redo")
            assert project.state() == after | mine, said
