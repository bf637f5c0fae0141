"""The private parts of ipykernel. `probe` looks for all of them when the extension loads."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from truffle_magic.compat.parts import Part
from truffle_magic.core.patching import patched

_CANCEL_ON_SIGINT = Part(
    "ipykernel", "_cancel_on_sigint", "an interrupt just as a cell starts or ends may be lost"
)
_RECEIVE = Part(
    "ipykernel", "shell_channel_thread_main", "Stop is JupyterLab's interrupt, and a job has none"
)
_PARENT_IDENT = Part(
    "ipykernel", "_parent_ident", "a question from --ask holds up the notebook's other tasks"
)
_INPUT_REQUEST = Part(
    "ipykernel", "_input_request", "the model's code can wait for a key, if it renames input()"
)
_LATE_OUTPUT = "what a process prints may show outside the call that started it"
_FORWARDER = Part("ipykernel", "watch_fd_thread", _LATE_OUTPUT)
_PIPE = Part("ipykernel", "_fid", _LATE_OUTPUT)


def kernel_of(shell: object) -> Any:
    """None in terminal IPython."""
    kernel = getattr(shell, "kernel", None)
    return kernel if hasattr(kernel, "iopub_socket") else None


def probe(kernel: Any) -> None:
    for part in (_CANCEL_ON_SIGINT, _PARENT_IDENT, _INPUT_REQUEST):
        part.of(kernel)
    hears_clicks(kernel)
    forwarding(sys.stdout)


@contextmanager
def early_interrupts(
    kernel: Any, holder: Callable[[], Callable[..., object] | None]
) -> Iterator[None]:
    """Let `holder` give the SIGINT handler for an awaiting cell, in place of ipykernel's own.

    That one cancels the cell's task, and a press just before or after our run would leave the
    request without a reply. Ours stays until the kernel resets it, after the reply.
    """
    original = _CANCEL_ON_SIGINT.of(kernel) or nullcontext

    def cancel_on_sigint(future: object) -> object:
        if (handler := holder()) is None:
            return original(future)
        signal.signal(signal.SIGINT, handler)
        return nullcontext()

    with patched(kernel, _CANCEL_ON_SIGINT.name, cancel_on_sigint):
        yield


def hears_clicks(kernel: Any) -> bool:
    """Whether a thread receives messages while a cell runs. Version 6 has none."""
    return bool(getattr(kernel, "shell_channel_thread", None) and _RECEIVE.of(kernel))


@contextmanager
def intercepted_messages(kernel: Any, take: Callable[[dict[str, Any]], bool]) -> Iterator[None]:
    """Offer each comm message and cell to `take` on the receiving thread, if there is one.

    Anywhere later, a click would wait behind the very cell that it is meant to stop.
    """
    if not hears_clicks(kernel):
        yield
        return
    stream, session, original = kernel.shell_stream, kernel.session, _RECEIVE.of(kernel)

    async def receive(frames: list[Any]) -> None:
        try:
            # With content=False the signature is checked but not spent, so the kernel can again.
            parts = session.feed_identities(frames, copy=False)[1]
            message = session.deserialize(parts, content=False, copy=False)
            is_wanted = message["msg_type"] in ("comm_msg", "execute_request")
            if is_wanted and take(message | {"content": session.unpack(message["content"])}):
                return
        except Exception:
            kernel.log.debug("Leaving an unreadable message to the kernel", exc_info=True)
        await original(frames)

    def listen() -> None:
        # Under --ext the kernel has yet to start, and will look the method up when it does.
        if stream.receiving():
            stream.io_loop.add_callback(stream.on_recv, _RECEIVE.of(kernel), False)

    try:
        with patched(kernel, _RECEIVE.name, receive):
            listen()
            yield
    finally:
        listen()


def input_requests(kernel: Any) -> Callable[[str, bool], Callable[[], str | None]] | None:
    """A function that asks the current cell's user, as `input` does, and returns one that polls.

    None if only `input` itself can ask, which blocks.
    """
    if (idents := _PARENT_IDENT.of(kernel)) is None:
        return None
    socket, session = kernel.stdin_socket, kernel.session
    parent, ident = kernel.get_parent("shell"), idents["shell"]

    def ask(prompt: str, password: bool) -> Callable[[], str | None]:
        while socket.poll(0):  # A late answer to an earlier question is no answer to this one.
            socket.recv_multipart()
        content = {"prompt": prompt, "password": password}
        session.send(socket, "input_request", content, parent, ident=ident)
        return lambda: str(session.recv(socket)[1]["content"]["value"]) if socket.poll(0) else None

    return ask


def input_methods(kernel: Any) -> list[tuple[object, str]]:
    """What `input` and `getpass` end in, whatever name they were imported under."""
    return [(kernel, _INPUT_REQUEST.name)] if kernel and _INPUT_REQUEST.of(kernel) else []


def forwarding(stream: object) -> tuple[threading.Thread, int] | tuple[None, None]:
    """The thread and the pipe by which what is written to a descriptor reaches `stream`."""
    # Where the kernel does not watch its descriptors, as on Windows, both are rightly absent.
    if getattr(stream, _FORWARDER.name, None) or getattr(stream, _PIPE.name, None):
        thread, pipe = _FORWARDER.of(stream), _PIPE.of(stream)
        if thread and pipe:
            return thread, pipe
    return None, None
