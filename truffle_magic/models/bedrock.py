"""Makes boto3 leave retries to us, and let go of a stream when we do."""

from typing import Any

from truffle_magic.models import ending


def take_over(client: Any) -> None:
    """Only for our own requests, since the client may be the user's."""
    if (events := getattr(getattr(client, "meta", None), "events", None)) is None:
        return  # Anthropic's SDK reaches Bedrock too.
    events.register_first("needs-retry.bedrock-runtime", _no_retry, unique_id="truffle-no-retry")
    events.register("after-call.bedrock-runtime", _note_stream, unique_id="truffle-note-stream")


def _no_retry(**_: Any) -> bool | None:
    """The first answer that is not None decides."""
    return False if ending.current() else None


def _note_stream(http_response: Any, **_: Any) -> None:
    """A thread will read it, and closing it waits for that thread."""
    if (end := ending.current()) and hasattr(http_response.raw, "shutdown"):
        end.wake_reader = http_response.raw.shutdown
