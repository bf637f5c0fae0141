"""A Slurm job's batch script, and the folder through which its node talks to us."""

import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.process import spawn
from truffle_magic.process.spec import FILES, SLOT, CommandSpec, Launch
from truffle_magic.process.trees import MARK

_SET_ON_THE_NODE = ("BASH_ENV", "TRUFFLE_BASH_ENV", "PYTHONUNBUFFERED", SLOT)
_CHUNK = 1 << 20
_WARNS_BY_TERM = re.compile(r"--signal[= ]+R?BR?:((SIG)?TERM|15)\b", re.IGNORECASE)


def interpreter(script: str) -> list[str]:
    """What its ``#!`` line names, as Linux reads that: a program, and at most one argument."""
    first = script.lstrip().partition("\n")[0]
    return first[2:].strip().split(maxsplit=1) if first.startswith("#!") else []


def directives(script: str) -> list[str]:
    """The #SBATCH lines that Slurm would read, which are those before the first command."""
    lines = (line.strip() for line in script.splitlines())
    head = takewhile(lambda line: not line or line.startswith("#"), lines)
    return [line for line in head if line.startswith("#SBATCH")]


def sets(script: str, short: str, long: str) -> bool:
    """Whether the script's directives give that option."""
    for line in directives(script):
        with suppress(ValueError):  # sbatch will say what is wrong with the quotes.
            for word in shlex.split(line[len("#SBATCH") :], comments=True):
                if word.partition("=")[0] == long or (short and word.startswith(short)):
                    return True
    return False


class SharedFolder:
    """It is in the working folder, where Slurm itself would put the output, or else at home."""

    def __init__(self, spec: CommandSpec, launch: Launch) -> None:
        self._spec, self._launch = spec, launch
        self._read: dict[str, int] = {}
        variables = [*sorted(spec.env.items()), *sorted(spec.inputs.items())]
        identity = ascii([spec.keep_key, spec.script, variables]).encode()
        self._mark = hashlib.sha256(identity if spec.keep else os.urandom(16)).hexdigest()[:16]
        for parent in (launch.cwd, os.path.expanduser("~")):
            self.path = Path(parent, f".truffle-slurm-{self._mark}").absolute()
            if spec.keep and not os.path.isdir(self.path):  # Release 0.1.0 kept its jobs there.
                self.path = self.path.with_name(f".truffle-slurm-{spec.keep_key}")
            if "\\" not in str(self.path):  # Slurm would drop it from a file's name.
                with suppress(OSError):
                    self._create()
                    return
        raise TruffleError(
            "Cannot write the job's output in the working folder or at home. "
            "Pass --cwd with a folder that the compute nodes share."
        )

    @property
    def job(self) -> str:
        """As sbatch gave it. A kept job's is still here after this machine has restarted."""
        return (self.path / "job").read_text()

    @job.setter
    def job(self, job: str) -> None:
        (self.path / "job").write_text(job)

    @property
    def files(self) -> Path:
        """Stands in for the job's own folder, which the node may not see."""
        return self.path / "files"

    @property
    def batch_script_name(self) -> str:
        """Unique to one submission, so that squeue can tell its job. Empty before that."""
        return next((path.name for path in self.path.glob("batch-*")), "")

    @property
    def is_submitted(self) -> bool:
        return bool(self.job or self.batch_script_name)

    @property
    def holds_another_script(self) -> bool:
        """It is that of an earlier run of this kept job, from before an edit."""
        return (self.path / "mark").read_text() not in ("", self._mark)

    def clear(self) -> None:
        self.remove()
        self._create()

    def options(self) -> list[str]:
        script, pattern = self._spec.script, str(self.path / "slurm").replace("%", "%%")
        output = [] if sets(script, "-o", "--output") else [f"--output={pattern}"]
        return [*output, "--open-mode=append"] if output else []

    def write_batch_script(self) -> str:
        """Returns its path."""
        env, path = self._launch.env, self.path / f"batch-{os.urandom(8).hex()}"
        lists = {
            "needed": list(self._spec.env),
            "settings": [f"{MARK}={self._mark}"]
            + ([f"{FILES}={self.files}"] if self._spec.files else [])
            + [f"{name}={env[name]}" for name in _SET_ON_THE_NODE if name in env],
            "interpreter": interpreter(self._spec.bash),
            "arguments": self._spec.args if interpreter(self._spec.bash) else self._launch.argv[1:],
            "ender": [*spawn.module_argv(f"{__package__}.node"), self._mark],
        }
        own = directives(self._spec.script)
        lines = [
            "#!/usr/bin/env bash",
            "#SBATCH --job-name=notebook",  # A later line wins.
            *own,
            f"folder={shlex.quote(str(self.path))}",
            f"ticket={path.name}",
            f"warned_by_term={'1' if _WARNS_BY_TERM.search(' '.join(own)) else ''}",
            f"errors={'err' if self._spec.apart else 'out'}",
            *(f"{name}=({shlex.join(words)})" for name, words in lists.items()),
            Path(__file__).with_name("batch.sh").read_text(),
        ]
        (self.path / "mark").write_text(self._mark)
        (self.path / "script").write_bytes(self._launch.input)
        path.write_bytes(os.fsencode("\n".join(lines)))
        return str(path)

    def news(self, name: str) -> Iterator[bytes]:
        """What the file had gained when this was called. Opening it anew makes NFS look again."""
        with suppress(OSError), open(self.path / name, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(min(self._read.get(name, 0), size))
            while file.tell() < size and (data := file.read(_CHUNK)):
                self._read[name] = file.tell()
                yield data

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _create(self) -> None:
        self.path.mkdir(0o700, exist_ok=True)
        if self.path.lstat().st_uid != os.getuid():
            raise PermissionError
        for name in ("job", "mark", "events", "out", "err", "slurm"):
            (self.path / name).touch()  # Now, since NFS remembers that a file was missing.
        (self.path / ".gitignore").write_text("*\n")
