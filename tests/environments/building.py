"""Rebuilds a hosted environment from its pins, and installs the package there as a user would."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[1]


@dataclass(frozen=True)
class Environment:
    name: str
    python: str
    moved: list[str]
    """The packages whose versions the install changed."""
    moved_by_pydantic_ai: list[str]
    """Those that installing pydantic-ai alone would have changed."""


def pins_of(name):
    return dict(re.findall(r"(?m)^([\w-]+)==(.+)", (_HERE / f"{name}.txt").read_text()))


def build(name):
    """Built again only when the pins, the bounds or this file change. The install is editable."""
    pins, project = _HERE / f"{name}.txt", (_ROOT / "pyproject.toml").read_text()
    folder = Path(sys.prefix, "environments", name)
    python = str(folder / "bin/python")
    recipe = pins.read_bytes() + project.encode() + Path(__file__).read_bytes()
    report = folder / f"{hashlib.sha256(recipe).hexdigest()}.json"
    if not report.exists():
        needs = tomllib.loads(project)["project"]["dependencies"]
        (pydantic_ai,) = (each for each in needs if each.startswith("pydantic-ai"))
        _uv("venv", "--clear", "--python", sys.executable, folder)
        _install(python, "--requirement", pins)
        forced = _install(python, "--dry-run", pydantic_ai)
        moved = _install(python, "--editable", f"{_ROOT}[mcp]")
        report.write_text(json.dumps([moved, forced]))
    return Environment(name, python, *json.loads(report.read_text()))


def _install(python, *arguments):
    """Returns what it replaced. Like pip, uv keeps an installed version wherever that will do."""
    return re.findall(r"(?m)^ - ([\w-]+)==", _uv("pip", "install", "--python", python, *arguments))


def _uv(*arguments):
    command = [_ROOT / ".venv/bin/uv", "--color=never", *arguments]
    # The settings that name the developer's package index are in the real home folder.
    env = os.environ | {"HOME": os.environ["TRUFFLE_TEST_REAL_HOME"]}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stderr
