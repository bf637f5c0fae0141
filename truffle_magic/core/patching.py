"""Replaces an attribute for a while."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


@contextmanager
def patched(target: object, name: str, replacement: object) -> Iterator[None]:
    """A patch that someone else has made on top of this one by its end is left in place."""
    had, before = name in vars(target), vars(target).get(name)
    setattr(target, name, replacement)
    try:
        yield
    finally:
        if vars(target).get(name) is replacement:
            setattr(target, name, before) if had else delattr(target, name)


def wrapped(target: object, name: str, wrapper: Callable[..., Any]) -> AbstractContextManager[None]:
    """A patch in which `wrapper` gets the original as its first argument."""
    original = getattr(target, name)
    call = functools.wraps(original)(lambda *args, **options: wrapper(original, *args, **options))
    return patched(target, name, call)
