"""Replaces an attribute for a while."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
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

    def method(*args: Any, **options: Any) -> Any:
        return wrapper(original, *args, **options)

    if not isinstance(target, ModuleType):
        return patched(target, name, functools.wraps(original)(method))
    function: Any = functools.wraps(original)(_ModuleFunction(wrapper, original))
    function.__module__, function.__name__ = target.__name__, name
    return patched(target, name, function)


class _ModuleFunction(functools.partial[Any]):
    """Like a function in C, it never binds as a method, and it pickles, even after the patch."""

    __name__: str

    def __get__(self, *_: object) -> "_ModuleFunction":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import pkgutil

        return pkgutil.resolve_name, (f"{self.__module__}:{self.__name__}",)

    def __repr__(self) -> str:
        return repr(self.args[0])
