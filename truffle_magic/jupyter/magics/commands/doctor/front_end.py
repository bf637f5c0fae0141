"""The checks of Jupyter itself: the kernel, its kernelspec, the widgets and the companion."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import IPython
import psutil
from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
from jupyter_core.paths import jupyter_path
from traitlets import TraitError

from truffle_magic.compat.ipykernel import hears_clicks, kernel_of
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.companion.page import NoAnswer
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.jupyter.views.run_cache import PROTOCOL

_WIDGET_MANAGER = "labextensions/@jupyter-widgets/jupyterlab-manager"
_COMPANION = "labextensions/truffle_magic"
_KERNELSPEC = "kernels/truffle"
_LOADS_US = "--ext=truffle_magic"


class Absent(TruffleError):
    """An optional part is not in use, which is no fault."""


def check_kernel(session: Session) -> str:
    versions = f"IPython {IPython.__version__}"
    if kernel := kernel_of(session.shell):
        import ipykernel

        versions = f"ipykernel {ipykernel.__version__}, {versions}"  # type: ignore[attr-defined]
    if not session.awaits_cells:
        raise Absent(f"{versions}. Your async tasks pause during %%agent. Run %autoawait asyncio.")
    if kernel is None:
        button = "Ctrl-C stops a cell"
    elif hears_clicks(kernel):
        button = "Stop is a widget"
    elif front_end := Origin(session.shell).other_front_end:
        button = f"{front_end}'s own interrupt button stops a cell, and %truffle stop a job"
    else:
        button = "Stop is an HTML button, for JupyterLab and Notebook 7; ipykernel 7 gives a widget"
    return f"{versions}, %autoawait asyncio. {button}."


def check_widgets(session: Session) -> str:
    kernel = kernel_of(session.shell)
    if not (hears_clicks(kernel) and Origin(session.shell).has_a_user):
        return "not used in this session."
    try:
        import ipywidgets
    except ImportError as error:
        raise TruffleError(f"{one_line(str(error))}. Install ipywidgets 8.") from None
    if prefix := _jupyterlab_without(_WIDGET_MANAGER):
        raise TruffleError(
            f"JupyterLab cannot draw Stop. Install jupyterlab_widgets in {prefix}, and restart it."
        )
    return f"ipywidgets {ipywidgets.__version__}. If no Stop shows, the interrupt button works too."


def check_kernelspec(session: Session) -> str:
    mend = "run %truffle install-kernel."
    try:
        spec = KernelSpecManager().get_kernel_spec("truffle")
    except NoSuchKernel:
        raise Absent(f"not registered. For a kernel that loads Truffle itself, {mend}") from None
    except (OSError, ValueError, TypeError, TraitError) as error:
        cause = one_line(str(error), 100)
        raise TruffleError(f"it cannot be read ({cause}). To replace it, {mend}") from None
    folder, python = spec.resource_dir, next(iter(spec.argv), "")
    if os.path.isabs(python) and not os.path.isfile(python):
        raise TruffleError(f"{folder} starts {python}, which is gone. To replace it, {mend}")
    if _LOADS_US not in spec.argv or spec.interrupt_mode != "message":
        raise TruffleError(f"{folder} is from another version, or was edited. To renew it, {mend}")
    if _LOADS_US in sys.argv:
        return f"{folder} is sound, and this kernel loaded Truffle at its start."
    if prefix := _jupyterlab_without(_KERNELSPEC):
        raise Absent(f"the JupyterLab in {prefix} does not list it. To add it, {mend}")
    if os.path.isabs(python) and os.path.dirname(python) != os.path.dirname(sys.executable):
        raise Absent(f"{folder} starts {python}. To have it start this Python, {mend}")
    return f"{folder} is sound. To use it, choose the kernel {spec.display_name}."


def check_companion(session: Session) -> str:
    origin = Origin(session.shell)
    if page := session.pages.current():
        try:
            shown = call_stoppably(page.read)
        except NoAnswer:
            raise TruffleError("the page does not answer. Reload it.") from None
        return f"the page answered, and shows {plural(len(shown.cells), 'cell')}."
    if "truffle_page" in (origin.request.get("metadata") or {}):
        raise TruffleError(
            f"the page does not speak this kernel's protocol, {PROTOCOL}. Install the same version "
            "of truffle_magic for JupyterLab and the kernel, and restart both."
        )
    if not (origin.kernel and origin.has_a_user):
        raise Absent("not used in this session.")
    if origin.other_front_end:
        raise Absent(
            f"{origin.other_front_end} cannot run it. So the agent does not see edits that are "
            "neither saved nor run, only offers its changes to cells, and cannot ask from a job."
        )
    loss = "not in this page, so a running cell will not follow a reload."
    if prefix := _jupyterlab_without(_COMPANION):
        raise Absent(f"{loss} Install truffle_magic in {prefix} too, and reload the page.")
    raise Absent(f"{loss} In JupyterLab 4, install the same version for the server, and reload.")


def _jupyterlab_without(part: str) -> Path | None:
    """The server often has an environment of its own, and looks for its parts there."""
    with suppress(KeyError, ValueError, IndexError, psutil.Error):
        prefix = Path(psutil.Process(int(os.environ["JPY_PARENT_PID"])).cmdline()[0]).parent.parent
        data = prefix / "share" / "jupyter"
        shared = [path for path in map(Path, jupyter_path()) if not path.is_relative_to(sys.prefix)]
        found = any((path / part).is_dir() for path in [data, *shared])
        if prefix.is_absolute() and (data / "lab").is_dir() and not found:
            return prefix
    return None
