"""Commands under the real ways in which a kernel ends, or a call is stopped."""

from pathlib import Path

import pytest

from tests.support.model import call
from tests.support.waiting import wait_until
from truffle_magic.process.former import former_jobs
from truffle_magic.process.kept import all_kept, find

GATED = "until [ -e go ]; do sleep 0.01; done; echo done"
KEEP = f"from truffle_magic.process import kept; kept.start_or_attach('train', {GATED!r})"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    yield
    for job in all_kept():
        job.end(0)


@pytest.mark.parametrize("version", [7, pytest.param(6, marks=pytest.mark.full)])
def test_a_shutdown_spares_a_kept_job_and_lets_a_plain_one_save(start_kernel, version):
    kernel = start_kernel(version)
    saves = "trap 'sleep 1.5; echo saved' INT; touch ready; sleep 300"
    kernel.run_silently(
        f"{KEEP}\nfrom truffle_magic.process.command import Command\n"
        f"Command({saves!r}, log_name='1')"
    )
    wait_until(Path("ready").exists)
    kernel.shutdown(now=False)
    (plain,) = wait_until(lambda: [job for job in former_jobs() if job.exit])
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
