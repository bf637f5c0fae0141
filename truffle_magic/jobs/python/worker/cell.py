"""Runs a cell under IPython, and keeps what it displays.

Each display is a file, and a line of the output marks its place among the prints.
"""

import base64
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from . import CLEARED, DISPLAY, write_json


class Cell:
    def __init__(self, source: str, modules: list[str], out: str) -> None:
        self._source = source
        self.error: BaseException | None = None
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        config = Config({"HistoryManager": {"enabled": False}})
        self._shell: InteractiveShell = _Shell.instance(
            config=config, display_pub_class=_Displays, displayhook_class=_LastValue, cache_size=0
        )
        self._shell.display_pub.folder = out  # type: ignore[attr-defined]
        if "tqdm.notebook" in modules or "tqdm.notebook" in source:
            _draw_bars_as_text()

    def run(self) -> None:
        try:
            result = self._shell.run_cell(self._source)
            self.error = result.error_before_exec or result.error_in_exec
        except KeyboardInterrupt as error:  # Before the code began, or while a figure was drawn.
            self.error = error

    def variables(self) -> dict[str, Any]:
        shell = self._shell
        return {
            name: value
            for name, value in shell.user_ns.copy().items()
            if shell.user_ns_hidden.get(name, self) is not value
            if name.strip("_") and not name.endswith("__") and name != "_exit_code"
        }


class _Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """Figures are drawn inline, which needs no event loop."""

    def init_completer(self) -> None:
        """Nobody types here."""

    def init_virtualenv(self) -> None:
        """The job's Python has been chosen, whatever environment is active."""


class _Displays(DisplayPublisher):
    folder = ""
    _ids: tuple[str | None, ...] = ()
    _clear_is_due = False

    def publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        display_id = (options.get("transient") or {}).get("display_id")
        if options.get("update"):
            for number in (n for n, each in enumerate(self._ids, 1) if each == display_id):
                self._write(number, data, metadata)
            return
        if self._clear_is_due:
            self.clear_output()
        if data.keys() == {"text/plain"} and not display_id:
            print(data["text/plain"])
            return
        self._ids += (display_id,)
        self._write(len(self._ids), data, metadata)
        print(f"[{DISPLAY} {len(self._ids)}]", flush=True)

    def clear_output(self, wait: bool = False) -> None:
        """With `wait`, it may be a print that comes next, so only the displays wait."""
        if not self._clear_is_due:
            print(f"[{CLEARED}]", flush=True)
        self._clear_is_due = wait and bool(self._ids)
        if not self._clear_is_due:
            for number in range(1, len(self._ids) + 1):
                self._write(number, {}, None)
            self._ids = ()

    def _write(self, number: int, data: dict[str, Any], metadata: Any) -> None:
        data = {
            kind: base64.b64encode(each).decode() if isinstance(each, bytes) else each
            for kind, each in data.items()
        }
        try:
            path = os.path.join(self.folder, f"{DISPLAY}-{number}.json")
            write_json(path, {"data": data, "metadata": metadata})
        except OSError as error:  # The work matters more than its figure.
            print(f"A display is left out: {error.strerror}.", file=sys.stderr)


class _LastValue(DisplayHook):
    def quiet(self) -> bool:
        """IPython's own looks for the semicolon in the history, which is not kept here."""
        info = self.exec_result and self.exec_result.info
        return bool(info and info.raw_cell.rstrip().endswith(";"))

    def write_output_prompt(self) -> None:
        """There is no count to show."""

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.display_pub.publish(format_dict, md_dict)  # type: ignore[union-attr]


def _draw_bars_as_text() -> None:
    """A widget needs a kernel."""
    with suppress(ImportError):
        tqdm, bars = import_module("tqdm"), import_module("tqdm.notebook")
        plain = {"tqdm": tqdm.tqdm, "tqdm_notebook": tqdm.tqdm}
        vars(bars).update(plain, trange=tqdm.trange, tnrange=tqdm.trange)
