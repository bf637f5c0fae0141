"""A job's files as pieces, to carry to another machine and back."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Piece = tuple[str, int, bytes]

IN, OUT = "in", "out"
_PIECE_BYTES = 1 << 18


class Sender:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._sent: dict[str, object] = {}

    def pieces(self) -> "Iterator[Piece]":
        """Of each file that is new or was replaced: its name, an offset, and the bytes there.

        An empty piece ends a file. A name that starts with a dot is still being written.
        """
        for parent, _, names in os.walk(self._folder):
            for path in sorted(os.path.join(parent, name) for name in names if name[0] != "."):
                status = os.stat(path)
                stamp = status.st_ino, status.st_mtime_ns, status.st_size
                if self._sent.get(path) != stamp:
                    yield from _pieces_of(path, os.path.relpath(path, self._folder))
                    self._sent[path] = stamp


def _pieces_of(path: str, name: str) -> "Iterator[Piece]":
    with open(path, "rb") as file:
        offset = 0
        while data := file.read(_PIECE_BYTES):
            yield name, offset, data
            offset += len(data)
    yield name, offset, b""


def receive(folder: str, name: str, offset: int, data: bytes) -> None:
    """A file appears once it is whole. After an `OSError`, the same piece can be given again."""
    if os.path.isabs(name) or os.pardir in name.split(os.sep):
        return
    parent, last = os.path.split(os.path.join(folder, name))
    os.makedirs(parent, 0o700, exist_ok=True)
    with open(draft := os.path.join(parent, "." + last), "ab") as file:
        if file.tell() < offset:  # Its start went to a reader that was lost.
            return
        file.truncate(offset)
        file.write(data)
    if not data:
        os.replace(draft, os.path.join(parent, last))
