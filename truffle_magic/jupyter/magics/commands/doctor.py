"""``%truffle doctor``: tries what a cell depends on, and names the way out of what fails."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
import IPython
import psutil
from jupyter_core.paths import jupyter_path

from truffle_magic.compat.ipykernel import hears_clicks, kernel_of
from truffle_magic.compat.parts import losses
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Event, Notice
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.view.origin import Origin
from truffle_magic.models.choice import chosen_model, open_model
from truffle_magic.models.replier import Request
from truffle_magic.process.command import Command
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import built_in_tools

_PATIENCE = 60
_WIDGET_MANAGER = "@jupyter-widgets/jupyterlab-manager"
_SLEEPER = """
import os, signal, sys, time
if sys.argv[1] == "deaf":
    signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGTERM, signal.SIG_IGN)
if sys.argv[1] == "detached" and hasattr(os, "setsid"):
    os.setsid()
os.write(1, b"pid %d\\n" % os.getpid())
time.sleep(120)
"""
_KINDS = ("plain", "deaf", "detached")
_TREE = f'for kind in {" ".join(_KINDS)}; do "$1" -IS -c "$2" $kind & done; wait'


def doctor(session: Session) -> str:
    # Printed as they come, since the model may take a while.
    print(_line("kernel", lambda: _kernel(session)))
    for subject, lines in (("library", losses()), ("setting", session.settings.faults.values())):
        for line in lines:
            print(f"✗ {subject}: {line}")
    print(_line("widgets", lambda: _widgets(session)))
    print(_line("stop", lambda: run_stoppably(_stop)), flush=True)
    return _line("model", lambda: run_stoppably(lambda _: _model(session)))


def _line(subject: str, check: Callable[[], str]) -> str:
    try:
        return f"✓ {subject}: {check()}"
    except TruffleError as error:
        return f"✗ {subject}: {error}"


def _kernel(session: Session) -> str:
    versions = f"IPython {IPython.__version__}"
    if kernel := kernel_of(session.shell):
        import ipykernel

        versions = f"ipykernel {ipykernel.__version__}, {versions}"  # type: ignore[attr-defined]
    if not session.awaits_cells:
        raise TruffleError(f"{versions}. %%agent cannot await. Run %autoawait asyncio.")
    if kernel is None:
        button = "Ctrl-C stops a cell"
    elif hears_clicks(kernel):
        button = "Stop is a widget"
    else:
        button = "Stop is an HTML button, for JupyterLab only; ipykernel 7 gives a widget"
    return f"{versions}, %autoawait asyncio. {button}."


def _widgets(session: Session) -> str:
    kernel = kernel_of(session.shell)
    if not (hears_clicks(kernel) and Origin(session.shell).has_a_user):
        return "not used in this session."
    try:
        import ipywidgets
    except ImportError as error:
        raise TruffleError(f"{one_line(str(error))}. Install ipywidgets 8.") from None
    if prefix := _jupyterlab_without_widgets():
        raise TruffleError(
            f"JupyterLab cannot draw Stop. Install jupyterlab_widgets in {prefix}, and restart it."
        )
    return f"ipywidgets {ipywidgets.__version__}. If no Stop shows, the interrupt button works too."


def _jupyterlab_without_widgets() -> Path | None:
    """The server often has an environment of its own, and that is where widgets are drawn from."""
    with suppress(KeyError, ValueError, IndexError, psutil.Error):
        prefix = Path(psutil.Process(int(os.environ["JPY_PARENT_PID"])).cmdline()[0]).parent.parent
        data = prefix / "share" / "jupyter"
        shared = [path for path in map(Path, jupyter_path()) if not path.is_relative_to(sys.prefix)]
        found = any((path / "labextensions" / _WIDGET_MANAGER).is_dir() for path in [data, *shared])
        if prefix.is_absolute() and (data / "lab").is_dir() and not found:
            return prefix
    return None


async def _stop(scope: Scope) -> str:
    command = Command(_TREE, timeout=_PATIENCE, args=[sys.executable, _SLEEPER])
    scope.add(command)
    try:
        tree = await _once_started(command)
    finally:
        pressed = time.perf_counter()
        command.end(_PATIENCE)
        await command.wait()
        command.discard_log()
    took = time.perf_counter() - pressed
    if survivors := [process for process in tree if _is_alive(process)]:
        for process in survivors:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        raise TruffleError(
            f"{len(survivors)} of {len(tree)} processes outlived a stop, and were then killed. "
            "Check with ps after you stop a cell on this system."
        )
    return f"a tree with a detached process and one that ignores signals ended in {took:.2f} s."


async def _once_started(command: Command) -> list[psutil.Process]:
    while command.exit is None:
        lines = command.output().splitlines()
        if len(pids := [line[4:] for line in lines if line.startswith("pid ")]) == len(_KINDS):
            return [psutil.Process(int(pid)) for pid in pids]
        await anyio.sleep(0.01)
    raise TruffleError(
        f"A test command did not run ({one_line(command.output(), 200) or 'no output'}). "
        "Check that bash works in a terminal."
    )


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def _model(session: Session) -> str:
    def show(event: Event) -> None:
        if isinstance(event, Notice):  # Such as the size of a download that is about to start.
            print(f"  {event.text}", flush=True)

    session.settings.check_guards()
    model = chosen_model(session.settings.model)
    patience = min(_PATIENCE, session.settings.stall_timeout)
    limits = session.settings.limits(max_retries=0, stall_timeout=patience)
    async with open_model(model, limits, show, **session.settings.model_options()) as replier:
        from truffle_magic.agent.history import user_message
        from truffle_magic.agent.schema import definition_of

        # With a tool, which never runs, since some servers refuse only requests that have one.
        tools = [definition_of(built_in_tools()["ls"])]
        asked = time.perf_counter()
        await replier.reply(Request("Be brief.", [user_message("Say ok.")], tools), show)
    name = getattr(model, "model_name", model)
    allowed = session.settings.allowed_endpoints
    scope = "any" if allowed is None else ", ".join(allowed)
    return f"{name} replied in {time.perf_counter() - asked:.1f} s. Endpoints allowed: {scope}."
