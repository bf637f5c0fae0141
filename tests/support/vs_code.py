"""A real kernel, driven as VS Code's Jupyter extension drives one that it has started itself.

This is an imitation. The facts are from src/kernels/ in microsoft/vscode-jupyter at 3d24702,
and each is marked with its file.
"""

import contextlib
import os
import signal
import time
import uuid
from urllib.parse import quote

import psutil

from tests.support.kernel import Kernel


class VSCodeKernel(Kernel):
    # raw/launcher/kernelProcess.node.ts
    CONNECTION_FILE = f"kernel-v3{os.urandom(20).hex()}.json"

    def __init__(self, notebook, env=None, version=7):
        self.notebook = notebook
        super().__init__(version, env, cwd=notebook.parent)
        self.run_silently(f"__vsc_ipynb_file__ = {str(notebook)!r}")  # kernel.ts

    def uri(self, handle):
        """A cell's handle is its index when the notebook was opened, or counts on from there.

        The fragment is that of `generate`, in notebookDocumentService.ts of microsoft/vscode.
        """
        digits = str(handle) if handle < 7 else f"{handle // 7}{handle % 7}"
        fragment = f"{'WX'[len(digits) - 1]}{digits}sZmlsZQ=="
        return f"vscode-notebook-cell:{quote(str(self.notebook))}#{quote(fragment)}"

    def start(self, code, cell_id=None, allow_stdin=True, **options):
        """execution/cellExecution.ts sends the URI, and no id of the file's or `deletedCells`."""
        uri = self.uri(cell_id) if isinstance(cell_id, int) else f"{self.uri(48)}{uuid.uuid4().hex}"
        return super().start(code, uri, allow_stdin, **{"stop_on_error": False, **options})

    def interrupt(self):
        """raw/launcher/kernelProcess.node.ts signals each descendant, and then the kernel."""
        pressed_at = time.perf_counter()
        for process in [*self.children(), psutil.Process(self.pid)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGINT)
        return pressed_at


def redraws(cell):
    """The updates on which execution/cellExecutionMessageHandler.ts replaces all of its outputs.

    Those are the ones that change the metadata, and not the number of MIME types.
    """
    shown, found = {}, []
    for message in cell.messages:
        content = message["content"]
        if name := (content.get("transient") or {}).get("display_id"):
            before = shown.setdefault(name, content)
            is_as_long = len(before["data"]) == len(content["data"])
            if is_as_long and before["metadata"] != content["metadata"]:
                found.append(content)
            else:
                content = content | {"metadata": before["metadata"]}
            shown[name] = content
    return found
