"""Under the `truffle` kernelspec, an interrupt reaches the running cell and no bystander."""

import json

import psutil
import pytest

from tests.support.kernel import Kernel
from tests.support.kernelspec import AS_TRUFFLE
from tests.support.waiting import wait_until

SERVER = "import os, re, subprocess, time\nserver = subprocess.Popen(['sleep', '300'])"
UP = "touch up; exec sleep 300"
HOLD_GIL = "open('up', 'w').close(); re.match('(a+)+$', 'a' * 60 + 'b')"
CELLS = {
    "python": "open('up', 'w').close(); time.sleep(300)",
    "await": "import asyncio; open('up', 'w').close(); await asyncio.sleep(300)",
    "bang": f"!{UP}",
    "capture": f"x = !{UP}",
    "bash": f"%%bash\nsh -c '{UP}'; sleep 300",
    "os.system": f"os.system('{UP}')",
    "waits for its child": f"p = subprocess.Popen('{UP}', shell=True)\n"
    "try: time.sleep(300)\nfinally: p.wait()",
    "gil": HOLD_GIL,
    "shell": f"%%shell\n{UP}",
}


@pytest.fixture(scope="module", params=[7, pytest.param(6, marks=pytest.mark.full)])
def truffle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolbar")
    with Kernel(request.param, load=False, args=[AS_TRUFFLE], cwd=folder) as kernel:
        kernel.up = folder / "up"
        kernel.run(SERVER)
        yield kernel


def interrupt(kernel, code):
    kernel.up.unlink(missing_ok=True)
    cell = kernel.start(code)
    wait_until(kernel.up.exists)
    if code == HOLD_GIL:  # Not in the instant before, when half of the message could be read.
        process = psutil.Process(kernel.pid)
        busy = process.cpu_times().user + 0.1
        wait_until(lambda: process.cpu_times().user > busy, "the match to be under way")
    kernel.interrupt()
    return cell.wait()


def sleepers(kernel):
    return [each.pid for each in kernel.children() if each.name() == "sleep"]


@pytest.mark.parametrize("all_cells", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", CELLS)
def test_interrupt_ends_the_cell_and_spares_an_earlier_server(truffle, name, all_cells):
    truffle.run(f"%config Truffle.all_cells = {all_cells}")
    interrupt(truffle, CELLS[name])
    wait_until(lambda: sleepers(truffle) == [truffle.value("server.pid")])


def test_interrupt_ends_a_wait_for_input_and_does_nothing_when_idle(truffle):
    cell = truffle.start("input('Name?')")
    cell.wait_for_input()
    truffle.interrupt()
    assert cell.wait().error.startswith("KeyboardInterrupt")
    assert truffle.request("control", "interrupt_request") == {"status": "ok"}
    assert truffle.value("server.poll()") is None


def test_server_of_the_cell_just_before_is_spared_and_so_are_its_new_children(truffle):
    truffle.run("%config Truffle.all_cells = False")
    script = "read go; sh -c 'touch up; read go'; echo $?"
    truffle.start(f"p = subprocess.Popen({script!r}, shell=True, stdin=-1, stdout=-1, bufsize=0)")
    interrupt(truffle, "p.stdin.write(b'go\\n'); time.sleep(300)")
    assert truffle.value("p.communicate(b'go\\n')[0]") == b"0\n"


@pytest.mark.full
def test_dask_cluster_keeps_its_workers(truffle):
    start = "from distributed import Client\nc = Client(n_workers=1, dashboard_address=None)"
    assert truffle.run(start).status == "ok"
    workers = truffle.value("c.run(os.getpid)")
    interrupt(truffle, CELLS["python"])
    assert truffle.value("c.run(os.getpid)") == workers
    truffle.run("c.shutdown()")


@pytest.mark.full
def test_after_unloading_the_interrupt_is_jupyters_own(start_kernel, tmp_path):
    kernel = start_kernel(load=False, args=[AS_TRUFFLE])
    kernel.up = tmp_path / "up"
    kernel.run(f"{SERVER}\n%unload_ext truffle_magic")
    assert interrupt(kernel, HOLD_GIL).error.startswith("KeyboardInterrupt")
    assert kernel.value("server.wait()") == -2


@pytest.mark.full
def test_restart_still_ends_what_was_spared(start_kernel):
    kernel = start_kernel(load=False, args=[AS_TRUFFLE])
    orphan = "import os\nif pid := os.fork(): print(pid)\nelse: os.execlp('sleep', 'sleep', '300')"
    kernel.run(f"{SERVER}\np = subprocess.Popen(['python3', '-c', {orphan!r}], stdout=-1)")
    started = [psutil.Process(kernel.value("int(p.stdout.readline())")), *kernel.children()]
    kernel.restart()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, started)))


def test_installed_kernelspec_is_interrupted_by_message_too(kernel, tmp_path):
    kernel.run(f"%env JUPYTER_DATA_DIR={tmp_path}\n%truffle install-kernel")
    spec = json.loads((tmp_path / "kernels/truffle/kernel.json").read_text())
    assert (spec["interrupt_mode"], spec["env"]) == ("message", {"TRUFFLE_KERNELSPEC": "1"})
