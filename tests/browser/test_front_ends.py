"""Notebook 7, a page that cannot draw widgets, and a kernel behind a gateway."""

import re
import socket
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.kernel import kill_all
from tests.support.kernelspec import kernel_environment
from tests.support.model import call
from tests.support.waiting import wait_until

CELLS = ["%load_ext truffle_magic", "%%agent\nGo"]

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def _busy_call(model):
    model.reply(call("python", code="print('part', 2)\nwhile True: pass"))


def stop_by_button(output):
    expect(output).to_contain_text("part 2")
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("Operation aborted")
    expect(output).to_contain_text("[interrupted]")


def test_without_the_widget_front_end_the_cell_reads_well_and_stops(start_lab):
    notebook = start_lab(without=["@jupyter-widgets/jupyterlab-manager", "truffle_magic"]).open(
        CELLS
    )
    notebook.run_all()
    output = notebook.output(1)
    expect(output).to_contain_text("part 2")
    expect(output.get_by_role("button", name="Stop")).to_have_count(0)
    expect(output).to_contain_text(re.compile(r"^\s*Running python"), use_inner_text=True)
    notebook.interrupt()
    expect(output).to_contain_text("Operation aborted")


@pytest.fixture
def gateway(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["ip=127.0.0.1", f"port={port}", "port_retries=0", "auth_token=gate"]
    arguments = [f"--KernelGatewayApp.{option}" for option in options]
    arguments += ["--JupyterWebsocketPersonality.list_kernels=True"]
    process = subprocess.Popen(
        [sys.executable, "-m", "kernel_gateway", *arguments],
        env=kernel_environment({}),
        cwd=tmp_path,
    )
    watched = psutil.Process(process.pid)
    try:
        wait_until(lambda: any(c.status == "LISTEN" for c in watched.net_connections()))
        yield [f"--gateway-url=http://127.0.0.1:{port}", "--GatewayClient.auth_token=gate"], watched
    finally:
        kill_all([*watched.children(recursive=True), watched])
        process.wait()


def test_kernel_behind_a_gateway(gateway, start_lab, model):
    arguments, process = gateway
    model.reply(call("bash", command="echo part $((1 + 2)); sleep 300"))
    # A gateway passes on none of its environment.
    set_up = f"{CELLS[0]}\nimport os; os.environ.update({model.env})"
    notebook = start_lab(arguments=arguments).open([set_up, CELLS[1], "%%agent\nAgain"])
    notebook.run_all()
    stop_by_button(notebook.output(1))
    notebook.wait_idle()
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("part 3")
    notebook.interrupt()
    expect(notebook.output(2)).to_contain_text("Operation aborted")
    assert len(process.children(recursive=True)) == 1


def test_without_the_companion_a_cell_that_is_sent_again_stays_in_view(start_lab, tmp_path):
    shell = "%%shell\necho >> runs; echo part $((1 + 2)); until [ -e go ]; do sleep 0.01; done"
    notebook = start_lab(without=["truffle_magic"]).open([CELLS[0], shell])
    output = notebook.output(1)
    notebook.run(0)
    notebook.wait_idle()
    for _ in range(2):
        notebook.run(1)
        expect(output).to_contain_text("part 3")
        expect(output.get_by_role("button", name="Stop")).to_be_visible()
    (tmp_path / "go").touch()
    expect(output).to_contain_text("no second copy")
    assert (output.inner_text().count("part 3"), (tmp_path / "runs").read_text()) == (1, "\n")


@pytest.mark.parametrize("version", [7, 6])
def test_without_the_companion_stop_works_and_so_does_the_advice_after_a_reload(start_lab, version):
    shell = "%%shell\necho part $((1 + 2)); sleep 300"
    cells = [*CELLS, shell, "%truffle attach"]
    notebook = start_lab(without=["truffle_magic"]).open(cells, kernel=version)
    notebook.run(0)
    notebook.run(1)
    stop_by_button(notebook.output(1))
    notebook.wait_idle()
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("part 3")
    notebook.reload()
    notebook.interrupt()
    notebook.wait_idle()
    notebook.run(3)
    expect(notebook.output(3)).to_contain_text("part 3")
    expect(notebook.output(3)).to_contain_text("stopped, exit status")
