"""The one codec between our processes: a JSON value on each line.

A supervisor and its owner send lists, which begin with a word for their kind. Over ssh, the same
messages pass on unchanged, and a kept job there stores them. So add kinds, and change none.

    to the supervisor
    ["end", GRACE]                 Stop the command, by force after that many seconds.
    ["drain"]                      The owner reads no more output.

    to the owner
    ["waiting", SECONDS, NAMES]    A stop waits for these programs, for at most so long.
    ["overdue", *NAMES]            These were killed at the end of the grace period.
    ["survivors", *NAMES]          These could not be ended.
    ["note", LINE]                 Something went wrong around the command.
    ["status", TEXT]               How it stands on another machine.
    ["if_lost", LINE]              The note to show if the supervisor dies.
    ["exit", STATUS, CAUSE]        A remote backend adds the fields of its `Exit`.
    ["gone"]                       After a "lingering" exit: what it left running has ended.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def encode(message: object) -> bytes:
    import json  # Not above: it would double the time in which a keeper starts.

    return json.dumps(message).encode() + b"\n"


def encode_exit(status: int, cause: str) -> bytes:
    """The only message of a quick command, which so never imports json."""
    return f'["exit", {status}, "{cause}"]\n'.encode()


class Decoder:
    def __init__(self) -> None:
        self._unread = b""

    def feed(self, data: bytes) -> "list[Any]":
        """The messages that `data` completes."""
        import json

        *lines, self._unread = (self._unread + data).split(b"\n")
        return [json.loads(line) for line in lines]
