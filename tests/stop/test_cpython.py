"""CPython's own tests give the same results under `all_cells` as without us.

TRUFFLE_TEST_CPYTHON_STEP=1 runs them all, in place of a sample.
"""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

RUNNER = Path(__file__).with_name("run_cpython_tests.py")
STEPS = {
    "test_subprocess": 5,
    "test_os": 1,
    "test_threading": 4,
    "test_signal": 7,
    "test_multiprocessing_fork": 17,
    "test_concurrent_futures": 29,
}


@pytest.mark.full
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("module", STEPS)
def test_results_agree(module, tmp_path):
    installed = Path(sysconfig.get_path("stdlib"), "test", module)
    if not (installed.is_dir() or installed.with_suffix(".py").exists()):
        pytest.skip(f"This Python was installed without {module}.")
    step = os.environ.get("TRUFFLE_TEST_CPYTHON_STEP", str(STEPS[module]))

    def start(hooks):
        folder = tmp_path / hooks
        folder.mkdir()
        with (folder / "log").open("w") as log:
            command = [sys.executable, RUNNER, module, step, hooks, folder / "outcomes"]
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd=folder, start_new_session=True, **streams)

    def outcomes(hooks):
        assert statuses[hooks] == 0, (tmp_path / hooks / "log").read_text()[-3000:]
        return json.loads((tmp_path / hooks / "outcomes").read_text())

    runs = {hooks: start(hooks) for hooks in ("with", "without")}
    statuses = {hooks: run.wait() for hooks, run in runs.items()}
    assert "passed" in outcomes("without").values()
    assert outcomes("with") == outcomes("without"), f"See the logs in {tmp_path}"
