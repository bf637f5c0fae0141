"""Real JupyterLab in Chromium."""

import asyncio
import contextlib
import shutil
import uuid
from pathlib import Path

import nbformat

from tests.support.lab_server import IPYKERNEL_6
from tests.support.waiting import DEADLINE

_THEMES = {"light": "JupyterLab Light", "dark": "JupyterLab Dark"}
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PANEL = "jupyterapp.shell.currentWidget"
# Returns whether the page is then as good as new.
_CLOSE_ALL = """() => {
    if (!window.jupyterapp) return false;
    for (const widget of [...jupyterapp.shell.widgets("main")]) widget.dispose();
    return !document.querySelector(".jp-Dialog") && document.body.dataset.jpThemeLight === "true";
}"""


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Browser:
    """Playwright marks its event loop as running in this thread for as long as it lives, and that
    would keep every later async test from starting its own. So the mark is set only during use.
    """

    def __init__(self):
        from playwright.sync_api import sync_playwright  # Not above: Wine runs without it.

        self._playwright = sync_playwright().start()
        self._loop = asyncio.get_running_loop()
        self._spare_page = None
        with self._in_use():
            chromium = self._playwright.chromium
            self._chromium = chromium.launch(executable_path=find_chromium(), args=_FLAGS)

    @contextlib.contextmanager
    def new_context(self):
        with self._in_use(), self._make_context() as context:
            yield context

    @contextlib.contextmanager
    def lend_page(self):
        """One page for test after test: loading JupyterLab costs more than most tests do."""
        with self._in_use():
            page, self._spare_page = self._spare_page or self._make_context().new_page(), None
            yield page
            if page.context.pages == [page] and page.evaluate(_CLOSE_ALL):
                self._spare_page = page
            else:
                page.context.close()

    def close(self):
        with self._in_use():
            self._chromium.close()
            self._playwright.stop()

    def _make_context(self):
        context = self._chromium.new_context()
        context.set_default_timeout(DEADLINE * 1000)
        return context

    @contextlib.contextmanager
    def _in_use(self):
        asyncio._set_running_loop(self._loop)
        try:
            yield
        finally:
            asyncio._set_running_loop(None)


class Lab:
    """Opens notebooks in `folder`, which is also their kernels' working folder.

    The first opens in `page`, if that is given, and each other in a page of its own.
    """

    def __init__(self, server, context, folder, page=None):
        self.server = server
        self.folder = folder
        self._context = context
        self._unused_page = page

    def open(self, cells, name="test.ipynb", kernel="python3", **view):
        """`kernel` is a kernelspec's name, or ipykernel's version: 6 or 7."""
        kernel = {7: "python3", 6: IPYKERNEL_6}.get(kernel, kernel)
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells],
            metadata={"kernelspec": {"name": kernel, "display_name": kernel}},
        )
        path = self.folder / f"{name.removesuffix('.ipynb')}.ipynb"
        nbformat.write(notebook, path)
        return self.open_file(path, **view)

    def open_file(self, path, theme="light", width=1100, height=900):
        """A notebook from outside `folder` is copied there first, so that saving is harmless."""
        path = Path(path).resolve()
        if not path.is_relative_to(self.folder):
            path = Path(shutil.copy(path, self.folder))
        self.server.set("apputils-extension:themes", theme=_THEMES[theme])
        page = self._unused_page if self._unused_page and theme == "light" else self.new_page()
        self._unused_page = None
        page.set_viewport_size({"width": width, "height": height})
        return Notebook(self.server, page, path)

    def new_page(self):
        return self._context.new_page()


class Notebook:
    def __init__(self, server, page, path, idle=True):
        self.page = page
        self.path = path
        self._server = server
        if not page.url.startswith(server.url):
            self._load_application()
        self._open(with_kernel=True)
        if idle:
            self.wait_idle()

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def run(self, index):
        self.page.evaluate(f"index => {{ {_PANEL}.content.activeCellIndex = index }}", index)
        self._start("notebook:run-cell")

    def run_all(self):
        self._start("notebook:run-all-cells")

    def wait_idle(self):
        status = f"{_PANEL}.sessionContext.session?.kernel?.status"
        self.page.wait_for_function(f"() => !{_PANEL}.unfinishedRuns && {status} === 'idle'")

    def interrupt(self):
        self.page.locator(".jp-NotebookPanel-toolbar [data-jp-item-name=interrupt]").click()

    def save(self):
        self.page.evaluate(f"() => {_PANEL}.context.save()")
        return nbformat.read(self.path, as_version=4)

    def reload(self):
        """Load the page again, without saving. The kernel goes on, and may still be busy."""
        self._load_application()
        self._open(with_kernel=True)

    def close_and_reopen(self, meanwhile=lambda: None):
        """In the same page, without saving."""
        self.page.evaluate(f"() => {_PANEL}.dispose()")
        meanwhile()
        self._open(with_kernel=True)

    def second_tab(self):
        return Notebook(self._server, self.page.context.new_page(), self.path, idle=False)

    def restart(self):
        self.page.evaluate(f"() => {_PANEL}.sessionContext.restartKernel()")

    def evaluate(self, expression):
        """`panel` is the notebook's."""
        return self.page.evaluate(f"() => {{ const panel = {_PANEL}; return {expression} }}")

    def reopen_without_kernel(self):
        """End the kernel, and open the file as it was last saved in a fresh page."""
        self.page.goto("about:blank")
        self._server.shut_down_kernels()
        self._load_application()
        self._open(with_kernel=False)

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=_THEMES[theme])
        self.page.locator(f"body[data-jp-theme-name='{_THEMES[theme]}']").wait_for(state="attached")
        self._wait_for_splash()

    def screenshot(self, path, cell=None):
        (self.page if cell is None else self.cell(cell)).screenshot(path=path)

    def command(self, name, **arguments):
        """Run one of JupyterLab's commands to its end."""
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def _start(self, command):
        script = """name => {
            const panel = jupyterapp.shell.currentWidget;
            panel.unfinishedRuns = (panel.unfinishedRuns ?? 0) + 1;
            jupyterapp.commands.execute(name).finally(() => panel.unfinishedRuns--);
        }"""
        self.page.evaluate(script, command)

    def _load_application(self):
        page, server = self.page, self._server
        page.goto(f"{server.url}lab/workspaces/{uuid.uuid4().hex}?token={server.token}")
        page.wait_for_function("() => window.jupyterapp")
        page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")

    def _open(self, with_kernel):
        page, server = self.page, self._server
        self.command(
            "docmanager:open",
            path=self.path.relative_to(server.root).as_posix(),
            kernelPreference={"shouldStart": with_kernel, "canStart": with_kernel},
        )
        page.wait_for_function(f"() => {_PANEL}?.context?.isReady && {_PANEL}.isRevealed")
        if with_kernel:
            kernel = f"{_PANEL}.sessionContext.session?.kernel"
            page.wait_for_function(f"() => {kernel}?.connectionStatus === 'connected'")
        self._wait_for_splash()

    def _wait_for_splash(self):
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
