"""Gathers what a Python job needs of this process, and writes it to the job's folder."""

import linecache
import os
import shutil
import sys
import types
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.limits import Limits
from truffle_magic.core.text import one_line
from truffle_magic.jobs.python import worker
from truffle_magic.jobs.python.worker import pickling, values

_OWN_PACKAGES = ("__main__", "truffle_magic", "builtins")


class _TooLargeError(Exception):
    pass


class Inputs:
    """It holds the values only until they are written."""

    def __init__(self, limits: Limits, signal: AbortSignal, *, hidden: Mapping[str, object]):
        """`hidden` are the variables that IPython has made, and that the job's own will make."""
        self._limit, self._signal, self._hidden = limits.max_input_bytes, signal, hidden
        self._groups = values.Groups(watch=self._watch)
        self._room: float = self._limit
        self._modules: set[str] = set()
        self._code: list[types.CodeType] = []
        self.values: dict[str, Any] = {}
        self.problem = ""
        """Why the job cannot start. It can still be attached to."""

    def add(self, given: Mapping[str, object], optional: Iterable[str] = ()) -> None:
        """With all that their functions and classes use. What is `optional` may be left out."""
        waiting: dict[str, Any] = dict(given)
        seen, spare = set(given), set(optional)
        self._groups.bases |= {id(each) for each in waiting.values() if _can_back_a_view(each)}
        while waiting:
            name, value = waiting.popitem()
            room = self._room
            try:
                if pickling.is_array(value) and value.nbytes > room:
                    raise _TooLargeError  # A view would be copied before a byte of it is counted.
                needs = self._groups.add(name, value)
            except Exception as error:
                self._signal.raise_if_aborted()
                self._room = room
                if name not in spare:
                    self.problem = self.problem or self._explain(name, error)
                continue
            self.values[name] = value
            self._modules |= needs.modules
            self._code += needs.code
            waiting |= self.variables(needs.names - seen)
            seen |= needs.names
        self._room = float("inf")

    def add_other_names(self) -> None:
        """Those of objects that go anyway, so that a change to one comes back under every name."""
        others = pickling.notebook().keys() - self.values.keys()
        found = self.variables(name for name in others if not str(name).startswith("_"))
        held = {name: value for name, value in found.items() if self._groups.holds(value)}
        self.add(held, optional=held)

    def variables(self, names: Iterable[str]) -> dict[str, object]:
        """Those of them that exist."""
        notebook = pickling.notebook()
        return {
            name: notebook[name]
            for name in sorted(names, reverse=True)
            if name in notebook and not (name.startswith("__") and name.endswith("__"))
            if notebook[name] is not self._hidden.get(name, self) or name.startswith("_")
        }

    def digests(self, given: Mapping[str, object]) -> dict[str, str]:
        """Of those that can be pickled."""
        digests = {}
        for name, value in given.items():
            with suppress(Exception):
                digests[name] = pickling.digest(value, self._watch)
        self._signal.raise_if_aborted()
        return digests

    def write(
        self,
        folder: str,
        task: Mapping[str, Any],
        signal: AbortSignal,
        code: types.CodeType | None = None,
        written: dict[object, str] | None = None,
        digests: Mapping[str, str] | None = None,
    ) -> None:
        """`written` has the files of earlier jobs, by their `digests`, for a sweep to share."""
        if self.problem:
            raise TruffleError(self.problem)
        self._signal, files = signal, []
        for n, group in enumerate(self._groups.smallest_first()):
            path = os.path.join(folder, f"{n}.pickle")
            key = digests and tuple((name, digests[name]) for name in group.values)
            if written is None or not _linked(written.get(key), path):
                self._groups.write(group, path)
            if written is not None:
                written[key] = path
            files.append(values.stored(path, group))
        modules = self._with_submodules([*self._code, *filter(None, [code])])
        packages = {name.partition(".")[0] for name in modules} | {*task["packages"], "cloudpickle"}
        sources = {each.co_filename: linecache.getlines(each.co_filename) for each in self._code}
        more = {
            "files": files,
            "modules": modules,
            "packages": sorted(packages),
            "sources": sources,
        }
        shutil.copytree(
            worker.__path__[0],
            os.path.join(folder, "truffle_worker"),
            ignore=shutil.ignore_patterns("*.pyc.*"),  # Bytecode that is being written.
            copy_function=_copy_with_its_time,
        )
        worker.write_json(os.path.join(folder, worker.TASK), {**task, **more})

    def release(self) -> None:
        self.values, self._groups = {}, values.Groups()

    def _with_submodules(self, code: list[types.CodeType]) -> list[str]:
        """``import a.b`` binds only ``a``, so the attributes that the code names have to tell."""
        words = {word for top in code for each in pickling.codes_in(top) for word in each.co_names}
        found = [
            name
            for name in self._modules
            if name.partition(".")[0] not in _OWN_PACKAGES
            and getattr(sys.modules.get(name), "__spec__", None)
        ]
        for name in found:  # It grows meanwhile.
            inner = (f"{name}.{word}" for word in words)
            found += [each for each in inner if each in sys.modules and each not in found]
        return sorted(found)

    def _watch(self, chunk: memoryview) -> None:
        self._signal.raise_if_aborted()
        self._room -= len(chunk)
        if self._room < 0:
            raise _TooLargeError

    def _explain(self, name: str, error: Exception) -> str:
        inside = advice(cell="in the cell", script="in the function")
        if isinstance(error, _TooLargeError):
            limit = advice(cell="Truffle.max_input_bytes", script="max_input_bytes")
            return (
                f"With {name}, the job's inputs are over {self._limit:,} bytes, so nothing was "
                f"started. Load it from a file {inside}, or raise {limit}."
            )
        why = one_line(values.reason(error), 200).rstrip(".")
        return (
            f"{name} cannot be sent to the job ({why}), so nothing was started. "
            f"Open or make it {inside}."
        )


def _copy_with_its_time(source: str, target: str) -> None:
    """So that its bytecode still counts. `shutil.copy2` would also copy a read-only mode."""
    shutil.copyfile(source, target)
    os.utime(target, ns=(0, os.stat(source).st_mtime_ns))


def _can_back_a_view(value: Any) -> bool:
    return pickling.is_array(value) and value.flags.forc and not value.dtype.hasobject


def _linked(original: str | None, path: str) -> bool:
    with suppress(OSError):  # That job has ended, or this disk has no links.
        if original:
            os.link(original, path)
    return os.path.exists(path)
