"""Reloads the user's own modules once their files have changed, so the agent runs what it wrote."""

import os
import sys
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import decode_source
from types import FunctionType, ModuleType
from typing import Any

from truffle_magic.core.filesystem import real_path
from truffle_magic.core.text import listed, one_line

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_INSTALLED = ("site-packages", "dist-packages")
_OURS = __name__.partition(".")[0]


@dataclass
class _Loaded:
    module: ModuleType
    spec: object
    """`importlib.reload` makes a new one."""
    path: str
    stamp: tuple[int, int] | None
    was_reloaded: bool = False
    failure: str = ""


class Modules:
    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        self._loaded: dict[str, _Loaded] = {}
        self._installed: dict[str, ModuleType] = {}
        """There are thousands, and every call would look at each."""
        self._earlier_objects: dict[Any, Any] = {}
        """Weakly, the functions and classes of each version, which later ones update in place."""

    def note_imported(self) -> None:
        """A module that is new, or was reloaded by someone else, counts as matching its file."""
        known, self._loaded = self._loaded, {}
        for name, module in sys.modules.copy().items():
            if self._installed.get(name) is module:
                continue
            if path := _own_file(name, module):
                spec, before = vars(module).get("__spec__"), known.get(name)
                is_same = before and before.module is module and before.spec is spec
                self._loaded[name] = (
                    before if before and is_same else _Loaded(module, spec, path, _stamp(path))
                )
            elif type(module) is ModuleType and vars(module).get("__spec__"):
                self._installed[name] = module

    def reload_changed(self) -> list[str]:
        """Returns a line for each, and for each whose old code is still in use."""
        self.note_imported()
        return self._reload(list(self._loaded))

    def reload_restored(self, paths: Collection[str]) -> list[str]:
        """After an undo or a redo of these files, of the modules that we had reloaded."""
        real = set(map(real_path, paths))
        loaded = self._loaded.items()
        return self._reload([n for n, m in loaded if m.was_reloaded and real_path(m.path) in real])

    def _reload(self, names: list[str]) -> list[str]:
        lines = []
        # An import that ends first comes first in `sys.modules`, so each follows what it uses.
        for name in names:
            loaded = self._loaded[name]
            stamp = _stamp(loaded.path)
            if stamp and stamp != loaded.stamp:
                loaded.failure = ""
                try:
                    lines.append(self._run_again(name, loaded))
                except (Exception, SystemExit) as error:
                    loaded.failure = one_line("".join(traceback.format_exception_only(error)), 300)
                loaded.stamp = stamp
            if loaded.failure:
                lines.append(f"Reloading {name} failed, so its old code runs. {loaded.failure}")
        return lines

    def _run_again(self, name: str, loaded: _Loaded) -> str:
        from IPython.extensions.autoreload import superreload

        names = vars(loaded.module)
        before = dict(names)
        # From the source, since Python trusts its bytecode after a quick edit of the same length.
        with open(loaded.path, "rb") as file:
            code = compile(decode_source(file.read()), loaded.path, "exec", dont_inherit=True)

        def run(module: ModuleType) -> ModuleType:
            names.update(before)  # As in `importlib.reload`, what the file does not set stays.
            exec(code, names)
            return module

        reload: Any = superreload
        reload(loaded.module, run, self._earlier_objects)
        loaded.was_reloaded = True
        line = f"Reloaded {name}, since its file has changed."
        if copies := [each for each in before if self._is_old_copy(each, before[each], names)]:
            line += f" Import {listed(copies)} from it again to get what it now holds."
        return line

    def _is_old_copy(self, name: str, old: object, names: dict[str, Any]) -> bool:
        is_updated = type(old) is FunctionType or issubclass(type(old), type)
        is_copy = name in self._variables and self._variables[name] is old
        return is_copy and names.get(name) is not old and not (is_updated or name.startswith("_"))


def _own_file(name: str, module: object) -> str:
    """Empty for what is installed, and for a lazy module, which a look would load."""
    if type(module) is not ModuleType or type(name) is not str:
        return ""
    path = vars(module).get("__file__")
    if type(path) is not str or not path.endswith(".py") or path.startswith(_STANDARD_LIBRARY):
        return ""
    if name.partition(".")[0] in (_OURS, "__main__", "__mp_main__"):
        return ""
    return "" if any(each in path for each in _INSTALLED) else path


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
