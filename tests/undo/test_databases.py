"""A database goes back whole, with its journals, or not at all."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.project import python

DELETE = "con.execute('delete from t where x > 9')"


def make(path, mode):
    with closing(sqlite3.connect(path)) as con, con:
        con.execute(f"pragma journal_mode = {mode}")
        con.execute("create table t (x)")
        con.executemany("insert into t values (?)", [[n] for n in range(5000)])


def rows(path):
    with closing(sqlite3.connect(path)) as con:
        assert con.execute("pragma integrity_check").fetchall() == [("ok",)]
        return con.execute("select count(*) from t").fetchone()[0]


def connect(project, path):
    project.kernel.run(f"import sqlite3; con = sqlite3.connect({str(path)!r})")
    project.kernel.run("con.execute('select 1 from t').fetchall();")


def test_delete_that_waits_in_the_log_comes_back_once_the_connection_is_closed(project):
    make(path := project / "w.db", "wal")
    connect(project, path)
    assert project.turn(python(f"{DELETE}; con.commit()")).text.endswith("wrote w.db.")
    assert "w.db is open" in project.kernel.run("%truffle undo").error
    project.kernel.run("con.close()")
    assert "%truffle undo w.db" in project.truffle("undo")
    assert "Restored w.db." in project.truffle("undo w.db")
    assert rows(path) == 5000
    project.truffle("redo")
    assert rows(path) == 10


def test_open_transaction_keeps_its_journal(project):
    make(path := project / "w.db", "delete")
    connect(project, path)
    project.turn(python(DELETE))
    assert "w.db is open" in project.kernel.run("%truffle undo").error
    assert project.kernel.run("con.rollback(); con.close()").status == "ok"
    project.truffle("undo")
    assert rows(path) == 5000


@pytest.mark.full
def test_users_later_rows_in_the_log_are_not_mixed_with_an_old_file(own_project):
    project = own_project
    make(path := project / "w.db", "wal")
    connect(project, path)
    project.turn(python(f"{DELETE}; con.commit(); con.execute('vacuum'); con.close()"))
    connect(project, path)
    project.kernel.run("con.execute('insert into t values (1)'); con.commit()")
    project.crash()
    project.truffle("resume")
    assert "Not restored: w.db" in project.truffle("undo")
    assert rows(path) == 11


@pytest.mark.parametrize("is_protected", [False, pytest.param(True, marks=pytest.mark.full)])
def test_users_connection_to_a_file_beyond_the_fence_is_covered(project, is_protected):
    make(path := (project.path if is_protected else project.outside) / "w.db", "wal")
    project.config(protect=["w.db"] if is_protected else [])
    connect(project, path)
    cell = project.turn(python(f"{DELETE}; con.commit()"))
    assert ("Could not put back the protected w.db" in cell.text) == is_protected
    project.kernel.run("con.close()")
    project.truffle(f"undo {path}")
    assert rows(path) == 5000
