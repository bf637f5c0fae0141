"""``%truffle doctor``: tries what a cell depends on, and names the way out of what fails."""

from collections.abc import Callable
from typing import Any

from truffle_magic.compat import ipython
from truffle_magic.compat.parts import losses
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Event, Notice
from truffle_magic.core.offload import slow_import
from truffle_magic.core.text import clean, one_line, plural
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.models.choice import acp_name, chosen_model, open_model

from . import files, front_end
from .agents import agents_to_check, check_agent
from .stop import check_stop

_PATIENCE = 60


def doctor(session: Session) -> None:
    _report("kernel", lambda: front_end.check_kernel(session))
    ipython.probe(session.shell)
    for loss in losses():
        print(f"– library: {loss} All else works.")
    for fault in session.settings.faults.values():
        print(f"✗ setting: {fault}")
    _report("kernelspec", lambda: front_end.check_kernelspec(session))
    _report("widgets", lambda: front_end.check_widgets(session))
    _report("companion", lambda: front_end.check_companion(session))
    _report("stop", lambda: run_stoppably(check_stop))
    _report("snapshots", lambda: files.check_snapshots(session))
    _report("undo", lambda: files.check_undo(session))
    _report("fence", lambda: files.check_fence(session))
    _report_mcp(session)
    _report_agents(session)
    if acp_name(session.settings.model_in_force) is None:
        _report("model", lambda: run_stoppably(lambda _: _check_model(session)))


def _report(subject: str, check: Callable[[], str]) -> None:
    """Printed as they come, since some take a while."""
    try:
        line = f"✓ {subject}: {check()}"
    except front_end.Absent as note:
        line = f"– {subject}: {note}"
    except TruffleError as error:
        line = f"✗ {subject}: {error}".replace("\n", "\n  ")
    print(clean(line), flush=True)


def _report_mcp(session: Session) -> None:
    """Through the connections that a cell would use, since a server may not run twice."""
    if not (servers := session.settings.mcp_servers):
        return
    events: list[Event] = []
    tools = run_stoppably(lambda _: session.chat.mcp.tools(servers, events.append))
    session.listed_tools = list(tools)
    faults = [event.text for event in events if isinstance(event, Notice)]
    for fault in faults:
        print(clean(f"✗ MCP: {fault.partition(' This cell runs without')[0]}"), flush=True)
    if tools:
        names = one_line(", ".join(tools), 200)
        print(f"✓ MCP: {plural(len(tools), 'tool')} listed: {names}", flush=True)
    elif not faults:
        print("✗ MCP: No server offers a tool. Check Truffle.mcp_servers.", flush=True)


def _report_agents(session: Session) -> None:
    def report(name: str) -> None:
        _report("agent", lambda: run_stoppably(lambda _: check_agent(session, name)))

    for name in agents_to_check(session):
        report(name)


async def _check_model(session: Session) -> str:
    shown: set[str] = set()

    def show(event: Event) -> None:
        """Such as a window that is too small, or the size of a download that is about to start."""
        if isinstance(event, Notice) and event.text not in shown:
            shown.add(event.text)
            print(clean(f"  {event.text}"), flush=True)

    settings = session.settings
    settings.check_guards()
    model = chosen_model(settings.model)
    limits = settings.limits(max_retries=0, stall_timeout=min(_PATIENCE, settings.stall_timeout))
    async with open_model(model, limits, show, **session.model_options()) as replier:
        round_trip = await _round_trip()
        passed = await round_trip(replier, getattr(model, "model_name", model), show)
        tokens = replier.context_window
    window = f"{tokens:,} tokens" if tokens else "unknown, so set Truffle.context_window"
    allowed = "any" if settings.allowed_endpoints is None else ", ".join(settings.allowed_endpoints)
    return f"{passed} Context window: {window}. Endpoints allowed: {allowed}."


@slow_import
def _round_trip() -> Any:
    from .round_trip import round_trip

    return round_trip
