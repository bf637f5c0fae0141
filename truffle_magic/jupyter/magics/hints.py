"""Notices a Python variable where bash will not see it, as ``!cmd`` would have."""

import os
import re
from collections.abc import Container, Mapping
from typing import Any

from truffle_magic.jobs.options import is_passable

_MENTION = re.compile(r"(?<!\\)\$\{?([A-Za-z]\w*)|(?<![$\\{])\{([A-Za-z]\w*)(?:[:!][^{}\s]*)?\}")
_ASSIGNED = re.compile(r"\b(\w+)(?:\[[^\]\n]*\])? *[+:]?=|(?:\bfor|\bselect| -v) +(\w+)")
_DECLARED = re.compile(r"\b(?:read|local|declare|export|getopts|mapfile|readarray)\b([^;|&<\n]*)")
_COMMENT = re.compile(r"(?m)^\s*#.*")
_OF_BASH = {"RANDOM", "SECONDS", "PWD", "OLDPWD", "UID", "PPID", "HOSTNAME", "REPLY", "IFS"}


def variable_hint(line: str, script: str, namespace: Mapping[str, Any], env: Container[str]) -> str:
    """One line on the first such variable in the flags or the script. Empty if there is none."""
    script = _COMMENT.sub("", script)
    for text in (line, script):
        for mention in _MENTION.finditer(text):
            name = mention[1] or mention[2]
            if not is_passable(namespace.get(name)) or name in env or _shell_has(name, script):
                continue
            where = "In a flag, " if text is line else ""
            typed = f"${name}" if mention[1] else mention[0]
            return (
                f"{where}{typed} is not Python's {name}. "
                f'To pass that, add --var {name} and write "${name}" in the script.'
            )
    return ""


def _shell_has(name: str, script: str) -> bool:
    return (
        name in os.environ
        or name in _OF_BASH
        or any(name in groups for groups in _ASSIGNED.findall(script))
        or any(name in words.split() for words in _DECLARED.findall(script))
    )
