"""Ends a turn whose calls keep failing in the same way, before it spends the budget."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from truffle_magic.agent.history import ToolCall
from truffle_magic.core.errors import TruffleError

_MOST_TRIES = 3
_WAY_OUT = "Send another prompt with a hint, or choose a stronger model."
_WARNING = "That failed the same way before. Do something else, or tell the user what is wrong."


@dataclass(frozen=True)
class Failure:
    call: ToolCall
    result: str
    is_malformed: bool
    """It named no tool, or its arguments could not be read."""

    @property
    def kind(self) -> object:
        """Equal for failures that count as the same."""
        if self.is_malformed:
            return "malformed"
        return self.call.name, repr(self.call.arguments), self.result


class Failures:
    """Those of one agent, since the last of its calls that went well."""

    def __init__(self) -> None:
        self._replies = Counter[object]()

    def review(self, failures: Sequence[Failure | None]) -> str:
        """Takes one reply's calls, with None for a success. Returns what to tell the model."""
        by_kind = {failure.kind: failure for failure in failures if failure}
        if None in failures:
            self._replies.clear()
            return ""
        self._replies.update(by_kind.keys())
        # A reply that also tries something new is not stuck.
        kind = min(by_kind, key=lambda kind: self._replies[kind])
        failure, tries = by_kind[kind], self._replies[kind]
        if tries < _MOST_TRIES:
            return _WARNING if tries > 1 and not failure.is_malformed else ""
        if failure.is_malformed:
            raise TruffleError(
                f"Stopped: the model sent no valid call in {tries} tries. {_WAY_OUT}"
            )
        raise TruffleError(
            f"Stopped: the model made the same failing call of {failure.call.name} {tries} times. "
            f"{_WAY_OUT}"
        )
