"""Where the agent may write. It guards against accidents, not against a hostile model."""

import os
import re
import site
import sys
import sysconfig
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

import psutil

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.filesystem import from_bash, real_path
from truffle_magic.process.folders import data_folder
from truffle_magic.undo.snapshots.protection import Protection
from truffle_magic.undo.snapshots.scan import is_within

_MARKS_OF_A_PROJECT = (".git", ".hg", "pyproject.toml")
ANYWHERE = os.sep
"""On Windows too, where it stands for every drive."""
# On Windows these would be folders of the user's, such as C:\dev.
_DEVICES = () if sys.platform == "win32" else ("/dev", "/proc", "/sys", "/run/user")
_TEMPORARY = () if sys.platform == "win32" else ("/tmp", "/var/tmp")
_CACHES_AT_HOME = """
    .cache Library/Caches .conda .mamba .npm .cargo/registry .local/bin .local/share/uv
    .config/matplotlib .matplotlib .keras .triton .nv .duckdb .ivy2 .m2 .cupy .numba
    .ipython/numba_cache nltk_data scikit_learn_data seaborn-data tensorflow_datasets
    AppData/Local/pip AppData/Local/uv AppData/Local/conda AppData/Local/matplotlib
""".split()  # noqa: SIM905
_NAMES_A_CACHE = re.compile(
    r".*CACHE(_?DIR|_HOME|_PATH)?|(HF|TORCH|KERAS)_HOME|MPLCONFIGDIR|NLTK_DATA|CONDA_PKGS_DIRS"
)
_WORD = re.compile(r""""([^"\n]{1,500})"|'([^'\n]{1,500})'|([^\s"'();|&<>=,{}\[\]]{1,500})""")
_MAX_WORDS = 300
_MAX_NEAR = 1_000


def project_of(folder: str) -> str:
    """The repository or package that `folder` is in, or else `folder` itself."""
    for parent in map(str, (PurePath(folder), *PurePath(folder).parents)):
        if is_within(_home(), parent) or parent in map(real_path, _TEMPORARY):
            break  # A repository of dotfiles does not make the home folder a project.
        if any(os.path.exists(os.path.join(parent, mark)) for mark in _MARKS_OF_A_PROJECT):
            return parent
    return folder


def resolved(path: str | PurePath, folder: str) -> str:
    if PurePath(path) == PurePath(ANYWHERE):
        return ANYWHERE
    return real_path(os.path.join(folder, with_variables(path)))


def with_variables(path: str | PurePath) -> str:
    return from_bash(os.path.expanduser(os.path.expandvars(path)))


class Fence:
    def __init__(self, project: str, allowed: Iterable[str], protection: Protection) -> None:
        self.project, self.protection = project, protection
        self.allowed = list(allowed)
        """What the user has allowed outside the project."""
        self._temporary, self._caches = _temporary_folders(project), _caches()

    def allows(self, path: str) -> bool:
        if ANYWHERE in self.allowed:
            return True
        places = (self.project, *self.allowed, *self._temporary, *self._caches)
        return any(is_within(path, place) for place in places) or "__pycache__" in path

    def protection_of(self, path: str, *, with_all_below: bool = False) -> str | None:
        protected = self.protection.covering(path)
        return protected or (self.protection.below(path) if with_all_below else None)

    def writable(self) -> list[str] | None:
        """For a process. None if it may write anywhere."""
        if ANYWHERE in (self.project, *self.allowed):
            return None
        # It could not make these itself, since it may not write in the folder above.
        for path in [*self.allowed, os.path.join(_home(), ".cache"), *_jobs_folders()]:
            if not os.path.splitext(path)[1]:
                with suppress(OSError):
                    os.makedirs(path, exist_ok=True)
        return [self.project, *self.allowed, *self._temporary, *self._caches]

    def named_outside(
        self, text: str, folder: str, variables: Mapping[str, object]
    ) -> tuple[list[str], list[str]]:
        """The files and the folders outside the project that a call or its variables may mean."""
        words = _words(text)
        values = (variables.get(name) for name in dict.fromkeys(re.findall(r"\w+", text)))
        words += [str(v) for v in values if type(v) is str or issubclass(type(v), PurePath)]
        words = [word for word in words if len(word) < 1_000 and re.search(r"[./\\~$]", word)]
        words = [word for word in words if word.isprintable()][:_MAX_WORDS]
        # To look up \\name\share, Windows would call on a machine of that name.
        paths = {resolved(word, folder) for word in words if not re.match(r"[\\/]{2}", word)}
        folders = [path for path in paths if self._is_outside(path) and os.path.isdir(path)]
        names = [word.lstrip("/") for word in words if re.fullmatch(r"[\w /-]+\.\w+", word)]
        paths |= {resolved(name, each) for each in sorted(folders)[-5:] for name in names[:30]}
        files = [
            path
            for path in sorted(filter(self._is_outside, paths))
            if os.path.isdir(os.path.dirname(path)) and not os.path.isdir(path)
        ]
        patterns = [path for path in paths if "*" in path and self._is_outside(path)]
        return files, folders + [os.path.dirname(path.partition("*")[0]) for path in patterns]

    def files_in(self, folders: list[str], signal: AbortSignal) -> list[str]:
        """The first that we could overwrite, in folders that are neither allowed nor above ours."""
        folders = [f for f in folders if not (self.allows(f) or is_within(self.project, f))]
        found = _walk(folders, signal)
        return [path for path in islice(found, _MAX_NEAR) if os.access(path, os.W_OK)]

    def open_outside(self, but: list[str]) -> list[str]:
        """The databases and arrays outside the fence that this process has open for changes."""
        paths = _open_for_changes()
        return [p for p in paths if not (self.allows(p) or any(is_within(p, f) for f in but))]

    def _is_outside(self, path: str) -> bool:
        return not any(is_within(path, place) for place in (self.project, *self._caches))


def _open_for_changes() -> list[str]:
    paths: list[str] = []
    if sys.platform != "win32":  # It does not tell how a file was opened.
        import fcntl

        for file in psutil.Process().open_files():
            with suppress(OSError):  # It has been closed meanwhile.
                if fcntl.fcntl(file.fd, fcntl.F_GETFL) & (os.O_RDWR | os.O_APPEND) == os.O_RDWR:
                    paths.append(file.path)
    return paths


def _walk(folders: list[str], signal: AbortSignal) -> Iterator[str]:
    """Unlike `os.walk`, it reads no more of a huge folder than is asked for."""
    waiting = deque(folders)
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if signal.aborted:
                    return
                if not entry.is_dir():
                    yield entry.path
                elif not entry.is_symlink():
                    waiting.append(entry.path)


def _words(text: str) -> list[str]:
    words = []
    for double, single, bare in _WORD.findall(text[:100_000]):
        quoted = double or single
        words += [quoted, *_words(quoted)] if quoted else [bare]
    return list(dict.fromkeys(words))


def _temporary_folders(project: str) -> list[str]:
    # What lies beside a project is no scratch, unless the system puts its scratch there too.
    usual = [path for path in map(real_path, _TEMPORARY) if not is_within(project, path)]
    return [real_path(tempfile.gettempdir()), *usual]


def _caches() -> list[str]:
    """With the kernel's environment, so that installing a package needs no question."""
    paths = [*_DEVICES, *_jobs_folders(), site.getusersitepackages()]
    paths += [sysconfig.get_path("data"), sysconfig.get_path("purelib")]
    home = _home()
    paths += [os.path.join(home, name) for name in _CACHES_AT_HOME]
    paths += [value for name, value in os.environ.items() if _NAMES_A_CACHE.fullmatch(name)]
    paths.append(os.path.join(sys.prefix.partition(f"{os.sep}envs{os.sep}")[0], "pkgs"))
    found = {real_path(path) for path in paths if os.path.isabs(path)}
    return [path for path in found if not is_within(home, path)]


def _jobs_folders() -> list[str]:
    return [data_folder("former"), data_folder("kept"), data_folder("python")]


def _home() -> str:
    return real_path(os.path.expanduser("~"))
