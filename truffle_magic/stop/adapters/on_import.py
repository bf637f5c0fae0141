"""Acts on an optional module as soon as someone else has imported it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


@contextmanager
def on_import(name: str, act: Callable[[ModuleType], object]) -> Iterator[None]:
    """Call `act` now if the module is loaded, or else once it loads within the block."""
    module = sys.modules.get(name)
    if module is not None:
        with suppress(AttributeError):  # Another thread is part of the way through importing it.
            act(module)
        yield
        return
    finder = _Finder(name, act)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        finder.act = lambda module: None
        with suppress(ValueError, AttributeError):  # At exit, the list is None.
            sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, name: str, act: Callable[[ModuleType], object]) -> None:
        self._name, self.act = name, act

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or (spec := PathFinder.find_spec(name, path, target)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            self.act(module)

        loader.exec_module = execute_then_act
        return spec
