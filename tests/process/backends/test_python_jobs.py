"""``%%job`` on a real sshd and a real Slurm. Neither is told of the kernel's data folder."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.full
GATE = "print('wait' + 'ing')\nwhile not os.path.exists('go'): time.sleep(0.01)"
SETUP = "import os, time\nclass Model: pass\nmodel, data = Model(), os.urandom(3_000_000)"


@pytest.fixture(params=["ssh:box", "slurm"])
def place(request, start_kernel, tmp_path):
    """A kernel that can reach it, and the start of a cell."""
    server = request.getfixturevalue("slurm" if request.param == "slurm" else "sshd")
    kernel = start_kernel(env={**server.env, "JUPYTER_DATA_DIR": str(tmp_path / "data")})
    kernel.run(SETUP)
    python = "" if request.param == "slurm" else f"--python {sys.executable}"
    yield kernel, f"%%job --on {request.param} --cwd {tmp_path} {python}"
    wait_until(lambda: not list(tmp_path.glob(".truffle-slurm-*")))


def test_kept_cell_shows_live_and_comes_back_to_a_new_kernel(place, tmp_path):
    kernel, head = place
    table = "display({'text/html': '<i>table</i>'}, raw=True)"
    code = f"{head} --keep fit\n#SBATCH -J mine\n{table}\n{GATE}\nmodel.data = data[::-1]\n"
    code += "name = os.getenv('SLURM_JOB_NAME', 'mine')"
    size = kernel.value("sum(data[:99])")
    cell = kernel.start(code)
    kernel.wait(lambda: "waiting" in cell.text and "<i>table</i>" in cell.html, cell.__repr__)
    kernel.restart()
    (tmp_path / "go").touch()
    wait_until(lambda: list(tmp_path.glob("data/truffle/python/*/out/result.json")))
    kernel.run(SETUP)
    assert "though data has changed" in kernel.run(code).text
    assert kernel.value("type(model) is Model, sum(model.data[-99:]), name") == (True, size, "mine")


def test_stop_brings_back_what_was_assigned(place):
    kernel, head = place
    (cell := kernel.start(f"{head}\ntwice = data * 2\n{GATE}")).wait_for("waiting")
    kernel.interrupt()
    assert cell.wait().status == "error"
    assert kernel.value("twice == data * 2")


def test_unfit_python_is_named_before_the_code_runs(place, tmp_path):
    kernel, head = place
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    code = "import numpy\nopen('started', 'w')"
    error = kernel.run(f"{head} --python {tmp_path}/bare/bin/python\n{code}").error
    assert "lacks IPython, cloudpickle, numpy. Nothing ran." in error
    assert "found no such Python" in kernel.run(f"{head} --python /no/python\n{code}").error
    assert not (tmp_path / "started").exists()


def test_other_version_of_python_is_named(tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "in/task.json").write_text('{"python": "3.1", "packages": [], "path": null}')
    start = "from truffle_magic.jobs.python.worker import main; main()"
    subprocess.run([sys.executable, "-c", start], env=os.environ | {"TRUFFLE_FILES": str(tmp_path)})
    assert (
        "code from 3.1 cannot run"
        in json.loads((tmp_path / "out/result.json").read_text())["problem"]
    )
