"""The model gets the columns that a table's usual text hides."""

import json

import pytest

from tests.store.support import RECORD, REPLAY, start_afresh
from tests.support.model import call
from truffle_magic.store.steps import digest

WIDE = "import pandas as pd\ndf = pd.DataFrame({f'c{n}_': range(100) for n in range(70)})"
NAMES = [f"c{n}_" for n in range(70)]


def test_model_sees_every_column_and_the_users_view_is_unchanged(kernel, run_python):
    kernel.run(f"{WIDE}\nusual = pd.DataFrame.__repr__")
    pieces = ["df.describe()", "print(df.describe())", "df.dtypes", "df.describe().T", "df"]
    *results, narrow, length = run_python(*pieces, "print(df.c0_)", "len(str(df))").results
    assert [[name for name in NAMES if name not in each] for each in results] == [[]] * 5
    assert "\n50 " not in results[-1]
    assert narrow.strip() == kernel.value("str(df.c0_)")
    assert int(length) == kernel.value("len(str(df))")
    assert kernel.value("pd.DataFrame.__repr__ is usual")


def test_table_over_the_cap_stays_cut_and_says_so(kernel, run_python):
    kernel.run("import pandas as pd\ndf = pd.DataFrame(1e9, range(10), range(900))")
    [result] = run_python("df").results
    assert result.endswith(
        "900 columns]\n[A table is too wide to show whole. Select some of its columns.]"
    )


@pytest.mark.full
def test_library_that_the_call_itself_imports_is_covered(start_kernel, model):
    polars = WIDE.replace("pandas", "polars")
    model.reply(*(call("python", code=f"{each}\nprint(df.describe())") for each in (WIDE, polars)))
    model.reply("Done.")
    with start_kernel() as kernel:
        kernel.run("%%agent\nGo")
    results = model.requests[-1].results
    assert [[name for name in NAMES if name not in each] for each in results] == [[], []]


def test_recording_that_hashed_the_cut_table_still_replays(kernel, run_python, tmp_path):
    kernel.run_silently(f"{WIDE}\n{RECORD}")
    [whole] = run_python("df").results
    [file] = tmp_path.glob("*.jsonl")
    old, new = (json.dumps(digest(text)) for text in (kernel.value("repr(df)"), whole))
    assert new in file.read_text()
    file.write_text(file.read_text().replace(new, old))
    start_afresh(kernel, f"{REPLAY} --strict")
    kernel.run(WIDE)
    assert kernel.run("%%agent\nGo").status == "ok"
