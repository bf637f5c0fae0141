"""``%truffle results``: the space that Python jobs take, and the way to free it."""

import math
import time

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import duration, listed, plural
from truffle_magic.jobs import all_jobs
from truffle_magic.jobs.python.folder import JobFolder, all_folders, is_orphan
from truffle_magic.jupyter.magics.commands.jobs import table
from truffle_magic.jupyter.session import Session
from truffle_magic.process.folders import working_folder
from truffle_magic.process.kept.directory import all_kept


def results(session: Session, delete: str | None) -> str:
    own = {job.files: job for job in all_jobs(0)}
    names = {path: job.name for path, job in own.items() if path}
    if delete:
        return _delete(delete, names)
    rows, total = [], 0
    for folder in sorted(all_folders(), key=lambda each: each.label().get("started", math.inf)):
        label, total = folder.label(), total + (size := folder.size())
        age = f"{duration(time.time() - label['started'])} old" if label else ""
        name = names.get(folder.path) or label.get("keep") or ""
        rows.append((name, folder.id, _megabytes(size), age, label.get("folder", "")))
    if not rows:
        return "No Python job has stored anything."
    way_out = "To free it, run %truffle results --delete with a job, an id, or all for this folder."
    return "\n".join([*table(rows), f"{_megabytes(total)} in all. {way_out}"])


def _delete(wanted: str, names: dict[str, str]) -> str:
    def is_meant(folder: JobFolder) -> bool:
        label = folder.label()
        is_here = folder.path in names or label.get("folder") == working_folder()
        its_names = "all", names.get(folder.path), label.get("keep")
        return wanted == folder.id or (is_here and wanted in its_names)

    chosen = list(filter(is_meant, all_folders()))
    if not chosen and wanted != "all":
        raise TruffleError(f"Nothing is stored for {wanted!r}. Run %truffle results for a list.")
    jobs = [(job.files, job.exit) for job in all_jobs()]
    jobs += [(job.record.files, job.exit) for job in all_kept(everywhere=True)]
    has_ended = {path: bool(ending) for path, ending in jobs}

    def is_free(folder: JobFolder) -> bool:
        """One that no list has may be queued in another kernel."""
        label = folder.label()
        return has_ended.get(folder.path, folder.has_result() or not label or is_orphan(label))

    free = list(filter(is_free, chosen))
    size = sum(folder.size() for folder in free)
    for folder in free:
        folder.remove()
    lines = [f"Deleted what {plural(len(free), 'job')} had stored: {_megabytes(size)}."]
    if busy := [names.get(each.path, each.id) for each in chosen if each not in free]:
        lines.append(f"Left, as not yet ended: {listed(busy)}.")
    return "\n".join(lines)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
