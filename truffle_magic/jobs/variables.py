"""Puts a job's handle and its result into the user's variables."""

from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.handle import ShellJob
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.request import option

_latest: dict[tuple[int, str], object] = {}
"""For each variable that awaits a result, the claim of the job that was started last."""


def check_names(out: str | None, handle: str | None) -> None:
    if out and out == handle:
        raise TruffleError(f"{option('out')} and {option('job')} both name {out}. Rename one.")


def bind(job: Job, namespace: dict[str, Any], out: str | None, handle: str | None) -> None:
    """Until it ends, `out` is undefined, so that no earlier job's result can pass for its own."""
    if handle:
        namespace[handle] = ShellJob(job)
    if not out:
        return
    key, claim = (id(namespace), out), object()
    _latest[key] = claim
    namespace.pop(out, None)

    def deliver() -> None:
        if _latest.get(key) is claim:
            namespace[out] = job.result()

    job.ended.then(deliver)
