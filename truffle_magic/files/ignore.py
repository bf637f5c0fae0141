"""The rules of ``.gitignore`` files."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import regex
import webencodings
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from truffle_magic.core.limits import KB
from truffle_magic.files.paths import from_here

_MAX_BYTES = 256 * KB
_ANY_NAME = "\x01"


@dataclass(frozen=True)
class IgnoreFile:
    """One file's rules as two expressions, the last rule first, each in a group named for its line.

    pathspec's own matching tries the rules one by one, and with `re`, in which a rule of many
    stars can backtrack for years.
    """

    folder: str
    names: regex.Pattern[str]
    paths: regex.Pattern[str]

    def verdict(self, path: str, name: str) -> bool | None:
        """Whether the last rule that matches ignores the entry. A folder's name ends with /."""
        by_name = self.names.fullmatch(name, concurrent=True)
        by_path = self.paths.fullmatch(path[len(self.folder) :], concurrent=True)
        rule = max((match.lastgroup or "" for match in (by_name, by_path) if match), default="")
        return rule.endswith("ignore") if rule else None


Rules = tuple[IgnoreFile, ...]
"""The files that apply in a folder, the nearest first."""


def is_ignored(rules: Rules, folder: str, name: str) -> bool:
    for file in rules:
        if (verdict := file.verdict(folder + name, name)) is not None:
            return verdict
    return False


def rules_in(folder: str, inherited: Rules) -> Rules:
    """`inherited`, and the folder's own. Here every `folder` is absolute and ends with /."""
    path = folder + ".gitignore"
    if not os.path.isfile(path):
        return inherited
    try:
        with open(path, "rb") as file:
            text, _ = webencodings.decode(file.read(_MAX_BYTES), webencodings.UTF8)
    except OSError:
        return inherited
    names: list[str] = []
    paths: list[str] = []
    for number, line in enumerate(text.splitlines()):
        with suppress(ValueError):  # Git too passes over a rule that makes no sense.
            _add_rule(number, line, names, paths)
    expressions = (regex.compile("|".join(reversed(rules)) or "(?!)") for rules in (names, paths))
    return (IgnoreFile(folder, *expressions), *inherited)


def _add_rule(number: int, line: str, names: list[str], paths: list[str]) -> None:
    rule = (line if line.endswith("\\ ") else line.rstrip()).removeprefix("!")
    if line.startswith("#") or not rule.strip("/"):
        return
    is_path = "/" in rule.rstrip("/")
    # Spelled so that the expression covers the whole of an entry's name or path, and no more.
    rule = regex.sub(r"(?<=^|/)\*\*(?=/?$)", "**/*" if is_path else "*", rule)
    rule = regex.sub(r"(?<=^|/)\*(?=/?$)", "?*", rule)
    expression, _ = GitIgnoreSpecPattern.pattern_to_regex("/" + rule.removeprefix("/"))
    if expression:
        expression = regex.sub(r"\(\?P<\w+>", "(?:", expression)  # Or it would be `lastgroup`.
        effect = "keep" if line.startswith("!") else "ignore"
        (paths if is_path else names).append(f"(?P<line{number:07}_{effect}>{expression})")


def rules_at_start(folder: str) -> Rules:
    """The rules where a walk starts. A folder that they hide whole is searched without them."""
    rules: Rules = ()
    for above in _project_folders(Path(folder)):
        here = above.as_posix().rstrip("/") + "/"
        if is_ignored(rules, here.removesuffix(above.name + "/"), above.name + "/"):
            rules = ()
        rules = rules_in(here, rules)
    # A project that ignores all but a few names is not a hidden folder.
    is_project = from_here(folder) == "." or os.path.exists(folder + ".git")
    return () if not is_project and is_ignored(rules, folder, _ANY_NAME) else rules


def _project_folders(folder: Path) -> list[Path]:
    """From the top of the repository, or else from the current folder, down to `folder`."""
    upwards = [folder, *folder.parents]
    tops = [above for above in upwards if os.path.exists(above / ".git")]
    tops += [above for above in upwards if from_here(str(above)) == "."]
    return upwards[upwards.index(tops[0]) :: -1] if tops else [folder]
