"""A stop cancels the queries that its cell waits on, and leaves the connection usable."""

import psutil
import pytest

from tests.support.hand_off import place  # noqa: F401
from tests.support.postgres import find_postgres, postgres_server
from tests.support.waiting import wait_until

# ruff: noqa: F811
full = pytest.mark.full
IN_THREAD = "with ThreadPoolExecutor(1) as pool: pool.submit(lambda: {}).result()"

# The query itself says that it has begun, so no press can come ahead of it.
SQLITE = """
import sqlite3, types
def connect(name="begun"):
    con = sqlite3.connect(":memory:", check_same_thread=False)
    con.create_function("begin_", 0, lambda: touch(name) or 1)
    return con
con = connect(); con.execute("create table kept as select 7 as x")
Q = "with recursive r(n) as (select begin_() union all select n + 1 from r) select max(n) from r"
"""
ALCHEMY = "import sqlalchemy as sa, pandas as pd\n"
SQLITE_WAYS = {
    "execute": ("", "con.execute(Q).fetchall()"),
    "pandas": ("import pandas as pd", "pd.read_sql(Q, con)"),
    "SQLAlchemy": (
        f"{ALCHEMY}engine = sa.create_engine('sqlite://', creator=lambda: con)",
        "pd.read_sql(Q, engine)",
    ),
    "loop": (
        "",
        "for row in con.execute(f'values (1), (2) union all select ({Q})'): pass",
    ),
    "lines": (
        "o = types.SimpleNamespace(db={'a': con})",
        "(o.db['a']\n.cursor()\n.execute(Q))",
    ),
    "no variable": ("", "connect().execute(Q)"),
    "%time": ("", "get_ipython().run_line_magic('time', 'con.execute(Q)')"),
    "thread": ("", IN_THREAD.format("con.execute(Q)")),
    "to_thread": ("", "await asyncio.to_thread(con.execute, Q)"),
}


@pytest.mark.parametrize(
    "way", ["execute", *(pytest.param(way, marks=full) for way in [*SQLITE_WAYS][1:])]
)
def test_sqlite(place, way):
    before, code = SQLITE_WAYS[way]
    place.run(SQLITE + before)
    cell = place.stop(place.start(f"{code}\ntouch('next')", "begun"))
    assert "Still running" not in cell.text
    assert place.kernel.value("con.execute('select x from kept').fetchall()") == [(7,)]
    assert place.files("next") == []


@full
@pytest.mark.parametrize("code", ["con.execute(Q)", "connect().execute(Q)"])
def test_query_of_an_earlier_cells_thread_is_left_alone(place, code):
    place.run(
        f"{SQLITE}other = connect('theirs'); pool = ThreadPoolExecutor(1)\n"
        "theirs = pool.submit(lambda: other.execute(Q))\n"
        "half_read = connect().execute('values (1), (2), (3)')"
    )
    place.stop(place.start(code, "begun", "theirs"))
    seen = place.kernel.value("theirs.running(), half_read.fetchall()")
    place.run("other.interrupt(); pool.shutdown()")
    assert seen == (True, [(1,), (2,), (3,)])


@full
def test_query_of_a_clean_up_is_left_to_finish(place):
    place.run(SQLITE)
    slow = "Q.replace('from r)', 'from r where n < 1000000)')"
    code = f"try: touch('begun'); time.sleep(300)\nfinally: n = con.execute({slow})"
    place.stop(place.start(code, "begun"))
    assert place.kernel.value("n.fetchone()") == (1_000_000,)


DUCKDB = """
import duckdb
con = duckdb.connect(config={"threads": 2}); con.execute("create table kept as select 7 as x")
Q = "select sum(a.i * b.i % 7) from big a, big b"
con.execute("create table big as select range as i from range(1000000)")
ALONE = "select sum(range % 7) from range(1000000000000)"
"""
DUCKDB_WAYS = {
    "execute": "con.execute(Q).fetchall()",
    "relation": "rel = con.sql(Q); rel.fetchall()",
    "repr": "print(con.sql(Q))",
    "default": "duckdb.sql(ALONE).fetchall()",
    "thread": IN_THREAD.format("con.execute(Q).fetchall()"),
    "thread's cursor": IN_THREAD.format("con.cursor().execute(Q).fetchall()"),
}


def stop_once_busy(place, code):
    process = psutil.Process(place.kernel.pid)
    (place.folder / "begun").unlink(missing_ok=True)
    cell = place.start(f"touch('begun')\n{code}", "begun")
    enough = process.cpu_times().user + 0.15
    wait_until(lambda: process.cpu_times().user > enough, "the query")
    return place.stop(cell)


@full
@pytest.mark.parametrize("way", DUCKDB_WAYS)
def test_duckdb(place, way):
    place.run(DUCKDB)
    for _ in range(5 if way == "execute" else 1):
        assert "Still running" not in stop_once_busy(place, DUCKDB_WAYS[way]).text
    assert place.kernel.value("con.execute('select x from kept').fetchall()") == [(7,)]
    place.run("con.close()")


@pytest.fixture(scope="module")
def postgres():
    if not find_postgres():
        pytest.skip("Install PostgreSQL's server to run these.")
    psycopg = pytest.importorskip("psycopg")
    with postgres_server() as url, psycopg.connect(url, autocommit=True) as watcher:
        sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
        yield url, lambda: watcher.execute(sleepers).fetchone()[0]


POSTGRES_WAYS = {
    "execute": "con.cursor().execute(Q)",
    "thread": IN_THREAD.format("con.cursor().execute(Q)"),
    "SQLAlchemy": "pd.read_sql(Q, engine)",
}


@full
@pytest.mark.parametrize("way", POSTGRES_WAYS)
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_postgres(place, postgres, driver, way):
    url, sleepers = postgres
    place.run(
        f"{ALCHEMY}import {driver}; con = {driver}.connect({url!r}); Q = 'select pg_sleep(300)'\n"
        f"engine = sa.create_engine({url.replace(':', f'+{driver}:', 1)!r})"
    )
    cell = place.start(POSTGRES_WAYS[way])
    wait_until(sleepers, "the query")
    place.stop(cell)
    wait_until(lambda: not sleepers(), "the query's end")
    place.run("con.rollback(); cursor = con.cursor(); cursor.execute('select 7')")
    assert place.kernel.value("cursor.fetchone()") == (7,)
    assert place.kernel.value("len(pd.read_sql('select 7', engine))") == 1
    place.run("con.close(); engine.dispose()")
