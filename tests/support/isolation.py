"""Keeps tests, and the kernels that they start, away from the developer's keys and settings."""

import os
import re
import sys
from pathlib import Path

from truffle_magic.secrets.files import VARIABLES

_PERSONAL = re.compile(
    r"TRUFFLE_(?!TEST_).*"
    r"|(OPENAI|ANTHROPIC|OLLAMA|AZURE|AWS|GOOGLE|GEMINI|LLAMA|JUPYTER|JUPYTERLAB|JPY)_.*"
    r"|.*_(API_KEY|BASE_URL|TOKEN|PROXY)|PYTHONSTARTUP|XDG_.*_HOME",
    re.IGNORECASE,
)
_FOLDERS = ["HOME", "IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]


def isolate(monkeypatch, folder):
    _point_at_installed_tools(monkeypatch)
    for name in [*filter(_PERSONAL.fullmatch, os.environ), *VARIABLES]:
        monkeypatch.delenv(name, raising=False)
    for name in _FOLDERS:
        path = folder / name.lower()
        path.mkdir()
        monkeypatch.setenv(name, str(path))
    if os.name == "nt":
        monkeypatch.setenv("USERPROFILE", os.environ["HOME"])
    # It starts after a second of idleness, so which tests met it would be left to chance.
    (profile := folder / "ipythondir/profile_default").mkdir()
    (profile / "ipython_config.py").write_text("c.Truffle.warm_up = False")


def _point_at_installed_tools(monkeypatch):
    """Only uv, which builds the other environments, writes there. Workers inherit these."""
    home = Path.home()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
    for name, path in {
        "MPLCONFIGDIR": Path(sys.prefix, ".cache", "matplotlib"),
        "PYENV_ROOT": home / ".pyenv",
        "UV_CACHE_DIR": cache / "uv",
        "TRUFFLE_TEST_REAL_HOME": home,
    }.items():
        monkeypatch.setenv(name, os.environ.get(name, str(path)))
