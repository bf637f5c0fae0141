"""Finds the files where people keep secrets, and reads each again when it has changed."""

import functools
import itertools
import os
import re
import shlex
import stat
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import webencodings

from truffle_magic.secrets import formats
from truffle_magic.secrets.formats import Format

_HF_TOKEN, _KAGGLE_TOKEN = formats.token("HF_TOKEN"), formats.token("KAGGLE_API_TOKEN")
_USUAL: list[tuple[Format, str]] = [
    (formats.dotenv, "~/.env ~/.Renviron ~/.npmrc"),
    (formats.ini, "~/.aws/credentials $AWS_SHARED_CREDENTIALS_FILE ~/.aws/config $AWS_CONFIG_FILE"),
    (formats.ini, "~/.pg_service.conf $PGSERVICEFILE ~/.my.cnf ~/.pypirc"),
    (formats.ini, "~/.databrickscfg $DATABRICKS_CONFIG_FILE"),
    (formats.netrc, "~/.netrc ~/_netrc $NETRC"),
    (formats.pgpass, "~/.pgpass $PGPASSFILE $APPDATA/postgresql/pgpass.conf"),
    (formats.urls, "~/.git-credentials"),
    (_HF_TOKEN, "$XDG_CACHE_HOME/huggingface/token $HF_HOME/token $HF_TOKEN_PATH"),
    (_HF_TOKEN, "~/.huggingface/token"),
    (formats.ini, "$XDG_CACHE_HOME/huggingface/stored_tokens $HF_HOME/stored_tokens"),
    (formats.in_json, "~/.kaggle/kaggle.json $XDG_CONFIG_HOME/kaggle/kaggle.json"),
    (formats.in_json, "$KAGGLE_CONFIG_DIR/kaggle.json"),
    (_KAGGLE_TOKEN, "~/.kaggle/access_token $KAGGLE_CONFIG_DIR/access_token"),
    (formats.in_json, "~/.config/gcloud/application_default_credentials.json"),
    (formats.in_json, "$APPDATA/gcloud/application_default_credentials.json"),
    (formats.in_json, "$CLOUDSDK_CONFIG/application_default_credentials.json"),
    (formats.in_json, "$GOOGLE_APPLICATION_CREDENTIALS"),
    (formats.in_json, "~/.docker/config.json $DOCKER_CONFIG/config.json"),
    (formats.in_yaml, "$XDG_CONFIG_HOME/gh/hosts.yml $GH_CONFIG_DIR/hosts.yml"),
    (formats.in_yaml, "'$APPDATA/GitHub CLI/hosts.yml'"),
    (formats.in_yaml, "~/.kube/config $KUBECONFIG ~/.dbt/profiles.yml"),
    (formats.in_yaml, "$DBT_PROFILES_DIR/profiles.yml"),
    (formats.in_toml, "~/.snowflake/connections.toml $SNOWFLAKE_HOME/connections.toml"),
    (formats.in_toml, "$LOCALAPPDATA/snowflake/connections.toml"),
    (formats.in_toml, "'~/Library/Application Support/snowflake/connections.toml'"),
    (formats.in_toml, "~/.streamlit/secrets.toml"),
    (formats.pem, "~/.ssh/id_rsa ~/.ssh/id_ecdsa ~/.ssh/id_ed25519"),
]
VARIABLES = sorted({name for _, paths in _USUAL for name in re.findall(r"\$(\w+)", paths)})
"""Those that move one of the usual files."""
_DEFAULTS = {"XDG_CACHE_HOME": "~/.cache", "XDG_CONFIG_HOME": "~/.config"}

_IN_A_PROJECT: list[tuple[Format, str]] = [
    (formats.dotenv, r"\.env(?:rc)?(?:[._~-].*)?|.*\.env|\.Renviron|\.flaskenv|\.secrets"),
    (formats.netrc, r"\.netrc"),
    (formats.pgpass, r"\.pgpass"),
    (formats.in_toml, r"\.?secrets\.toml"),
    (formats.in_yaml, r"(?:secrets|credentials)\.ya?ml"),
    (formats.in_json, r"(?:kaggle|secrets|credentials|client_secret.*|service.?account.*)\.json"),
    (formats.pem, r".*\.(?:pem|key)|id_(?:rsa|ecdsa|ed25519)"),
]
_ANY_IN_A_PROJECT = re.compile("|".join(names for _, names in _IN_A_PROJECT))
_TEMPLATE = re.compile(r"(?:^|[._-])(?:example|sample|template|dist)(?:$|\.)")
_USUAL_NAMES = (".env", ".env.local", ".envrc")
_SKIPPED = {".git", ".cache", "__pycache__", "node_modules", "site-packages"}
_SIGNS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}

_MAX_FOLDERS = 1_000
_MAX_SUBFOLDERS = 100
"""Of one folder, so that a data set's classes or partitions leave room for the rest."""
_MAX_ENTRIES = 5_000
_MAX_FILES = 50
"""Of one folder."""
_MAX_BYTES = 128 * 1024
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

_Stamp = tuple[int, int, int, int]
_File = tuple[str, Format]


@dataclass(frozen=True)
class _Listing:
    stamp: _Stamp | None
    files: list[_File]
    folders: list[str]


class SecretFiles:
    """Threads share it without a lock: at worst, two of them read the same file."""

    def __init__(self, learn: Callable[[str, str], None]) -> None:
        self._learn = learn
        self._listings: dict[str, _Listing] = {}
        self._read_at: dict[str, _Stamp | None] = {}
        self._due = 0.0

    def look(self, seconds: float = 0.5) -> None:
        """The nearest files come first. What there is no time for is left to the next look."""
        started = time.monotonic()
        for path, parse in _usual(os.path.expanduser("~"), *map(os.environ.get, VARIABLES)):
            self._read(path, parse)
        for files in self._by_folder():
            for path, parse in files:
                self._read(path, parse)
            if time.monotonic() - started > seconds:
                break
        now = time.monotonic()
        self._due = now + min(20 * (now - started), 0.5)

    def glance(self) -> None:
        """For text that streams: a short look, and seldom enough to take little of the time."""
        if time.monotonic() >= self._due:
            self.look(0.02)

    def _by_folder(self) -> Iterator[list[_File]]:
        try:
            upward = _upward(os.getcwd())
        except OSError:  # The working folder was removed.
            return
        home = os.path.expanduser("~")
        queue = deque(upward[:1])
        for n, folder in enumerate(upward):
            if folder == home or os.path.exists(os.path.join(folder, ".git")):
                yield from (self._list(each).files for each in upward[: n + 1])
                if folder != home:
                    queue.append(folder)
                break
        else:  # With no root in sight, these are what load_dotenv() would find.
            yield [(os.path.join(folder, ".env"), formats.dotenv) for folder in upward[1:]]
        seen: set[str] = set()
        while queue and len(seen) < _MAX_FOLDERS:
            if (folder := queue.popleft()) not in seen:
                seen.add(folder)
                listing = self._list(folder)
                queue += listing.folders
                yield listing.files

    def _list(self, folder: str) -> _Listing:
        try:
            stamp = _stamp(os.stat(folder))
            listing = self._listings.get(folder)
            if not (stamp and listing and listing.stamp == stamp):
                listing = self._listings[folder] = _scan(folder, stamp)
        except OSError:
            return _Listing(None, [], [])
        return listing

    def _read(self, path: str, parse: Format) -> None:
        try:
            status = os.stat(path)
            stamp = _stamp(status)
            # Even opening a FIFO would take what its writer meant for another reader.
            if not stat.S_ISREG(status.st_mode) or (stamp and self._read_at.get(path) == stamp):
                return
            with open(os.open(path, _OPEN_FLAGS), "rb") as file:
                data = file.read(_MAX_BYTES)
        except OSError:
            return
        text, _ = webencodings.decode(data, webencodings.UTF8)
        for name, value in parse(re.sub(r"\r\n?", "\n", text.replace("\0", ""))):
            self._learn(name, value)
            if b"\0" in data:  # As cat prints UTF-16.
                self._learn(name, "\0".join(value))
        self._read_at[path] = stamp


@functools.lru_cache(maxsize=1)
def _usual(home: str, *values: str | None) -> list[_File]:
    """A file that a variable has moved may still be in its usual place too."""
    variables = dict(zip(VARIABLES, values, strict=True))
    files = {}
    for parse, paths in _USUAL:
        for path in shlex.split(paths):
            first, *rest = path.split("/")
            roots = [home]
            if first != "~":
                name = first.removeprefix("$")
                roots = [*(variables[name] or "").split(os.pathsep), _DEFAULTS.get(name, "")]
            for root in filter(None, roots):
                files[os.path.join(os.path.expanduser(root), *rest)] = parse
    return list(files.items())


def _upward(folder: str) -> list[str]:
    folders = [folder]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def _scan(folder: str, stamp: _Stamp | None) -> _Listing:
    with os.scandir(folder) as scan:
        entries = list(itertools.islice(scan, _MAX_ENTRIES))
    names = {entry.name for entry in entries}
    if len(entries) == _MAX_ENTRIES:
        names.update(_USUAL_NAMES)
    files = []
    for name in sorted(filter(_ANY_IN_A_PROJECT.fullmatch, names)):
        if not _TEMPLATE.search(name):
            parse = next(each for each, pattern in _IN_A_PROJECT if re.fullmatch(pattern, name))
            files.append((os.path.join(folder, name), parse))
    folders = []
    if names.isdisjoint(_SIGNS_OF_AN_ENVIRONMENT):
        for entry in entries:
            if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED:
                folders.append(entry.path)
    return _Listing(stamp, files[:_MAX_FILES], sorted(folders)[:_MAX_SUBFOLDERS])


def _stamp(status: os.stat_result) -> _Stamp | None:
    """None after so recent a change that another could follow within the same tick of the clock."""
    tick = 0.02 if status.st_mtime_ns % 10**9 else 2
    if abs(time.time() - status.st_mtime) < tick:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
