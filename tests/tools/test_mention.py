from pathlib import Path

from truffle_magic.tools.edit import edit
from truffle_magic.tools.grep import grep
from truffle_magic.tools.read import read
from truffle_magic.tools.write import write


def test_a_file_is_found_by_the_name_that_attached_it(make, use, folder):
    make({"a.py": "one"})
    assert use(write, "@a.py", "two").text == "Wrote 3 bytes to a.py."
    use(edit, "@a.py", [{"old_text": "two", "new_text": "three"}])
    assert use(read, "@a.py").text == "three"
    assert use(grep, "three", "@a.py").text == "a.py:1: three"
    assert [path.name for path in folder.iterdir()] == ["a.py"]


def test_a_name_that_really_starts_with_an_at_sign_keeps_it(make, use):
    make({"a.py": "plain", "@a.py": "marked"})
    assert use(read, "@a.py").text == "marked"
    use(write, "@types/new.ts", "new")
    assert Path("@types/new.ts").read_text() == "new"
