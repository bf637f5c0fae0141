"""Commands under the real ways in which a kernel ends, or a call is stopped."""

from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.waiting import wait_until
from truffle_magic.process.kept.directory import all_kept, find
from truffle_magic.process.orphans import orphan_records

GATED = "until [ -e go ]; do sleep 0.01; done; echo done"
KEEP = f"from truffle_magic import shell; shell({GATED!r}, keep='train', bg=True)"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    yield
    for job in all_kept():
        job.end(0)


@pytest.mark.full
@pytest.mark.parametrize(("version", "flag"), [(7, "--bg"), (7, ""), (6, "--bg"), (6, "")])
def test_a_restart_spares_a_kept_job_and_lets_a_plain_one_save(start_kernel, version, flag):
    kernel = start_kernel(version)
    kernel.run(f"%%shell --bg --keep train\n{GATED}")
    saves = "until [ -e restarted ]; do sleep 0.05; done; sleep 1.5; echo saved"
    kernel.start(f"%%shell {flag}\ntrap '{saves}' INT; touch ready; sleep 300")
    wait_until(Path("ready").exists)
    kernel.restart()
    Path("restarted").touch()
    (plain,) = wait_until(lambda: [job for job in orphan_records() if job.exit])
    assert Path(plain.log_path).read_text().startswith("saved\n")
    Path("go").touch()
    assert (find("train").join().status, find("train").output()) == (0, "done\n")


@pytest.mark.full
def test_a_stop_of_the_call_that_started_it_spares_a_kept_job(start_kernel, model):
    model.reply(call("python", code=f"{KEEP}\nopen('up', 'w'); import time; time.sleep(300)"))
    kernel = start_kernel()
    cell = kernel.start("%%agent\nGo")
    wait_until(Path("up").exists)
    kernel.interrupt()
    cell.wait()
    Path("go").touch()
    assert str(find("train").join()) == "exit status 0"
