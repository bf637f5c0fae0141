"""%truffle diff, and the stored format."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.project import bash, python
from truffle_magic.core.abort import AbortSignal
from truffle_magic.undo.files import Files
from truffle_magic.undo.review import shape_of
from truffle_magic.undo.snapshots.store import Record

FIXTURES = Path(__file__).parent / "fixtures"


def test_diff_shows_text_tables_moves_and_sizes(project):
    key = "ghp_" + os.urandom(18).hex()
    project.make({"a.py": "x = 1\n", "t.csv": "a,b\n1,2\n3,4\n", "m.bin": b"\0" * 9, "old": "o"})
    project.kernel.run("import pandas as pd; pd.read_csv('t.csv').to_parquet('t.parquet')")
    project.turn(
        python("df = pd.DataFrame({'a': [1], 'c': 2}); df.to_csv('t.csv', index=False)"),
        python("df.to_parquet('t.parquet')"),
        bash(f"echo 'x = \"{key}\"' > a.py; head -c 4 /dev/zero > m.bin; mv old new"),
    )
    shown = project.truffle("diff")
    for part in [
        "made df",
        'changed a.py\n@@ -1 +1 @@\n-x = 1\n+x = "[masked:token]"',
        "changed m.bin: 9 bytes → 4 bytes",
        "moved old to new",
        "changed t.csv: 2 rows × 2 columns → 1 row × 2 columns (12 bytes → 8 bytes)\n"
        "  columns: a\n  columns added: c\n  columns removed: b",
        "changed t.parquet: 2 rows × 2 columns → 1 row × 2 columns",
    ]:
        assert part in shown
    assert project.truffle("diff m.bin").splitlines()[1:] == ["changed m.bin: 9 bytes → 4 bytes"]


@pytest.mark.parametrize(
    "content",
    [
        b'id,name\n1,"two\nlines"\n2,b\n3,c\n',
        b"\xef\xbb\xbfid;name\r\n1,5;a\r\n2,5;b\r\n;\r\n3,5;c",
        b"A title\n\nid,name\n1,a\n2,b\n3,c\n\n",
        b"id,name\r1,\xe9\r2,b\r3,c\r",
        "id\tname\n1\ta\n2\tb\n3\tc\n".encode("utf-16"),
    ],
)
def test_shape_of_a_table_as_people_save_it(tmp_path, content):
    (path := tmp_path / "t.csv").write_bytes(content)
    assert shape_of(str(path), "t.csv", AbortSignal()) == (3, ["id", "name"])


@pytest.fixture
def stored(tmp_path):
    """Version 1, whose project has moved. Git keeps no times, so the record gives them back."""
    shutil.copytree(FIXTURES / "snapshot-v1", tmp_path, dirs_exist_ok=True)
    record = Record(str(tmp_path / "turn"), str(tmp_path / "project"))
    for change in record.read().values():
        places = [(change.before, change.before and record.content(change.before))]
        for version, path in [*places, (change.after, change.path)]:
            if version and os.path.isfile(path):
                os.utime(path, ns=(version.mtime_ns, version.mtime_ns))
    return record


def test_version_1_is_undone_and_redone(stored):
    def texts():
        files = filter(Path.is_file, Path(stored.project).rglob("*"))
        return {str(path.relative_to(stored.project)): path.read_text() for path in files}

    after = texts()
    outcome = Files(stored).undo(None)
    assert texts() == {"raw.csv": "a\n1\n2\n", "data/gone.txt": "gone\n", "link": "a\n1\n2\n"}
    outcome.inverse()
    assert texts() == after == {"raw.csv": "a\n1\n", "made.txt": "made\n"}


def test_torn_line_loses_no_other_and_a_later_version_is_refused(stored):
    count, path = len(stored.read()), Path(stored.folder, "changes.jsonl")
    path.write_text(path.read_text() + '{"path": "torn')
    stored.mark([os.path.join(stored.project, "raw.csv")], undone=True)
    assert len(Files(stored).standing()) == count - 1
    path.write_text(path.read_text().replace('"version": 1', '"version": 20'))
    with pytest.raises(ValueError, match="newer release"):
        stored.read()
