"""Clean installs of this package and of jupyter-ai, and a copy of the first release."""

import compileall
import io
import os
import shutil
import subprocess
import sys
import tarfile
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "truffle-benchmark")
JUPYTER_AI = "jupyter-ai-magic-commands==0.0.4"
RELEASE, _RELEASED_COMMIT = "release 0.1.0", "dc847bb"
_REQUESTS = {
    "ipykernel": [],
    "ours": ["--reinstall-package", "truffle_magic", ROOT],
    "jupyter-ai": [JUPYTER_AI],
}
# Taken before a Bench removes the proxies and tokens that an installer may need.
_USERS_ENVIRONMENT = dict(os.environ)


@cache
def python_with(name):
    """The interpreter of an environment that holds ipykernel, this, and nothing else."""
    folder = CACHE / f"{name}-{sys.implementation.cache_tag}"
    python = folder / "bin/python"
    if not python.exists():
        _uv("venv", "--clear", "--python", sys.executable, folder)
    exactly = ["--python", python, "--exact", "--compile-bytecode"]
    _uv("pip", "install", *exactly, "ipykernel", *_REQUESTS[name])
    return python


def packages_in(name):
    (site,) = python_with(name).parents[1].glob("lib/*/site-packages")
    return {package.name for package in distributions(path=[str(site)])}


def beside_the_release(folder):
    """Compiled copies of the package and the release, or none if the clone lacks that commit."""
    command = ["git", "archive", _RELEASED_COMMIT, "truffle_magic"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        return []
    current, released = copies = [folder / "current", folder / "released"]
    shutil.copytree(ROOT / "truffle_magic", current / "truffle_magic")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(released, filter="data")
    for copy in copies:
        compileall.compile_dir(copy, quiet=1, force=True)
    return copies


def _uv(*arguments):
    if subprocess.run(["uv", "--quiet", *arguments], env=_USERS_ENVIRONMENT).returncode:
        sys.exit(f"Cannot install into {CACHE}. Check that a package index is within reach.")
