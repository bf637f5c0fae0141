"""The checks of what keeps the user's files safe."""

import os
import shutil

from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.magics.commands.doctor.front_end import Absent
from truffle_magic.jupyter.session import Session
from truffle_magic.process import landlock
from truffle_magic.process.folders import working_folder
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


def check_fence(session: Session) -> str:
    settings = session.settings
    places = ", ".join(map(str, [project_of(working_folder()), *settings.writable]))
    line = f"The agent may write in {places}, and in temporary folders and caches."
    if settings.protect:
        line += f" It must leave {', '.join(map(str, settings.protect))}."
    if not landlock.is_available():
        raise Absent(f"{line} This system cannot hold commands to that, so the first one asks.")
    return line


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
