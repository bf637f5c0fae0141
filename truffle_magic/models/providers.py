"""Builds a pydantic-ai model from ``provider:name``. Slow at first, so call it off the loop."""

import functools
import inspect
import ipaddress
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import httpx2
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.text import one_line
from truffle_magic.models import ending, servers
from truffle_magic.secrets.masking import Secrets


def build_model(name: str, options: Mapping[str, Any]) -> tuple[Model, httpx2.AsyncClient | None]:
    """The model, and the HTTP client that the caller must close. `options` go to the provider."""
    kind, _, model_name = name.partition(":")
    if not kind or not model_name.strip():
        raise TruffleError(
            f"The model {name!r} is not of the form provider:name, "
            "such as anthropic:NAME, openai:NAME, ollama:NAME, local:FILE.gguf or acp:AGENT."
        )
    with _explained(kind):
        provider, client = _build_provider(kind, dict(options))
        if kind == "openai-chat":
            return _chat_model(model_name, provider, client), client
        return infer_model(name, lambda _: provider), client


def server_of(kind: str, address: str | None) -> servers.Server:
    return servers.at(kind, httpx2.URL(address or "").host)


def _chat_model(name: str, provider: Provider[Any], client: httpx2.AsyncClient | None) -> Model:
    """pydantic-ai takes whatever speaks Chat Completions for OpenAI itself."""
    from pydantic_ai.models.openai import OpenAIChatModel

    server = server_of("openai-chat", provider.base_url)
    if kind := server.better_kind:
        better = cast(Any, _provider_class(kind))(
            base_url=provider.base_url, api_key=provider.client.api_key, http_client=client
        )
        return infer_model(f"{kind}:{name}", lambda _: better)
    return OpenAIChatModel(name, provider=provider, profile=cast(Any, dict(server.profile)))


def key_variable(kind: str) -> str | None:
    """Where the provider looks for its key. None if it signs in some other way."""
    if kind.startswith("gateway/"):
        return "PYDANTIC_AI_GATEWAY_API_KEY"
    with _explained(kind):
        declared = _provider_class(kind).credential_env_vars
    return next(iter(declared), servers.of_kind(kind).key_variable)


def without_credentials(address: str) -> str:
    url = httpx2.URL(address).copy_with(userinfo=b"", query=None, fragment=None)
    return str(url).rstrip("/")


@contextmanager
def _explained(kind: str) -> Iterator[None]:
    try:
        yield
    except TruffleError:
        raise
    except ImportError as error:
        if extra := servers.of_kind(kind).extra:
            pip = advice(cell="%pip", script="pip")
            cause = f"the extra [{extra}]. Run {pip} install 'PATH/TO/CLONE[{extra}]', and restart"
        else:
            cause = f"a package that is missing. {one_line(str(error)).rstrip('.')}"
        raise TruffleError(f"The provider {kind} needs {cause}.") from None
    except Exception as error:  # Each SDK has errors of its own for a bad setting.
        words = Secrets.from_environment().mask(str(error))
        cause = servers.way_out_of(words) or one_line(words, 300)
        raise TruffleError(f"The provider {kind} cannot be set up. {cause}") from None


def _provider_class(kind: str) -> type[Provider[Any]]:
    try:
        return infer_provider_class(kind)
    except ValueError:
        raise TruffleError(
            f"There is no provider named {kind!r}. Use anthropic, openai, openai-chat "
            "(any compatible server), ollama, local, or another that pydantic-ai knows."
        ) from None


def _build_provider(
    kind: str, options: dict[str, Any]
) -> tuple[Provider[Any], httpx2.AsyncClient | None]:
    provider_class, server = _provider_class(kind), servers.of_kind(kind)
    takes = inspect.signature(provider_class).parameters.get("http_client")
    if takes is None or "httpx.AsyncClient" in str(takes.annotation) or "/" in kind:
        return infer_provider(kind), None
    if server.default_address and not os.environ.get(server.address_variable):
        options.setdefault("base_url", server.default_address)

    def build(*, proxies: bool) -> tuple[Provider[Any], httpx2.AsyncClient]:
        verify = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        # No time-out on reading: a stalled stream is noticed, for every model, further up.
        timeout = httpx2.Timeout(None, connect=10)
        client = ending.WatchedClient(verify=verify, trust_env=proxies, timeout=timeout)
        arguments = {**options, "http_client": client}
        try:
            return provider_class(**arguments), client
        except Exception as error:
            variable = key_variable(kind)
            if variable and variable in str(error) and not os.environ.get(variable):
                way_out = advice(
                    cell=f"Run %truffle login {kind}, or set {variable} before Jupyter starts.",
                    script=f"Set {variable}.",
                )
                raise TruffleError(f"There is no key for {kind}. {way_out}") from None
            raise

    provider, client = build(proxies=False)
    url = httpx2.URL(provider.base_url)
    if url.scheme not in ("http", "https") or not url.host:
        raise TruffleError(
            f"The address of {kind} is not a URL. Set its variable, such as OPENAI_BASE_URL, "
            "to the like of http://localhost:8000/v1."
        )
    return (provider, client) if is_this_machine(url.host) else build(proxies=True)


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified  # Servers print 0.0.0.0 as their own.


@functools.cache
def _trust(*certificate_settings: str | None) -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise TruffleError(
            f"The certificates cannot be read ({error.strerror}). Check SSL_CERT_FILE."
        ) from None
