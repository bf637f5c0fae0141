"""The checks of what keeps the user's files safe."""

import os
import shutil
import sys

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.jupyter.magics.commands.doctor.front_end import Absent
from truffle_magic.jupyter.session import Session
from truffle_magic.process import landlock
from truffle_magic.undo.fence import project_of
from truffle_magic.undo.files import store_folder
from truffle_magic.undo.snapshots.store import usage


def check_snapshots(session: Session) -> str:
    store = store_folder()
    try:
        os.makedirs(store, mode=0o700, exist_ok=True)
        free = shutil.disk_usage(store).free
    except OSError as error:
        raise TruffleError(f"Cannot use {store}: {error.strerror}. Set JUPYTER_DATA_DIR.") from None
    return (
        f"{_size(usage(store))} used of {_size(session.settings.max_snapshot_bytes)} "
        f"(Truffle.max_snapshot_bytes), in {store}, where {_size(free)} is free."
    )


def check_undo(session: Session) -> str:
    if sys.platform == "linux":
        return "Covers files of any size, and copies a large one only when it changes."
    how = "Clones files on the same volume, and copies" if sys.platform == "darwin" else "Copies"
    asking = "asks" if session.settings.require_snapshots else "goes on without undo"
    raise Absent(
        f"{how} up to {_size(session.settings.max_snapshot_bytes // 4)} of files before a call. "
        f"For a project with more, it {asking}. While a job or another kernel is at work in the "
        "project, it may take a file back only by name."
    )


def check_fence(session: Session) -> str:
    settings = session.settings
    places = ", ".join(map(str, [project_of(real_working_folder()), *settings.writable]))
    line = f"The agent may write in {places}, and in temporary folders and caches."
    if settings.protect:
        line += f" It must leave {', '.join(map(str, settings.protect))}."
    if not landlock.is_available():
        asking = "The first command asks" if settings.require_fence else "Commands run unasked"
        raise Absent(
            f"{line} This system holds the file tools and Python to that, but not commands, "
            f"nor programs that a library starts. {asking} (Truffle.require_fence)."
        )
    return line


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
