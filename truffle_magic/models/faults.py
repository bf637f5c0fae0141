"""Sorts a failed request: try again, make room, or tell the user why not."""

import re
import ssl
from collections.abc import Iterator

import httpx2
from pydantic_ai import exceptions

from truffle_magic.core.errors import TruffleError, advice, setting
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import one_line

# What compatible servers say, where pydantic-ai does not know the error as an overflow.
_OVERFLOW = re.compile(
    r"exceed_context_size|context[ _](length|size|window)|prompt is too long|request_too_large",
    re.IGNORECASE,
)
# OpenAI's 429 for one request that is above the whole allowance for a minute. No wait helps.
_ABOVE_ALLOWANCE = "Request too large for"
_RETRIED_STATUSES = (408, 409, 429)
CUT_SHORT = "The reply was cut short"


class Overflow(TruffleError):
    """The request is larger than the model takes."""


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
    body = str(getattr(error, "body", ""))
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


def status_of(error: Exception) -> int | None:
    return error.status_code if isinstance(error, exceptions.ModelHTTPError) else None


def words_of(error: Exception) -> str:
    """What the provider said, or else what went wrong on the way to it."""
    if _has_unsendable_header(error):
        return "The key holds a character that HTTP does not allow"  # The error would quote it.
    if _is_about_the_connection(error):
        # The SDKs say only "Connection error."
        return next((str(cause) for cause in reversed([*_causes(error)]) if str(cause)), "")
    body = getattr(error, "body", None)
    while inner := _inside(body):
        body = inner
    if isinstance(body, str) and (title := re.search(r"(?i)<title>([^<]+)</title>", body)):
        return title[1]  # The error page of a proxy.
    return str(body or ("" if status_of(error) else error) or "no message")


def cause_of(error: Exception, secrets: Secrets) -> str:
    words, status = secrets.mask(words_of(error)), status_of(error)
    return one_line(f"HTTP {status}: {words}" if status else words, 300).rstrip(".")


def way_out(error: Exception, model_name: str, address: str) -> str:
    status, kind = status_of(error), model_name.rpartition(":")[0].partition(":")[0]
    if isinstance(error, exceptions.ModelAuthenticationError) or _has_unsendable_header(error):
        login = f"%truffle login {kind}".rstrip()
        return advice(cell=f"Check the key, or enter one with {login}.", script="Check the key.")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return "Check the account's plan and billing."
    if status in (404, 405):
        hints = {
            "openai": " openai: is the Responses API; most compatible servers need openai-chat:.",
            "openai-chat": " Most addresses end in /v1.",
            "anthropic": " Anthropic's does not end in /v1.",
            "ollama": " Ollama's ends in /v1, and ollama list shows its models.",
        }
        return f"Check the model's name and the address {address}.{hints.get(kind, '')}"
    if _caused_by(error, ssl.SSLCertVerificationError):
        return f"If you trust {address}, set SSL_CERT_FILE to the certificate of its authority."
    again = advice(cell="run the cell again", script="try again")
    other = advice(cell="another model with -m", script="another model")
    if _is_about_the_connection(error) or isinstance(error, exceptions.ModelEmptyResponseError):
        return f"Check that a model is served at {address}, and {again}."
    if "not support tools" in words_of(error):
        return f"Choose {other}, or pass " + advice(cell="--tools ''.", script="tools=[].")
    if is_transient(error):
        return f"{again.capitalize()} later, or choose {other}."
    reset = advice(cell="run %truffle reset", script="call reset()")
    return f"Check {setting('model_settings')}, choose {other}, or {reset}."


def _inside(body: object) -> object:
    if isinstance(body, dict):
        return body.get("error") or body.get("message") or body.get("detail")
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
