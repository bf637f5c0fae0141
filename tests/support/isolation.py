"""Keeps tests, and the kernels that they start, away from the developer's keys and settings."""

import os
import re

_PERSONAL = re.compile(
    r"TRUFFLE_(?!TEST_).*"
    r"|(OPENAI|ANTHROPIC|OLLAMA|AZURE|AWS|GOOGLE|GEMINI|LLAMA|JUPYTER|JUPYTERLAB|JPY)_.*"
    r"|.*_(API_KEY|BASE_URL|TOKEN|PROXY)|PYTHONSTARTUP",
    re.IGNORECASE,
)
_FOLDERS = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"]


def isolate(monkeypatch, folder):
    for name in list(filter(_PERSONAL.fullmatch, os.environ)):
        monkeypatch.delenv(name)
    for name in _FOLDERS:
        path = folder / name.lower()
        path.mkdir()
        monkeypatch.setenv(name, str(path))
    # It starts after a second of idleness, so which tests met it would be left to chance.
    (profile := folder / "ipythondir/profile_default").mkdir()
    (profile / "ipython_config.py").write_text("c.Truffle.warm_up = False")
