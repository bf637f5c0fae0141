"""What to run, and how. Every way to start a command builds one `CommandSpec`."""

import errno
import functools
import hashlib
import json
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import IO, Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits

SLOT, FILES = "TRUFFLE_SLOT", "TRUFFLE_FILES"
_HASH_ROUNDS = 10_000  # A value may be a short password.


@dataclass(frozen=True)
class Launch:
    """What the supervisor's process is started with, on this machine."""

    argv: list[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    input: bytes = field(default=b"", repr=False)
    ordinary_terminal: bool = False
    """Under `tty`, the terminal is its standard input too, and has the usual size and line ends."""
    requests: int | None = None
    """A pipe for it to read in place of `input`. It is then a server, and its tree ends with it."""


@dataclass(frozen=True)
class CommandSpec:
    """A field with the name of a flag of ``%%shell`` means what that flag does."""

    script: str = ""
    args: Sequence[str] = ()
    """They become ``$1`` and so on."""
    on: str | None = None
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Only what the user asked to pass."""
    timeout: float | None = None
    limits: Limits = field(default_factory=Limits)
    log: str | None = None
    tty: bool = False
    stdin: bool = False
    bg: bool = False
    no_raise: bool = False
    slots: int | None = None
    keep: str | None = None
    needs: Sequence[str] = ()
    makes: Sequence[str] = ()
    fresh: bool = False
    slot: int | None = None
    """Which of the `slots` it got, from 0."""
    wants_result: bool = False
    """Someone will read its standard output and its errors, each by itself."""
    agent_name: str | None = None
    """The name that an agent gave it. An agent may stop only such a job."""
    cell_id: str | None = None
    notebook: str = ""
    """What its notebook is known by, also after a restart."""
    first_stage: str | None = None
    """The first kept job that its kernel ran."""
    unattended: bool = False
    """A runner such as papermill is running its notebook."""
    folder: str = ""
    """The working folder that it belongs to, which `backends.prepare` notes."""
    program: Sequence[str] = ()
    """Runs in place of bash. `script` is then what it is listed and known by."""
    files: str | None = field(default=None, compare=False)
    """A private folder. Its ``in`` goes with the job, and files come back from its ``out``.

    Wherever the job runs, the variable `FILES` names the folder there.
    """
    inputs: Mapping[str, str] = field(default_factory=dict)
    """By name, a digest of each value in `files`."""
    is_pure: bool = False
    """Its result depends on nothing but `inputs`, so a kept one is made only once."""
    launch: Launch | None = None
    """From `backends.prepare`. Give one in place of `script` to run a program without bash."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any], **overrides: Any) -> "CommandSpec":
        """Takes those flags or keywords that have a field of the same name."""
        known = {each.name: options[each.name] for each in fields(cls) if each.name in options}
        return cls(**(known | overrides))

    @property
    def apart(self) -> bool:
        """Whether the two streams are told apart, which a terminal cannot do."""
        return self.wants_result and not self.tty

    @property
    def bash(self) -> str:
        """What bash is to run."""
        if not self.program:
            return self.script
        first, *rest = self.program
        home = "~/" if first.startswith("~/") else ""
        return f"exec {home}{shlex.join([first.removeprefix(home), *rest])}"

    @property
    def keep_key(self) -> str | None:
        """What all runs of a kept job share, by which another machine knows it."""
        return self.keep and short_hash(json.dumps([self.folder, self.keep]))


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def digest(options: Sequence[object], salt: str) -> str:
    """Tells whether a job's options have changed, without giving any of them away."""
    return _slow_hash(json.dumps(options, sort_keys=True).encode(), salt)


@functools.lru_cache(maxsize=20_000)  # Each run of a sweep's cell asks about each of its jobs.
def _slow_hash(identity: bytes, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", identity, salt.encode(), _HASH_ROUNDS).hex()


def input_file(data: bytes) -> IO[bytes]:
    """An open file that holds `data`. On Linux it needs no writable folder."""
    memfd = getattr(os, "memfd_create", None)
    file = open(memfd("script"), "w+b") if memfd else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def cannot_start(error: OSError) -> TruffleError:
    if error.errno == errno.E2BIG:
        return TruffleError("An argument or variable is too large to pass. Put it in a file.")
    where = f" ({error.filename})" if error.filename else ""
    return TruffleError(f"Cannot start the command: {error.strerror}{where}. Fix that and retry.")
