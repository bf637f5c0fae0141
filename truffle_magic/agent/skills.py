"""Skills in the Agent Skills format: folders with a ``SKILL.md``, which the model reads at need."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import KB
from truffle_magic.core.text import one_line, plural
from truffle_magic.files.decoding import BinaryFile, decode_chunks, legible, read_chunks
from truffle_magic.secrets.masking import Secrets

_FOLDERS = (".agents/skills", ".claude/skills")
_MAX_IN_A_FOLDER = 200
_MAX_HEAD_CHARS = 16 * KB
_MAX_LIST_BYTES = 4 * KB
_DESCRIPTION_WIDTHS = (1_024, 400, 200, 100)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|$)", re.DOTALL)
_UNQUOTED = re.compile(r"(?m)^(description:)[ \t]+(?=[^\s\"'|>])")
_HOW = (
    "Skills. When a task matches one, first read its SKILL.md and follow it. "
    "Paths in it start from its folder."
)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    of_project: bool


def find_skills(signal: AbortSignal) -> tuple[list[Skill], list[str]]:
    """The skills, and a line for each that was left out. Of two with one name, the nearer wins."""
    skills: dict[str, Skill] = {}
    faults = []
    for path, project in _files():
        signal.raise_if_aborted()
        try:
            # A cloned repository could otherwise point the model at any file of the user's.
            if project and not path.resolve().is_relative_to(project):
                raise ValueError("It links to outside the project.")
            name, description = _described(start_of(str(path), signal))
        except (OSError, ValueError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            faults.append(one_line(f"The skill {path} was left out. {cause}"))
        else:
            name = one_line(name or path.parent.name, 64)
            if description:
                skills.setdefault(name, Skill(name, description, str(path), bool(project)))
    return list(skills.values()), faults


def listing(skills: Sequence[Skill]) -> tuple[str, str]:
    """For the system prompt, and a line if not all fit. Descriptions are shortened first."""
    secrets = Secrets.from_environment()
    for width in _DESCRIPTION_WIDTHS:
        lines, room = list[str](), _MAX_LIST_BYTES
        for skill in skills:
            line = (
                f"- {skill.name} ({skill.path}): {one_line(secrets.mask(skill.description), width)}"
            )
            room -= len(line.encode(errors="replace")) + 1
            if room >= 0:
                lines.append(line)
        if room >= 0:
            break
    text, left_out = "\n".join([_HOW, *lines]) if lines else "", skills[len(lines) :]
    if not left_out:
        return text, ""
    return text, (
        f"The list of skills is full, so it lacks {plural(len(left_out), 'skill')}, "
        f"from {left_out[0].name} on. Remove those that you do not need."
    )


def file_named(folder: Path, name: str) -> Path | None:
    """In any letter case, as macOS and Windows would find it."""
    try:
        names = [each for each in os.listdir(folder) if each.lower() == name.lower()]
    except OSError:
        return None
    return folder / (name if name in names else min(names)) if names else None


def start_of(path: str, signal: AbortSignal) -> str:
    """Decoded as `read` would do it. Raises `ValueError` where that would give no text."""
    try:
        with closing(read_chunks(path, signal)) as chunks:
            return legible(next(decode_chunks(chunks, webencodings.UTF8), "")[:_MAX_HEAD_CHARS])
    except BinaryFile:
        raise ValueError("It holds a NUL character. Save it as UTF-8 text.") from None


def _files() -> Iterator[tuple[Path, Path | None]]:
    """Each ``SKILL.md``, with the project that it belongs to."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    places: dict[Path, Path | None] = {}
    with suppress(OSError):  # The working folder may have been removed.
        upward = [Path.cwd(), *Path.cwd().parents]
        root = next((each for each in upward if os.path.exists(each / ".git")), upward[0])
        places = dict.fromkeys(upward[: upward.index(root) + 1], root)
    for place, project in (places | {home: None}).items():
        for folder in (place / each for each in _FOLDERS):
            with suppress(OSError):
                for name in sorted(os.listdir(folder))[:_MAX_IN_A_FOLDER]:
                    path = file_named(folder / name, "SKILL.md")
                    if path and os.path.isfile(path):
                        yield path, project


@lru_cache(_MAX_IN_A_FOLDER)
def _described(head: str) -> tuple[str, str]:
    """Its name and description. A skill that is not meant for a model to choose has none."""
    import yaml  # Slow to import, and seldom needed.

    if not (found := _FRONT_MATTER.match(head)):
        raise ValueError("Start it with a name and a description, between two lines of ---.")
    # Other agents accept a colon in an unquoted description, so many skills have one.
    for text in (found[1], _UNQUOTED.sub(r"\1 >\n ", found[1])):
        with suppress(yaml.YAMLError, RecursionError):
            fields = yaml.load(text, yaml.BaseLoader)  # It makes only strings, lists and dicts.
            break
    else:
        raise ValueError("Mend the YAML between its two lines of ---.")
    match fields:
        case {"disable-model-invocation": "true"}:
            return "", ""
        case {"description": str(description)} if description.strip():
            name = fields.get("name")
            return name if isinstance(name, str) else "", description
    raise ValueError("Give it a description.")
