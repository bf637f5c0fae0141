"""Runs one tool's function so that a stop can always get past it."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import is_dataclass, replace
from typing import Any

import anyio
import anyio.to_thread
import pydantic
import pydantic_core

from truffle_magic.agent.run import Refused
from truffle_magic.core.abort import Aborted, AbortSignal, call_soon_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean, head, one_line, too_long_note, with_notes
from truffle_magic.core.tool import AnyTool, Call
from truffle_magic.stop.children import Children
from truffle_magic.stop.user_code import user_code

_SECONDS_TO_NOTICE = 0.25
_MAX_ARRAY_SIZE = 10_000


async def invoke(
    tool: AnyTool,
    arguments: dict[str, Any],
    signal: AbortSignal,
    call: Call,
    children: Children | None = None,
) -> Result:
    """Any failure becomes a failed result. Only an abort or a cancellation raises."""
    try:
        return await _invoke(tool, arguments, signal, call, children)
    except (Aborted, anyio.get_cancelled_exc_class()):
        if children and children.is_at_rest and children.scope.signal.aborted:
            await _tell_model_what_is_left(call, children)
        raise


async def _tell_model_what_is_left(call: Call, children: Children) -> None:
    with anyio.CancelScope(shield=True):
        await children.settle()
    if notes := [f"[{note}]" for note in children.notes]:
        so_far = call.progress()
        # The cell shows them once, for the whole turn.
        shown = (so_far.text,) if so_far.shown is None else so_far.shown
        call.report(lambda: replace(so_far, text=with_notes(so_far.text, *notes), shown=shown))


async def _invoke(
    tool: AnyTool,
    arguments: dict[str, Any],
    signal: AbortSignal,
    call: Call,
    children: Children | None,
) -> Result:
    function = functools.partial(tool.function, **arguments, **tool.hidden_arguments(signal, call))
    owning = children.owning if children and tool.traits.users_code else nullcontext

    def call_owned() -> Any:
        with owning():
            return function()

    try:
        if inspect.iscoroutinefunction(tool.function):
            value = function()
        else:
            value = await _in_thread(call_owned, signal, call)
        if inspect.isawaitable(value):
            with owning(), user_code() if tool.traits.users_code else nullcontext():
                value = await value
        return value if isinstance(value, Result) else _as_result(value, call.limits)
    # The last two would end the event loop, and the kernel with it, if they left this task.
    except (Exception, BaseExceptionGroup, SystemExit, KeyboardInterrupt) as error:
        if signal.aborted:
            raise Aborted(signal.reason) from None
        return failure(error)


def failure(error: BaseException) -> Result:
    if isinstance(error, Refused):
        return error.result
    if isinstance(error, TruffleError):
        return Result(str(error), failed=True)
    return Result(one_line(f"{type(error).__name__}: {error}", 2_000), failed=True)


async def _in_thread(function: Callable[[], Any], signal: AbortSignal, call: Call) -> Any:
    """A thread cannot be cancelled, so it gets a moment to notice an abort and is then left."""
    scope = anyio.CancelScope(shield=True)

    def give_notice() -> None:
        scope.deadline = asyncio.get_running_loop().time() + _SECONDS_TO_NOTICE

    with scope, call_soon_on_abort(signal, give_notice):
        return await anyio.to_thread.run_sync(function, abandon_on_cancel=True)
    so_far = call.progress().text
    call.report(lambda: Result(f"{so_far}\nIt did not stop, and may still be running.".lstrip()))
    raise Aborted(signal.reason)


def _plain(value: Any) -> object:
    from_numpy = type(value).__module__ == "numpy" and hasattr(value, "tolist")
    return value.tolist() if from_numpy and value.size <= _MAX_ARRAY_SIZE else repr(value)


def _as_result(value: object, limits: Limits) -> Result:
    if isinstance(value, dict | list | pydantic.BaseModel) or is_dataclass(value):
        text = pydantic_core.to_json(
            value, fallback=_plain, bytes_mode="base64", inf_nan_mode="strings"
        ).decode()
    else:
        text = "" if value is None else str(value)
    start = head(clean(text[: limits.max_result_bytes]), limits, whole_lines=False)
    return Result(start if len(start) >= len(text) else f"{start}\n{too_long_note(text)}")
