"""Kernelspecs for this interpreter, on ipykernel 7 or 6, or for another as it is."""

import json
import os
import sys
from pathlib import Path

IPYKERNEL_6 = Path(sys.prefix, "ipykernel6")
AS_TRUFFLE = "--ext=truffle_magic"
"""With this argument, a kernel is also interrupted as the `truffle` kernelspec says."""
_SHIPPED = Path(__file__).parents[2] / "jupyter-config/kernels/truffle/kernel.json"


def write_kernelspec(folder, version=7, args=(), python_path=None, python=None):
    env = {}
    if version == 6 and not python:
        assert IPYKERNEL_6.is_dir(), f"{IPYKERNEL_6} is missing. Run scripts/setup dev."
        paths = [str(IPYKERNEL_6), python_path]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    launch = [python or sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {
        "argv": [*launch, "--HistoryManager.hist_file=:memory:", *args],
        "display_name": "Python 3 (ipykernel)" if version == 7 else "Python 3 (ipykernel 6)",
        "language": "python",
        "env": env,
    }
    if AS_TRUFFLE in args:
        shipped = json.loads(_SHIPPED.read_text())
        spec |= {"interrupt_mode": shipped["interrupt_mode"], "env": env | shipped["env"]}
    folder.mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps(spec))


def kernel_environment(overrides):
    """This process's environment with `overrides`, where None removes a variable."""
    # ipykernel stops capturing file descriptors when it sees PYTEST_CURRENT_TEST.
    env = {**os.environ, "PYTEST_CURRENT_TEST": None, **overrides}
    return {name: str(value) for name, value in env.items() if value is not None}
