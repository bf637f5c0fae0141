"""The first thing that the host runs. It imports the rest from the text that came with it.

Any Python 3 must be able to read this file, so that an old one can say what is wrong.
"""

import __future__

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

OLDEST = (3, 8)
UNFIT = "unfit for truffle: "
_PACKAGE = "truffle_magic.process.backends.ssh.host"


class _Importer:
    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        is_package = any(each.startswith(name + ".") for each in self._sources)
        if not (is_package or name in self._sources):
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        source = self._sources.get(vars(module)["__name__"], "")
        flags = __future__.annotations.compiler_flag
        exec(compile(source, vars(module)["__name__"], "exec", flags), vars(module))


def boot(sources: "dict[str, str]", mark: str) -> None:
    version = sys.version_info[:2]
    if version < OLDEST:
        sys.exit(UNFIT + "has Python " + ".".join(map(str, version)))
    if sys.platform != "linux":
        sys.exit(UNFIT + "runs " + sys.platform)
    sys.meta_path.insert(0, _Importer(sources))
    if version < (3, 10):
        _backport()
    import_module(_PACKAGE + ".main").main(mark)


def _backport() -> None:
    """Give Python 3.8 and 3.9 the few newer things that the keeper uses."""
    vars(import_module("fcntl")).setdefault("F_SETPIPE_SZ", 1031)
    vars(import_module("posix")).setdefault("waitstatus_to_exitcode", _exit_code)


def _exit_code(status: int) -> int:
    if sys.platform == "win32":
        raise NotImplementedError
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
