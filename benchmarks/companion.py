"""The page with the companion, beside the same page without it."""

import shutil
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from benchmarks.agent import WATCH_FRAMES
from benchmarks.bench import medians
from benchmarks.rows import KB, Row, at_most, times
from tests.support.lab import Browser, Lab, find_chromium
from tests.support.lab_server import LabServer

LOAD = "%load_ext truffle_magic"
EXTENSIONS = Path(sys.prefix, "share/jupyter/labextensions")
LINE_A_SECOND = "%%shell --bg\nwhile :; do echo step $((++n)) loss 0.$RANDOM; sleep 1; done"
WITHOUT = "without the companion"
# From the first cell's showing to a Stop button and the command's last line, in the page's time.
WATCH_FOR_LIFE = """new MutationObserver(() => {
    if (document.querySelector(".jp-Notebook .jp-Cell")) window.shownAt ??= performance.now();
    const output = document.querySelector(".jp-OutputArea:has(button.truffle-stop)");
    if (output?.textContent.includes("part2")) window.liveAt ??= performance.now();
}).observe(document, { childList: true, subtree: true })"""


def measure(bench):
    if not find_chromium():
        return
    (bundle,) = (EXTENSIONS / "truffle_magic/static").iterdir()
    yield Row("the companion's bundle", bundle.stat().st_size, must=at_most(60 * KB), unit="B")
    servers = [_server(bench, "with"), _server(bench, "without", "truffle_magic")]
    with closing(Browser()) as browser, browser.new_context() as context:
        ours, plain = medians(11, *(partial(_start, context, server) for server in servers))
        yield Row("JupyterLab's start", ours, WITHOUT, plain, times(1.03))
        labs = [Lab(server, context, bench.folder) for server in servers]
        yield from _reloads(labs[0])
        (cpu, pause), (plain_cpu, plain_pause) = map(_thirty_jobs, labs)
    work = "30 live jobs"
    yield Row(f"{work}, kernel's CPU in a second", cpu, WITHOUT, plain_cpu, at_most(0.05))
    yield Row(f"{work}, longest pause while typing", pause, WITHOUT, plain_pause, at_most(0.1))


def _server(bench, name, *left_out):
    (home := bench.folder / name).mkdir()
    shutil.copytree(EXTENSIONS, home / "extensions", ignore=shutil.ignore_patterns(*left_out))
    arguments = [f"--LabApp.labextensions_path={home / 'extensions'}"]
    return bench.enter_context(closing(LabServer(bench.folder, home, {}, arguments=arguments)))


def _start(context, server):
    with closing(context.new_page()) as page:
        page.goto(f"{server.url}lab?token={server.token}")
        page.wait_for_function("() => window.jupyterapp")
        return page.evaluate("async () => (await jupyterapp.restored, performance.now() / 1000)")


def _reloads(lab):
    floods = {"1 s": "for n in {1..10}; do echo $n; sleep 0.1; done", "1 GB": "seq 115000000"}
    notebooks = []
    for name, flood in floods.items():
        cells = [LOAD, f"%%shell\n{flood}; echo part$((1+1)); sleep 600"]
        notebooks.append(notebook := lab.open(cells, name=name.replace(" ", "")))
        notebook.run_all()
        notebook.output(1).get_by_text("part2").wait_for()
        notebook.page.add_init_script(WATCH_FOR_LIFE)
    (soon, _), (late, sent) = medians(5, *(partial(_reload, each) for each in notebooks))
    for notebook in notebooks:
        notebook.page.close()
    lab.server.shut_down_kernels()
    work = "reload to a live cell"
    yield Row(f"{work}, after 1 s", soon)
    yield Row(f"{work}, after 1 GB", late, "after 1 s", soon, times(1.25))
    yield Row(f"{work}, after 1 GB, bytes sent", sent, must=at_most(200 * KB), unit="B")


def _reload(notebook):
    sizes, page = [], notebook.page

    def count(socket):
        socket.on("framereceived", lambda frame: sizes.append(len(frame)))

    page.on("websocket", count)
    notebook.reload()
    page.wait_for_function("() => window.liveAt")
    page.remove_listener("websocket", count)
    return page.evaluate("(liveAt - shownAt) / 1000"), sum(sizes)


def _thirty_jobs(lab):
    notebook = lab.open(["", f"{LOAD}\nimport os; print(os.getpid())", *[LINE_A_SECOND] * 30])
    notebook.run_all()
    notebook.wait_idle()
    pid = notebook.evaluate("+panel.model.cells.get(1).outputs.get(0).toJSON().text")
    kernel = psutil.Process(pid)
    notebook.evaluate("panel.content.scrollToItem(0)")
    notebook.cell(0).locator(".cm-content").click()
    notebook.page.wait_for_timeout(3000)
    notebook.page.evaluate(WATCH_FRAMES)
    began, used = time.monotonic(), sum(kernel.cpu_times()[:2])
    notebook.page.keyboard.type("# the quick brown fox jumps over the lazy dog " * 3, delay=80)
    share = (sum(kernel.cpu_times()[:2]) - used) / (time.monotonic() - began)
    pause = notebook.page.evaluate("longestPause()") / 1000
    notebook.page.close()
    lab.server.shut_down_kernels()
    return share, pause
