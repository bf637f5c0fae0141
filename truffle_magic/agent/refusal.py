"""The user's no to a call."""

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result

SAID_NO = "Not run: the user said no. Do not try another way."


class Refused(TruffleError):
    """Passes through the tool that asked, and keeps the diff that the user was shown."""

    def __init__(self, text: str, diff: str) -> None:
        super().__init__(text)
        self.result = Result(text, diff=diff, failed=True, refused=True)
