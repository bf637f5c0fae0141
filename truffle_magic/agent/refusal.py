"""The user's no to a call."""

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result

SAID_NO = "Not run: the user said no. Do not try another way."
_THEY_SAID = " They said: "


class Refused(TruffleError):
    """Passes through the tool that asked, and keeps the diff that the user was shown."""

    def __init__(self, reason: str, diff: str) -> None:
        super().__init__(text := f"{SAID_NO}{_THEY_SAID}{reason}" if reason else SAID_NO)
        self.result = Result(text, shown=(reason,), diff=diff, failed=True, refused=True)


def recorded_refusal(text: str, diff: str) -> TruffleError:
    """A recording holds only what the model was told."""
    start, _, reason = text.partition(_THEY_SAID)
    return Refused(reason, diff) if start == SAID_NO else TruffleError(text)
