"""The other agents that are installed, and whether each is logged in."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.offload import slow_import
from truffle_magic.jupyter.session import Session
from truffle_magic.models.choice import acp_name
from truffle_magic.process.programs import find_program

from .front_end import Absent

if TYPE_CHECKING:
    from truffle_magic.bridge.acp.agents import Agent
    from truffle_magic.core.limits import Limits


def agents_to_check(session: Session) -> list[str]:
    """One that the user has set up or chosen is checked even if it is missing."""
    from truffle_magic.bridge.acp.agents import KNOWN

    found = [name for name, known in KNOWN.items() if find_program(known.argv[0])]
    return list(dict.fromkeys([*found, *_wanted(session)]))


def _wanted(session: Session) -> list[str]:
    chosen = filter(None, [acp_name(session.settings.model_in_force)])
    return [*session.settings.acp_agents, *chosen]


async def check_agent(session: Session, name: str) -> str:
    from truffle_magic.bridge.acp.agents import agent_named
    from truffle_magic.bridge.tool_server import require_sdk

    agent = agent_named(name, session.settings.acp_agents)
    require_sdk(str(agent))
    try:
        return await (await _check_login())(agent, session.settings.limits())
    except TruffleError as error:
        if name in _wanted(session):
            raise
        raise Absent(str(error)) from None


@slow_import
def _check_login() -> Callable[[Agent, Limits], Awaitable[str]]:
    from truffle_magic.bridge.acp.client import check_login

    return check_login
