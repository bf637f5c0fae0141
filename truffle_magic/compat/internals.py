"""Every use of a private part of IPython or ipykernel, each with its reason."""

from __future__ import annotations

import inspect
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from IPython.core.async_helpers import _asyncio_runner
from IPython.core.interactiveshell import InteractiveShell

Undo = Callable[[], object]


def kernel_of(shell: InteractiveShell) -> Any:
    """None in terminal IPython."""
    kernel = getattr(shell, "kernel", None)
    return kernel if hasattr(kernel, "iopub_socket") else None


def has_a_user(shell: InteractiveShell) -> bool:
    """False under nbconvert, papermill and nbval. The kernel keeps `allow_stdin` privately."""
    kernel = kernel_of(shell)
    return bool(kernel._allow_stdin) if kernel else bool(getattr(shell, "pt_app", None))


def cells_run_on_asyncio(shell: InteractiveShell) -> bool:
    """False after ``%autoawait trio`` or ``%autoawait off``. The runner has no public name."""
    return bool(shell.autoawait) and shell.loop_runner is _asyncio_runner


def cell_is_nested() -> bool:
    """Whether another cell is running this one, as ``%%capture`` does. It could not await then."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not InteractiveShell.run_code.__code__:
        frame = frame.f_back
    return frame is not None


def hold_early_interrupts(kernel: Any, holder: Callable[[], Callable[..., object] | None]) -> Undo:
    """Let `holder` give the SIGINT handler for an awaiting cell, in place of ipykernel's own.

    That one cancels the cell's task, and a press just before or after our run would leave the
    request without a reply. Ours stays until the kernel resets it, after the reply.
    """
    original = kernel._cancel_on_sigint

    @contextmanager
    def cancel_on_sigint(future: object) -> Iterator[None]:
        if (handler := holder()) is None:
            with original(future):
                yield
        else:
            signal.signal(signal.SIGINT, handler)
            yield

    return patch(kernel, "_cancel_on_sigint", cancel_on_sigint)


def has_shell_thread(kernel: Any) -> bool:
    return getattr(kernel, "shell_channel_thread", None) is not None


def intercept_comm_messages(kernel: Any, take: Callable[[Mapping[str, Any]], bool]) -> Undo:
    """Offer each comm message to `take` on ipykernel 7's receiving thread.

    Anywhere later, a click would wait behind the very cell that it is meant to stop.
    """
    stream, session, original = (
        kernel.shell_stream,
        kernel.session,
        kernel.shell_channel_thread_main,
    )

    async def receive(frames: list[Any]) -> None:
        try:
            # With content=False the signature is checked but not spent, so the kernel can again.
            parts = session.feed_identities(frames, copy=False)[1]
            message = session.deserialize(parts, content=False, copy=False)
            if message["msg_type"] == "comm_msg" and take(session.unpack(message["content"])):
                return
        except Exception:
            kernel.log.debug("Leaving an unreadable message to the kernel", exc_info=True)
        await original(frames)

    def listen() -> None:
        # Under --ext the kernel has yet to start, and will look the method up when it does.
        if stream.receiving():
            stream.io_loop.add_callback(stream.on_recv, kernel.shell_channel_thread_main, False)

    def undo() -> None:
        unpatch()
        listen()

    unpatch = patch(kernel, "shell_channel_thread_main", receive)
    listen()
    return undo


def send_input_request(kernel: Any, prompt: str) -> Callable[[], str | None]:
    """Ask as `input` does, and return a function that polls. The kernel's own way blocks."""
    socket, session = kernel.stdin_socket, kernel.session
    while socket.poll(0):  # A late answer to an earlier question is no answer to this one.
        socket.recv_multipart()
    ident = kernel._parent_ident["shell"]
    content = {"prompt": prompt, "password": False}
    session.send(socket, "input_request", content, kernel.get_parent("shell"), ident=ident)
    return lambda: str(session.recv(socket)[1]["content"]["value"]) if socket.poll(0) else None


def input_methods(shell: InteractiveShell) -> list[tuple[object, str]]:
    """What `input` and `getpass` end in, whatever name they were imported under."""
    return [(kernel, "_input_request")] if (kernel := kernel_of(shell)) else []


def descriptor_pipe(stream: Any) -> int | None:
    """The pipe in which ipykernel collects what is written straight to this stream's descriptor."""
    return getattr(stream, "_fid", None)


def patch(target: object, name: str, replacement: object) -> Undo:
    """Shadow an attribute on one object. Undoing it respects a patch that someone made on top."""
    attributes = vars(target)
    had, before = name in attributes, attributes.get(name)
    attributes[name] = replacement

    def undo() -> None:
        if attributes.get(name) is replacement:
            if had:
                attributes[name] = before
            else:
                del attributes[name]

    return undo
