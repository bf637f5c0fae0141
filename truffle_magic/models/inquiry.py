"""Asks a server what it is, and how large a model's window is. No failure gets out of here."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import anyio
import httpx2

from truffle_magic.models import servers
from truffle_magic.models.servers import Lookup, Server

_PATIENCE = 2.0
_LEAST_WINDOW = 256
_ONCE = {"max_retries": 0, "follow_redirects": False}


@dataclass
class Told:
    server: Server
    tokens: int | None = None
    is_unloaded: bool = False
    is_unanswered: bool = False
    """The server was too busy or too slow, so it may tell another time."""


class Inquiry:
    """It goes through the model's own SDK client, and so by the same key, proxy and address."""

    def __init__(self, sdk: Any, model_name: str) -> None:
        self._sdk, self._model_name = sdk, model_name
        # Anthropic's address is the only one that leaves the version out.
        self._api = sdk.base_url.join("./" if hasattr(sdk, "chat") else "v1/")
        self._answers: dict[str, Any] = {}
        self._was_busy = False

    async def ask(self, server: Server) -> Told:
        self._answers, self._was_busy, told = {}, False, Told(server)
        with anyio.move_on_after(_PATIENCE) as patience:
            if server is servers.COMPATIBLE:
                told = await self._recognise() or told
            else:
                told = await self._look_up(server) or told
        told.is_unanswered = told.tokens is None and (self._was_busy or patience.cancelled_caught)
        return told

    async def load(self, server: Server) -> None:
        with suppress(Exception):  # The request that follows meets the same fault, and explains it.
            body = {"model": self._model_name, "stream": False}
            address = str(self._api.join(server.loads_at))
            await self._sdk.post(address, cast_to=httpx2.Response, body=body, options=_ONCE)

    async def _recognise(self) -> Told | None:
        entries = _entries(await self._get(servers.LISTING), servers.LISTING) or []
        own = self._own_entry(entries)
        owners = [entry.get("owned_by") for entry in ([own] if own else entries)]
        for server in servers.SERVERS:
            if server.owner and server.owner in owners and (told := await self._look_up(server)):
                return told
        if tokens := _figure(own, servers.LISTING):
            return Told(servers.COMPATIBLE, tokens)
        # Ollama, for one, names whoever published the model as its owner.
        self_hosted = [server for server in servers.SERVERS if server.to_raise_window]
        for server in self_hosted if self._api.path.endswith("/v1/") else ():
            told = None if self._was_busy else await self._look_up(server)
            if told and (told.tokens or server.loads_at):
                return told
        return None

    async def _look_up(self, server: Server) -> Told | None:
        """None if the answer is not one that this server would give."""
        if (lookup := server.window) is None:
            return None
        answer = await self._get(lookup)
        if not lookup.listed_under:
            return Told(server, tokens) if (tokens := _figure(answer, lookup)) else None
        if (entries := _entries(answer, lookup)) is None:
            return None
        own = self._own_entry(entries)
        return Told(server, _figure(own, lookup), is_unloaded=own is None)

    async def _get(self, lookup: Lookup) -> Any:
        if lookup.path not in self._answers:
            self._answers[lookup.path] = None
            try:
                self._answers[lookup.path] = (await self._send(lookup)).json()
            except (ValueError, RecursionError):
                pass
            except Exception as error:  # Each SDK has errors of its own.
                self._was_busy |= getattr(error, "status_code", None) in (None, 429, 502, 503, 504)
        return self._answers[lookup.path]

    async def _send(self, lookup: Lookup) -> Any:
        name = quote(self._model_name.removeprefix("models/"), safe="")
        address, headers = self._api.join(lookup.path.format(model=name)), {}
        if lookup.key_header:
            from openai import Omit

            headers = {"Authorization": Omit(), lookup.key_header: self._sdk.api_key}
        options = {**_ONCE, "headers": headers, "params": dict(address.params)}
        bare = str(address.copy_with(query=None))
        return await self._sdk.get(bare, cast_to=httpx2.Response, options=options)

    def _own_entry(self, entries: list[dict[str, Any]]) -> dict[str, Any] | None:
        named = {str(entry.get("id") or entry.get("name")).lower(): entry for entry in entries}
        name = self._model_name.lower()
        # As Ollama, Gemini and OpenRouter list it. The last leaves out a variant such as :nitro.
        spellings = (name, f"{name}:latest", f"models/{name}", name.rpartition(":")[0])
        return next((named[spelling] for spelling in spellings if spelling in named), None)


def _entries(answer: Any, lookup: Lookup) -> list[dict[str, Any]] | None:
    listed = answer.get(lookup.listed_under) if isinstance(answer, dict) else None
    return [e for e in listed if isinstance(e, dict)] if isinstance(listed, list) else None


def _figure(entry: Any, lookup: Lookup) -> int | None:
    for field in lookup.fields:
        value = entry
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, int) and _LEAST_WINDOW <= value < 2**31:
            return value
    return None
