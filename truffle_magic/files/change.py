"""The steps that `write` and `edit` share: queue up, plan, ask, write and settle."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from anyio import to_thread

from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.tool import Call, FileChange
from truffle_magic.files.atomic import replace_content
from truffle_magic.files.file_queue import file_queue, settle
from truffle_magic.files.paths import explained, locate, quoted, regular_file


@dataclass(frozen=True)
class Original:
    """A file as it was found."""

    size: int
    modified: int
    data: bytes | None
    """None if it is larger than ``max_edit_bytes``."""


Plan = Callable[[Original | None], tuple[bytes, Result]]
"""From the file, or None if there is none, to its new content and the result of writing that."""


async def change_file(path: str, plan: Plan, signal: AbortSignal, call: Call) -> Result:
    def look() -> Original | None:
        return _original(real_path, path, call.limits.max_edit_bytes)

    def commit() -> None:
        if look() != original:
            raise TruffleError(
                f"{quoted(path)} changed in the meantime, so nothing was written. Read it again."
            )
        signal.raise_if_aborted()
        if not os.path.isdir(folder := os.path.dirname(real_path)):
            os.makedirs(folder, exist_ok=True)
            call.report(lambda: Result(f"Made the folder for {quoted(path)}, but no file."))
            signal.raise_if_aborted()
        replace_content(real_path, data)
        call.report(lambda: result)
        before = None if original is None else original.data or b""
        call.on_change(
            FileChange(real_path, before, data, not original or original.data is not None)
        )
        signal.raise_if_aborted()

    with explained("change", path):
        async with AsyncExitStack() as held:
            # Nothing changes in this block, so a stop may leave it at any point.
            with cancel_on_abort(signal):
                await held.enter_async_context(call.change_lock)
                real_path = await to_thread.run_sync(_real_path, path, abandon_on_cancel=True)
                await held.enter_async_context(file_queue(real_path))
                original = await to_thread.run_sync(look, abandon_on_cancel=True)
                data, result = await to_thread.run_sync(plan, original, abandon_on_cancel=True)
                if call.approve:
                    text = "" if result.diff else f"Write {len(data):,} bytes to {quoted(path)}."
                    await call.approve(Result(text, diff=result.diff))
            await settle(commit)
    return result


def _real_path(path: str) -> str:
    if not os.path.basename(path):
        raise TruffleError(f"{quoted(path)} names no file. Give a path that ends in a file's name.")
    return os.path.realpath(locate(path))


def _original(real_path: str, path: str, max_bytes: int) -> Original | None:
    try:
        status = regular_file(real_path, path)
    except FileNotFoundError:
        return None
    with open(real_path, "rb") as file:
        data = file.read() if status.st_size <= max_bytes else None
    return Original(status.st_size, status.st_mtime_ns, data)
