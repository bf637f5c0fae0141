"""The small process that each command runs under. See docs/architecture.md.

It runs as ``python -I -S`` with this folder as a top-level package, so it imports its own modules
relatively and nothing else of ours. Every import in `main` delays every command, and every other
import delays an early stop. That rules out `typing`, `os` and `signal`.
"""

GAP = b"\n[output truncated]\n"
BLANK_WILL = b'["", {"log": null}]'


def run() -> None:
    from .main import main  # Not above: Windows imports this package, and has no keeper.

    main()


def call_libc(name: str, *arguments: int) -> int:
    """Returns -1, as a failed call does, if the C library has no such function."""
    try:
        from _ctypes import call_function, dlopen, dlsym  # `ctypes` takes three times as long.

        return int(call_function(dlsym(dlopen(None), name), arguments))  # type: ignore[arg-type]
    except (ImportError, OSError, TypeError):
        import ctypes

        function = getattr(ctypes.CDLL(None), name, None)
        return int(function(*arguments)) if function else -1


def read(reader: int) -> bytes:
    """Once it is ready. An error is the end, which is how a terminal or a reset socket gives it."""
    import posix

    try:
        return posix.read(reader, 1 << 16)
    except OSError:
        return b""
