"""The turn of an ``%%agent -m acp:NAME`` cell, in which another agent takes our loop's place."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from truffle_magic.agent.run import Answer
from truffle_magic.agent.turn import stoppable
from truffle_magic.bridge.acp.agents import Agent, agent_named
from truffle_magic.bridge.tool_server import require_sdk
from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice, Status
from truffle_magic.core.offload import slow_import
from truffle_magic.core.tool import Call, Intent
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.turn import AgentTurn
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.scope import Scope

if TYPE_CHECKING:
    from truffle_magic.bridge.acp.client import AcpClient
    from truffle_magic.bridge.acp.connection import Connection
    from truffle_magic.bridge.acp.prompt_turn import PromptTurn

_OWN_TOOLS, _OWN_MODEL = "runs its own tools", "calls its own model"
_CANNOT_HOLD = {
    **dict.fromkeys(["read_only", "tools", "ask", "on"], _OWN_TOOLS),
    **dict.fromkeys(["max_requests", "max_tokens", "max_cost"], _OWN_MODEL),
    **dict.fromkeys(["allowed_endpoints", "kind"], _OWN_MODEL),
    "bg": "needs the kernel for its tools",
}
"""Flags and settings, by name, and why."""
_UNUSED = ("model_settings", "context_window", "mcp_servers", "max_retries", "stall_timeout")


class AcpTurn(AgentTurn):
    _when_it_reads = "once it has answered"

    def __init__(
        self, session: Session, flags: Namespace, scope: Scope, view: CellView, name: str
    ) -> None:
        self._agent = agent_named(name, session.settings.acp_agents)
        _refuse_what_cannot_hold(session, flags, str(self._agent))
        require_sdk(str(self._agent))
        super().__init__(session, flags, scope, view)
        self._has_a_user = view.publisher.has_a_user
        self._run.tools = self._lent_tools()
        self._run.secrets = Secrets.from_environment(self._agent.own_env)
        self._guard.skipped += self._agent.state
        self._left: list[int] = []
        self._connection: Connection | None = None

    async def take(self, prompt: str) -> object:
        run = self._run
        async with self._guarded(prompt), stoppable(run, self._emit):
            client_class, turn_class = await _heavy_parts()
            client = self._client(client_class)
            notebook = await self._follow_page()
            if client.known != [turn.id for turn in self._conversation.turns]:
                self._chat.context.forget()
            async with self._in_conversation(prompt, notebook) as lead, self._hosting(client):
                turn = turn_class(client, run, self._conversation, self._emit, self._ask)
                return await turn.answer(*lead, prompt)

    def _client(self, client_class: type[AcpClient]) -> AcpClient:
        clients, agent = self._chat.acp_clients, self._agent
        if client := clients.get(agent.name):
            if client.agent == agent:
                return client
            client.close()
        clients[agent.name] = client_class(agent)
        return clients[agent.name]

    @asynccontextmanager
    async def _hosting(self, client: AcpClient) -> AsyncIterator[None]:
        """To the guard, the whole turn is one command: an agent need not report what it runs."""
        run, guard = self._run, self._guard
        guard.bystanders -= client.own_pids
        if client.connection:
            guard.claim(client.connection.command.pid)
        if client.hand_over:
            await client.hand_over()
        call = Call(confirm=self._confirm, seen=self._conversation.seen)
        try:
            async with guard.watching(Intent(runs_command=True), call):
                self._emit(Status(f"Starting {self._agent}"))
                fence = None if self._agent.has_sandbox else guard.fence.writable()
                earlier = self._conversation.turns[:-1]
                self._connection = connection = await client.open(run, earlier, fence)
                guard.claim(pid := connection.command.pid)
                if (terms := _terms(self._session, self._agent)) != client.terms:
                    client.terms = terms
                    self._emit(Notice(terms))
                before = connection.processes()
                try:
                    yield
                finally:
                    if connection.is_open:
                        self._left = [process.pid for process in connection.processes() - before]
                    client.hand_over = partial(guard.disclaim, pid, self._left)
        except (Aborted, TruffleError) as error:
            run.signal.abort(error.reason if isinstance(error, Aborted) else error)
            if isinstance(run.signal.reason, TruffleError):
                raise run.signal.reason from None  # So that a turn with no reply is taken out.
            raise

    def _report(self, prompt: str, files_are_known: bool) -> None:
        for note in self._connection.notes if self._connection else ():
            self._emit(Notice(note))
        super()._report(prompt, files_are_known)

    def _was_cut_short(self) -> bool:
        """A fault ends the agent as a stop does, but its own line says enough."""
        return super()._was_cut_short() and not isinstance(self._run.signal.reason, TruffleError)

    def _left_running(self) -> list[int]:
        return super()._left_running() + self._left

    async def _ask(self, tool_name: str) -> Answer:
        if self._has_a_user:
            return await self._approval.ask(tool_name)
        self._emit(Notice(f"{self._agent} asked for a yes, and there is no one to ask here."))
        return False

    async def _confirm(self, question: str, cause: str, cure: str) -> None:
        if await self._approval.confirm(question) is not True:
            raise TruffleError(f"{self._agent} was not started: {cause}. To run it, {cure}.")


def _refuse_what_cannot_hold(session: Session, flags: Namespace, agent: str) -> None:
    for name, why in _CANNOT_HOLD.items():
        if (value := getattr(flags, name, None)) is not None and value is not False:
            flag = "--as" if name == "kind" else f"--{name.replace('_', '-')}"
            raise TruffleError(
                f"{agent} {why}, so {flag} cannot hold for it. Leave that out, or name a model."
            )
        if _is_set(session, name):
            usual = session.settings.trait_defaults(name)
            raise TruffleError(
                f"{agent} {why}, so Truffle.{name} cannot hold for it. "
                f"Run %config Truffle.{name} = {usual}, or name a model."
            )
    if mode := session.chat.record_replay:
        raise TruffleError(
            f"{agent} {_OWN_MODEL}, so its turns cannot be recorded or replayed. "
            f"Run %truffle {'replay' if mode.replays else 'record'} off, or name a model."
        )


def _terms(session: Session, agent: Agent) -> str:
    unused = ", ".join(f"Truffle.{name}" for name in _UNUSED if _is_set(session, name))
    return (
        f"{agent} uses its own login, model and permissions, with no budget of ours. "
        "Secrets in what it reads by itself reach its model unmasked."
        + (" Its own sandbox takes the place of our fence." if agent.has_sandbox else "")
        + (f" It does not use {unused}." if unused else "")
    )


def _is_set(session: Session, name: str) -> bool:
    settings = session.settings
    return settings.has_trait(name) and getattr(settings, name) != settings.trait_defaults(name)


@slow_import
def _heavy_parts() -> tuple[type[AcpClient], type[PromptTurn]]:
    from truffle_magic.bridge.acp.client import AcpClient
    from truffle_magic.bridge.acp.prompt_turn import PromptTurn

    return AcpClient, PromptTurn
