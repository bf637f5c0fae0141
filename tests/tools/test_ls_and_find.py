import os
import random
import subprocess

import pytest

from tests.support.size import FULL
from truffle_magic.core.errors import TruffleError
from truffle_magic.tools.find import find
from truffle_magic.tools.grep import grep
from truffle_magic.tools.ls import ls


@pytest.fixture
def paths(use):
    return lambda *args, **keywords: use(find, *args, **keywords).text.splitlines()


def test_ls_sorts_names_and_marks_folders(make, use):
    make({"b.txt": "", "C/x": "", ".env": "", "new\nline": "", "a/x": ""})
    os.symlink("a", "link")
    os.symlink("loop", "loop")
    assert use(ls).text.split("\n") == [
        ".env",
        "a/",
        "b.txt",
        "C/",
        "link/",
        "loop",
        '"new\\nline"',
    ]


def test_ls_shows_the_first_entries_and_counts_the_rest(make, use):
    make(dict.fromkeys("dcbae", ""))
    assert use(ls, max_ls_entries=2).text.startswith("a\nb\n[output truncated] 2 of 5 entries")


def test_ls_says_when_there_is_nothing_to_list(make, use):
    assert use(ls).text == "(The folder is empty.)"
    make({"a.txt": ""})
    with pytest.raises(TruffleError, match="is a file"):
        use(ls, "a.txt")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("**/*.py", "a.py src/b.py src/deep/c.py"),
        ("c.py", "src/deep/c.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("*/*.py", "src/b.py"),
        ("src/**/*.py", "src/b.py src/deep/c.py"),
        ("src/**", "src/b.py src/d.md src/deep/ src/deep/c.py"),
        ("**/deep/*", "src/deep/c.py"),
        ("{a,d}.{py,md}", "a.py src/d.md"),
        ("[ab].p?", "a.py src/b.py"),
        ("deep", "src/deep/"),
        ("src/../*.py", "src/../a.py"),
        ("absent/*", "No paths match."),
        ("[", "No paths match."),
        ("{src/deep,absent}/*.py", "src/deep/c.py"),
    ],
)
def test_globs(pattern, expected, make, paths):
    make(dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.md"], ""))
    assert " ".join(paths(pattern)) == expected


@pytest.mark.parametrize("name", ["{{project}}", "{a}.txt", "a{b", "${x}", "a,b}"])
def test_braces_that_offer_no_choice_are_part_of_the_name(name, make, paths):
    make({name: ""})
    assert paths(name) == [name]


def test_paths_start_from_the_current_folder_or_else_from_the_one_searched(folder, make, paths):
    make({"one/a.py": "", "two/b.py": ""})
    assert paths("*.py", "one") == paths("*.py", str(folder / "one")) == ["one/a.py"]
    os.chdir("two")
    assert paths("*.py", "../one") == ["../one/a.py"]
    assert paths("*.py", str(folder / "one")) == ["a.py"]


def test_link_loops_end_and_each_real_file_is_listed_once(make, paths):
    make({"a.py": "", "src/b.py": ""})
    for name, target in {"self": ".", "again": ".", "gone.py": "absent", "x.py": "x.py"}.items():
        os.symlink(target, name)
    assert paths("**/*.py") == ["a.py", "src/b.py"]


def test_no_glob_or_ignore_rule_backtracks_for_long(make, paths):
    make({"a" * 200: "", ".gitignore": "*a" * 30 + "[bc]"})
    assert paths("*a" * 30 + "b") == ["No paths match."]
    assert paths("a*") == ["a" * 200]
    with pytest.raises(TruffleError, match="alternatives"):
        paths("{a,b}" * 40)


def test_each_limit_says_how_to_get_the_rest(make, paths):
    make(dict.fromkeys("abc", ""))
    assert paths("*", max_find_paths=3, max_walk_entries=3) == ["a", "b", "c"]
    for limit in ("max_find_paths", "max_walk_entries", "max_result_lines"):
        *shown, note = paths("*", **{limit: 2})
        assert shown == ["a", "b"]
        assert note.startswith("[output truncated]")
        assert "narrower" in note


@pytest.mark.parametrize("with_git", [True, False])
def test_a_rule_hides_only_its_own_folder(with_git, make, paths, use):
    make({"cache/.gitignore": "*", "cache/x.py": "hit", "src/a.py": "hit"})
    make({"src/.ipynb_checkpoints/a.py": "hit"} | ({".git/b.py": "hit"} if with_git else {}))
    assert paths("*.py") == ["src/a.py"]
    assert use(grep, "hit").text == "src/a.py:1: hit"


@pytest.mark.parametrize(
    "rules",
    [
        {".gitignore": "data/\n*.csv"},
        {".gitignore": "/data/*"},
        {".gitignore": "data/**"},
        {"data/.gitignore": "*\n!.gitignore"},
    ],
    ids=str,
)
def test_a_named_path_is_searched_even_if_ignored(rules, make, paths, use):
    make({"data/raw/a.csv": "hit"} | rules)
    assert "Skipped by .gitignore: data/" in paths("*.csv")[1]
    found = ["data/raw/a.csv"]
    assert paths("*.csv", "data") == paths("*.csv", "data/raw") == paths("data/**/*.csv") == found
    assert paths("data/raw/a.csv") == paths("*", "data/raw/a.csv") == found
    assert use(grep, "hit", "data").text == "data/raw/a.csv:1: hit"


def test_the_rules_above_still_apply_in_a_subfolder(make, paths):
    make({".git/HEAD": "", ".gitignore": "*.pyc\r\n", "src/a.py": "", "src/a.pyc": ""})
    assert paths("*", "src") == ["src/a.py"]
    os.chdir("src")
    assert paths("*") == ["a.py"]


def test_random_rules_hide_what_git_hides(make, paths):
    names = ["a", "b", "a.x", "*", "*.x", "**", "?", "[ab]"]
    files = ["a.x", "b.x", "a/a", "a/a.x", "a/b/a", "a/b/b.x", "b/b", "b/a/a.x", "b/a/b/a"]
    pick = random.Random(0)

    def rule():
        body = "/".join(pick.choices(names, k=pick.choice([1, 1, 2, 3])))
        return pick.choice(["", "", "!", "/", "!/"]) + body + pick.choice(["", "", "/", " "])

    for case in range(80 if FULL else 8):
        make({f"{case}/{name}": "" for name in files})
        for place in (f"{case}", f"{case}/a"):
            make({f"{place}/.gitignore": "\n".join(rule() for _ in range(3))})
    subprocess.run(["git", "init", "--quiet"], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.check_output(listing, text=True).split()
    assert [path for path in paths("*", max_find_paths=2000) if path[-1] != "/"] == sorted(expected)
