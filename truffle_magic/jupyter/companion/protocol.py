"""What the companion may ask. `companion/src/protocol.ts` is the other half."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import duration
from truffle_magic.jobs import Job, all_jobs, job_named
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.approval import as_refusal
from truffle_magic.stop.scope import Scope

_cleared: WeakSet[Job] = WeakSet()
"""Ended jobs that the panel leaves out. %truffle jobs still lists them."""


def answer(asked: Mapping[str, Any], session: str) -> dict[str, Any]:
    if asked.get("protocol") != run_cache.PROTOCOL:
        raise TruffleError(
            f"This kernel's truffle_magic speaks protocol {run_cache.PROTOCOL}, and the page's "
            f"speaks {asked.get('protocol')}, so runs will not follow a reload. Install the same "
            "version for both, and restart the kernel and the server."
        )
    cached = run_cache.runs.get(asked.get("run", ""))
    run = cached and cached.run
    match asked:
        case {"type": "list", "notebook": str(notebook)}:
            run_cache.notebooks[session] = notebook
            ours = [each for each in list(run_cache.runs.values()) if each.belongs_in(notebook)]
            sent = asked.get("sent", {})
            for each in ours:
                # A cell that waits to run again shows nothing of its earlier run.
                if each.run is None and sent.get(each.cell_id, each.request_id) == each.request_id:
                    each.seen.reach()
            return {"runs": [each.describe(whole=False) for each in ours]}
        case {"type": "fetch"} if cached:
            return {"run": cached.describe(whole=True)}
        case {"type": "saved", "finished": list(finished), "notebook": str(notebook)}:
            for each in list(run_cache.runs.values()):
                each.restorable &= not each.belongs_in(notebook)
                if each.id in finished:
                    run_cache.runs.pop(each.id, None)
        case {"type": "stop", "kills": bool(kills)} if run:
            _press(run.scope, kills)
        case {"type": "answer", "question": int(number), "text": str(text)} if cached and run:
            cached.answered = number
            run.answer_to(number, as_refusal(text) if asked.get("refuses") else text)
        case {"type": "steer", "text": str(text)} if run:
            return {"taken": run.steer(text)}
        case {"type": "jobs"}:
            listed = [job for job in reversed(all_jobs()) if job not in _cleared]
            return {"jobs": [_row(job) for job in sorted(listed, key=lambda job: job.done)]}
        case {"type": "clearJobs"}:
            _cleared.update(job for job in all_jobs() if job.done)
        case {"type": "stopJob", "job": str(name), "kills": bool(kills)}:
            _press(job_named(name).scope, kills)
        case {"type": "log", "job": str(name)}:
            return {"log": job_named(name).whole_log()}
    return {}


def _press(scope: Scope, kills: bool) -> None:
    """A Stop that comes late, or from a second page, must not cut a checkpoint short."""
    if kills or not scope.signal.aborted:
        scope.press()


def _row(job: Job) -> dict[str, Any]:
    ended, stopping = job.ended.reached, job.scope.signal.aborted
    button = {"label": "Kill now" if stopping else "Stop", "kills": stopping}
    return {
        "name": job.name,
        "title": job.title,
        "facts": " · ".join(filter(None, [job.state, duration(job.elapsed), job.usage])),
        "lastLine": job.last_line,
        "look": "failed" if job.failed else "ended" if ended else "running",
        "button": None if ended else button,
        "cell": job.cell_id,
        "foreign": job.adopted,
    }
