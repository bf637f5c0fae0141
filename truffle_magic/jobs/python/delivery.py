"""Puts what a cell's job returned into the notebook, and spares what the user has set meanwhile."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from truffle_magic.core.text import listed, one_line
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.python.folder import JobFolder, Returned
from truffle_magic.jobs.python.task import collect
from truffle_magic.jobs.python.worker import module_state
from truffle_magic.jobs.python.worker.pickling import digest, is_array, notebook


class Meanwhile:
    """Tells which variables have been set or changed since it was made."""

    def __init__(self, digests: Mapping[str, str], assigned: Callable[[], set[str]]) -> None:
        """`assigned` gives what cells have assigned since: ``n = 5`` may leave the same object."""
        self._ids = {name: id(value) for name, value in notebook().copy().items()}
        self._digests, self._assigned = digests, assigned

    def touched(self, names: Iterable[str]) -> set[str]:
        assigned = self._assigned()
        return {name for name in names if name in assigned or self._differs(name)}

    def _differs(self, name: str) -> bool:
        if name not in notebook():
            return name in self._ids
        try:
            value = notebook()[name]
            was_changed = name in self._digests and digest(value) != self._digests[name]
            return was_changed or id(notebook()[name]) != self._ids.get(name)
        except Exception:  # A cell is changing it right now.
            return True


def deliver(
    job: Job, wanted: Collection[str], meanwhile: Meanwhile | None, inputs: Mapping[str, str]
) -> None:
    """Once it has ended. `wanted` are the names given by hand, and `inputs` today's digests."""
    returned, names = collect(job), notebook()
    values = returned.values
    touched = meanwhile.touched([*values, *returned.deleted]) if meanwhile else set()
    # A kept job's result was made from the values of its own day.
    touched |= set(job.changed_inputs(inputs))
    held = {name: values.pop(name) for name in sorted(touched) if name in values}
    job.held_back = {
        name: value for name, value in held.items() if names.get(name, held) is not value
    }
    for name, value in values.items():
        is_same_array = name in returned.changed and name in returned.alone
        if not (is_same_array and _copy_into(names.get(name), value)):
            names[name] = value
    for name in set(returned.deleted) - touched:
        names.pop(name, None)
    module_state.restore(returned.state)
    job.remarks = list(map(job.mask, _remarks(job, returned, values)))
    if job.exit and not (job.failed or job.exit.stopped):
        job.failure = _failure(job, returned, set(wanted) - values.keys() - touched)
    if job.files and not (job.spec.keep or returned.unloaded or held):
        JobFolder(job.files).remove_values()


def _copy_into(old: Any, new: Any) -> bool:
    """So that an array's views change with it, and its file if it maps one."""
    if not (is_array(old) and is_array(new) and old.flags.writeable):
        return False
    if fits := (old.shape, old.dtype) == (new.shape, new.dtype):
        old[...] = new
    return fits


def _failure(job: Job, returned: Returned, missing: set[str]) -> str:
    if missing:
        return f"Job {job.name} did not give {listed(sorted(missing))}, which --out names."
    if stale := sorted((returned.lost | returned.unloaded).keys() & returned.changed):
        return f"Job {job.name} changed {listed(stale)}, but that change could not come back."
    return ""


def _remarks(job: Job, returned: Returned, bound: Collection[str]) -> list[str]:
    lines = [f"Back in the kernel: {listed(sorted(bound))}."] if bound else []
    if job.held_back:
        first = min(job.held_back)
        lines.append(
            f"Set meanwhile, and so left as it is: {listed(sorted(job.held_back))}. The job's "
            f"value is on its handle: import truffle_magic; "
            f"truffle_magic.job({job.name!r}).held_back[{first!r}]"
        )
    for name, why in returned.lost.items():
        old = " The kernel still has the old one." if name in notebook() else ""
        lines.append(f"{name} could not be sent back ({one_line(why)}).{old}")
    for name, why in returned.unloaded.items():
        again = " Mend that, and run the cell in a new kernel." if job.spec.keep else ""
        lines.append(f"{name} cannot be loaded here ({one_line(why)}).{again}")
    was_ended = job.command and job.exit and (job.exit.stopped or job.exit.timed_out)
    if was_ended and not (returned.error or returned.values):
        lines.append("It ended before it could send anything back.")
    return lines
