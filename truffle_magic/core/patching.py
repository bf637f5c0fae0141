"""Replaces an attribute for a while."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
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


@contextmanager
def once_imported(
    name: str, patch: Callable[[ModuleType], AbstractContextManager[None]]
) -> Iterator[None]:
    """Holds a patch of that module, without importing it. A cell may import and use it at once."""
    with ExitStack() as held:

        def apply(module: ModuleType) -> None:
            with suppress(AttributeError):  # Another thread is still importing it.
                held.enter_context(patch(module))

        if name in sys.modules:
            apply(sys.modules[name])
        else:
            finder = _AfterImport(name, apply)
            sys.meta_path.insert(0, finder)
            held.callback(finder.withdraw)
        yield


class _AfterImport:
    def __init__(self, name: str, act: Callable[[ModuleType], object]) -> None:
        self._name, self._act = name, act

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is None:
            return None
        loader: Any = spec.loader

        def execute_then_act(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._act(module)

        loader.exec_module = execute_then_act
        return spec

    def withdraw(self) -> None:
        self._act = lambda module: None
        with suppress(ValueError, AttributeError):  # At exit, the list is None.
            sys.meta_path.remove(self)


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
