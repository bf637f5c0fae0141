"""Sorts a failed request: try again, make room, or tell the user why not."""

import json
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress

import httpx2
from pydantic_ai import exceptions

from truffle_magic.core.errors import TruffleError, advice, setting
from truffle_magic.core.text import one_line
from truffle_magic.models import servers
from truffle_magic.models.usage import Usage
from truffle_magic.secrets.masking import Secrets

# What compatible servers say, where pydantic-ai does not know the error as an overflow.
_OVERFLOW = re.compile(servers.any_of("overflow"), re.IGNORECASE)
# OpenAI's 429 for one request that is above the whole allowance for a minute. No wait helps.
_ABOVE_ALLOWANCE = "Request too large for"
_RETRIED_STATUSES = (408, 409, 429)
_BUSY_STATUSES = (429, 503, 529)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
CUT_SHORT = "The reply was cut short"


class Overflow(TruffleError):
    """The request is larger than the model takes."""


class RequestTooLong(Overflow):
    """The request was not sent, since the server would have dropped part of it unseen."""


class Refusal(TruffleError):
    """The provider objects to what was said, and will for as long as the history holds it."""

    def __init__(self, model_name: str, cause: str, used: Usage | None = None) -> None:
        reset = advice(cell="run %truffle reset", script="call reset()")
        super().__init__(
            f"{model_name} refused: {cause}. This prompt is set aside, so that it does not block "
            f"later ones. Reword it, choose another model, or if the cause lies earlier, {reset}."
        )
        self.used = used
        """Of the reply that was broken off, if there was one."""


class BrokenStream(Exception):
    """The reply stalled or ended early."""


def essence_of(error: Exception) -> Exception:
    """The same fault, whichever wire format or wrapper it came through."""
    if isinstance(error, exceptions.FallbackExceptionGroup):
        faults = [essence_of(inner) for inner in error.exceptions]
        return next(filter(is_transient, faults), faults[0])
    if isinstance(error, exceptions.ModelConnectionError) and "finish_reason" in error.message:
        return BrokenStream(CUT_SHORT)
    return error


def is_overflow(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelContextWindowExceededError) or status_of(error) == 413:
        return True
    body = str(_body_of(error))
    return _ABOVE_ALLOWANCE in body if status_of(error) == 429 else bool(_OVERFLOW.search(body))


def is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelHTTPError) and error.provider_retry_hint is not None:
        return error.provider_retry_hint
    if isinstance(error, exceptions.ModelQuotaExceededError | exceptions.ModelRequestRejectedError):
        return False
    if _caused_by(error, ssl.SSLCertVerificationError) or _has_unsendable_header(error):
        return False
    if (status := status_of(error)) and status >= 400:
        return status >= 500 or status in _RETRIED_STATUSES
    return isinstance(error, exceptions.ModelAPIError | httpx2.TransportError | BrokenStream)


def is_busy(error: Exception) -> bool:
    kinds = exceptions.ModelRateLimitError | exceptions.ModelOverloadedError
    return isinstance(error, kinds) or status_of(error) in _BUSY_STATUSES


def is_against_policy(error: Exception) -> bool:
    return bool(re.search(servers.any_of("against_policy"), _all_of(error)))


def may_be_about_a_setting(error: Exception) -> bool:
    """Gateways word that in too many ways to list."""
    is_explained = is_overflow(error) or is_against_policy(error)
    return status_of(error) in (400, 422) and not is_explained


def may_be_charged(error: Exception) -> bool:
    """The model may have read the request, or begun its reply."""
    if status_of(error):
        return bool(getattr(error, "in_stream", False))
    return is_transient(error) and getattr(error, "phase", None) not in ("pool", "connect")


def says(error: Exception, column: str) -> re.Match[str] | None:
    """Whether it has the words that some server uses for a column of the table."""
    return re.search(servers.any_of(column), words_of(error), re.IGNORECASE)


def wait_asked_by(error: Exception) -> float | None:
    in_header: float | None = getattr(error, "retry_after", None)
    if in_header is None and (found := re.search(servers.any_of("wait"), _all_of(error))):
        parts = re.findall(r"(\d{1,9}(?:\.\d+)?) ?(ms|h|m|s)", found[found.lastindex or 0])
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    return in_header


def status_of(error: Exception) -> int | None:
    return error.status_code if isinstance(error, exceptions.ModelHTTPError) else None


def words_of(error: Exception) -> str:
    """What the provider said, or else what went wrong on the way to it."""
    if _has_unsendable_header(error):
        return "The key holds a character that HTTP does not allow"  # The error would quote it.
    if _is_about_the_connection(error):
        # The SDKs say only "Connection error."
        return next((str(cause) for cause in reversed([*_causes(error)]) if str(cause)), "")
    body = _body_of(error)
    while inner := _inside(body):
        body = inner
    if isinstance(body, str) and (title := re.search(r"(?i)<title>([^<]+)</title>", body)):
        return title[1]  # The error page of a proxy.
    return str(body or ("" if status_of(error) else error) or "no message")


def cause_of(error: Exception, secrets: Secrets) -> str:
    words, status = secrets.mask(words_of(error)), status_of(error)
    return one_line(f"HTTP {status}: {words}" if status else words, 300).rstrip(".")


def way_out(error: Exception, model_name: str, address: str, server: servers.Server) -> str:
    status, kind = status_of(error), model_name.rpartition(":")[0].partition(":")[0]
    other = advice(cell="another model with -m", script="another model")
    if known := servers.way_out_of(words_of(error)):
        return known
    if says(error, "no_tools"):
        return f"Choose {other}, or " + advice(
            cell="run %%agent --tools ''.", script="pass tools=[]."
        )
    refused = isinstance(error, exceptions.ModelAuthenticationError) or says(error, "bad_key")
    if refused or _has_unsendable_header(error):
        login = f"%truffle login {kind}".rstrip()
        return advice(cell=f"Check the key, or enter one with {login}.", script="Check the key.")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return "Check the account's plan and billing."
    if status in (404, 405):
        named = servers.of_kind(kind) if server is servers.COMPATIBLE else server
        name = "the model's name" + advice(cell=", with %truffle models,", script="")
        return f"Check {name} and the address {address}. {named.if_not_found}".rstrip()
    if _caused_by(error, ssl.SSLCertVerificationError):
        return f"If you trust {address}, set SSL_CERT_FILE to the certificate of its authority."
    again = advice(cell="run the cell again", script="try again")
    if _is_about_the_connection(error) or isinstance(error, exceptions.ModelEmptyResponseError):
        return f"Check that a model is served at {address}, and {again}."
    if is_transient(error):
        return f"{again.capitalize()} later, or choose {other}."
    reset = advice(cell="run %truffle reset", script="call reset()")
    return f"Check {setting('model_settings')}, choose {other}, or {reset}."


def _all_of(error: Exception) -> str:
    """With its code. An error inside a stream may have no body."""
    return f"{_body_of(error)} {error}"


def _body_of(error: Exception) -> object:
    """The SDK's own, where pydantic-ai has kept only its message."""
    bodies = [getattr(cause, "body", None) for cause in _causes(error)]
    return next((body for body in bodies if isinstance(body, dict | list)), bodies[0])


def _inside(body: object) -> object:
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return _inside(json.loads(body))
    if isinstance(body, dict):
        # A gateway's own message is only "Provider returned error".
        relayed = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        keys = ("error", "Error", "message", "Message", "detail")
        return relayed or next(filter(None, map(body.get, keys)), None)
    return body[0] if isinstance(body, list) and len(body) == 1 else None


def _is_about_the_connection(error: Exception) -> bool:
    kinds = exceptions.ModelConnectionError | httpx2.TransportError
    return isinstance(error, kinds) and not status_of(error)


def _has_unsendable_header(error: Exception) -> bool:
    return any(
        "Illegal header value" in str(cause)
        or (isinstance(cause, UnicodeEncodeError) and cause.encoding == "ascii")
        for cause in _causes(error)
    )


def _caused_by(error: Exception, kind: type[Exception]) -> bool:
    return any(isinstance(cause, kind) for cause in _causes(error))


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    # httpcore hides the cause that it wraps, but keeps it as its argument.
    wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
    if cause := error.__cause__ or next(wrapped, None):
        yield from _causes(cause)
