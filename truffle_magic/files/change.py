"""The steps that `write` and `edit` share: lock, plan, ask, write and settle."""

import asyncio
import os
import re
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import PurePath

import anyio

from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.tool import Call, Intent
from truffle_magic.files.atomic import replace_content
from truffle_magic.files.lock import lock_folder
from truffle_magic.files.paths import explained, locate, quoted, regular_file

# Windows would write to a device, to a hidden stream of another file, or under another name.
_RESERVED_ON_WINDOWS = re.compile(
    r"(?:CON|PRN|AUX|NUL|COM\d|LPT\d|CONIN\$|CONOUT\$) *(?:\..*)?"
    r'|.*[<>:"|?*\0-\x1f].*|(?!\.\.$).*[. ]',
    re.IGNORECASE | re.DOTALL,
)

open_notebooks: ContextVar[Callable[[AbortSignal], Collection[str]]] = ContextVar("open_notebooks")
"""Gives the paths of the notebooks that a page holds, and will write over when it next saves."""


@dataclass(frozen=True)
class Original:
    """A file as it was found."""

    size: int
    modified: int
    data: bytes | None
    """None if it is larger than ``max_edit_bytes``."""


Plan = Callable[[Original | None], tuple[bytes, Result]]
"""From the file, or None if there is none, to its new content and the result of writing that."""


async def change_file(
    path: str, plan: Plan, signal: AbortSignal, call: Call, *, replaces_all: bool = False
) -> Result:
    def look() -> Original | None:
        return _original(location, path, call.limits.max_edit_bytes)

    def commit() -> None:
        if look() != original:
            raise TruffleError(
                f"{quoted(path)} changed in the meantime, so nothing was written. Read it again."
            )
        signal.raise_if_aborted()
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
            call.report(lambda: Result(f"Made the folder for {quoted(path)}, but no file."))
            signal.raise_if_aborted()
        replace_content(location, data)
        call.report(lambda: result)
        if not was_stale:
            call.seen.note(location)
        signal.raise_if_aborted()

    with explained("change", path):
        async with AsyncExitStack() as held:
            # Nothing changes in this block, so a stop may leave it at any point.
            with cancel_on_abort(signal):
                await held.enter_async_context(call.change_lock)
                location = await off_loop(lambda: _target(path))
                folder = os.path.dirname(location)
                if location.lower().endswith(".ipynb") and (find := open_notebooks.get(None)):
                    _refuse_if_among(await off_loop(lambda: find(signal)), location, path)
                was_stale = await off_loop(lambda: call.seen.is_stale(location))
                if was_stale and replaces_all:
                    raise TruffleError(
                        f"{quoted(path)} has changed since you last saw it, so nothing was "
                        "written. Read it again, and keep what is new."
                    )
                if not call.approve:  # Others must not wait while the user thinks.
                    await lock_folder(folder, held)
                original = await off_loop(look)
                data, result = await off_loop(lambda: plan(original))
                if call.approve:
                    text = "" if result.diff else f"Write {len(data):,} bytes to {quoted(path)}."
                    await call.approve(Result(text, diff=result.diff))
                    await lock_folder(folder, held)
                await held.enter_async_context(call.guard(Intent(path=location), call))
            await settle(commit)
    return result


async def settle(work: Callable[[], None]) -> None:
    """Run `work` in a thread. A cancellation, anyio's or asyncio's, waits until it has ended."""
    cancelled: asyncio.CancelledError | None = None
    # A thread of its own: the user's work may fill the shared pools.
    with ThreadPoolExecutor(1, "truffle-write") as thread, anyio.CancelScope(shield=True):
        outcome = asyncio.wrap_future(thread.submit(work))
        while not outcome.done():
            try:
                await asyncio.wait([outcome])
            except asyncio.CancelledError as error:
                cancelled = error
    if failure := outcome.exception():
        raise cancelled or failure
    if cancelled:
        raise cancelled


def _target(path: str) -> str:
    if not os.path.basename(path):
        raise TruffleError(f"{quoted(path)} names no file. Give a path that ends in a file's name.")
    location = locate(path)
    if sys.platform == "win32":
        for name in filter(_RESERVED_ON_WINDOWS.fullmatch, PurePath(location).parts[1:]):
            raise TruffleError(f"Windows allows no file named {quoted(name)}. Use another name.")
    return real_path(location)


def _refuse_if_among(open_paths: Collection[str], location: str, path: str) -> None:
    if location in map(real_path, open_paths):
        raise TruffleError(
            f"{quoted(path)} is open in Jupyter, so its file was not written. Use the notebook "
            "tool if it is the one that you are in, or else ask the user to close it."
        )


def _original(location: str, path: str, max_bytes: int) -> Original | None:
    try:
        status = regular_file(location, path)
    except FileNotFoundError:
        return None
    with open(location, "rb") as file:
        data = file.read() if status.st_size <= max_bytes else None
    return Original(status.st_size, status.st_mtime_ns, data)
