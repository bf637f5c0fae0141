"""How the plain jobs of an earlier kernel ended. keeper/orphan.py writes the records."""

import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from truffle_magic.process.exit import LOST, Exit
from truffle_magic.process.folders import data_folder, working_folder
from truffle_magic.process.spec import CommandSpec
from truffle_magic.secrets.masking import Secrets

_TITLE_CHARS = 200
_KILLING_SECONDS = 10


@dataclass(frozen=True)
class OrphanRecord:
    name: str
    """Its name in the kernel that has gone."""
    title: str
    """The script's first line, masked."""
    started: float
    ended: float | None
    """By `time.time`. None, like `exit`, while it is still using its grace period."""
    exit: Exit | None
    killed: bool
    """It was still running at the end of its grace period."""
    log_path: str | None


def orphan_records() -> list[OrphanRecord]:
    """Those that were running in the current folder when their kernel went, oldest first."""
    jobs: list[OrphanRecord] = []
    if sys.platform != "win32":  # There a job ends with its kernel, and leaves no record.
        from truffle_magic.process.keeper.orphan import VERSION, prune

        folder, here = data_folder("former"), working_folder()
        prune(folder)
        for path in Path(folder).glob("*.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                record = json.loads(path.read_bytes())
                if record["version"] == VERSION and record["folder"] == here:
                    jobs.append(_job_in(record))
    return sorted(jobs, key=lambda job: job.started)


def new_record(name: str, spec: CommandSpec, log_path: str | None, started: float) -> str:
    """What a supervisor needs to carry on if this process dies."""
    assert spec.launch
    secrets = Secrets.from_environment({**spec.launch.env, **spec.env})
    limits, script = spec.limits, secrets.mask(spec.script.strip()[:4096])
    record = {
        "name": name,
        "title": script.partition("\n")[0][:_TITLE_CHARS],
        "folder": spec.folder,
        "started": started,
        "log": log_path,
        "cap": None if spec.log else [limits.max_log_bytes, limits.max_log_tail_bytes],
    }
    return json.dumps([data_folder("former"), record])


def _job_in(record: dict[str, Any]) -> OrphanRecord:
    ended, ending = record.get("ended"), None
    if ended is not None:
        cause = record["cause"]
        ending = Exit(record["status"], stopped=cause == "stopped", timed_out=cause == "timeout")
    elif time.time() > record["deadline"] + _KILLING_SECONDS:
        ended, ending = record["orphaned"], LOST
    log = record["log"] if record["log"] and os.path.isfile(record["log"]) else None
    killed = record.get("killed", False)
    return OrphanRecord(
        record["name"], record["title"], record["started"], ended, ending, killed, log
    )
