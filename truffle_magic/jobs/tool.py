"""The `jobs` tool. Its results name no times and no private paths, so that they replay."""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import anyio

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import TRUNCATED, plural, shorten
from truffle_magic.core.tool import WAIT_CUT_SHORT, AnyTool, Call, Tool
from truffle_magic.core.traits import Look, Traits
from truffle_magic.jobs.job import AGENT_PREFIX, Job
from truffle_magic.jobs.lines import LineSearch
from truffle_magic.jobs.registry import all_jobs, job_named, locked, submit, will_start
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope

_POLL_SECONDS = 0.1
_LOG, _LAST_LINES = (100, 8 * KB), (20, 2 * KB)
_MAX_LISTED = 40
_MAX_MATCHES = 50
_KEPT_PREFIX = "agent-"
_WAITS = (
    "wait takes one job or several (a,b). It returns when all have ended, one fails or prints a "
    "line matching pattern, or after timeout seconds."
)
_STARTS = "start runs a long bash command, under the name job. With keep, it outlives the kernel."


class JobsTool(Tool[..., Any]):
    def traits_for(self, arguments: Mapping[str, Any]) -> Traits:
        if arguments.get("action") == "start":
            return replace(self.traits, look=Look(source="command", language="bash"))
        if arguments.get("action") in ("list", "log", "wait"):
            return replace(self.traits, changes="nothing")
        return self.traits


class AgentsJobs:
    """The jobs as one turn may use them. `scope` is the turn's own, and is no job's parent."""

    def __init__(self, scope: Scope, base: CommandSpec, on_start: Callable[[Job], object]) -> None:
        """`base` says where the turn's jobs run, and whose they are."""
        self._scope, self._base, self._on_start = scope, base, on_start
        self._searches: dict[tuple[Job, str], LineSearch] = {}
        self._told_of: set[Job] = set()

    def tool(self) -> AnyTool:
        async def jobs(
            action: Literal["start", "list", "log", "wait", "stop"],
            command: str = "",
            job: str | int = "",
            pattern: str = "",
            timeout: float = 0,
            keep: bool = False,
            *,
            signal: AbortSignal,
            call: Call,
        ) -> Result:
            signal.raise_if_aborted()
            if action == "list":
                return self._list()
            if action == "start":
                return self._start(command, str(job), keep, call)
            names = re.findall(r"[^\s,]+", str(job)) if action == "wait" else [str(job).strip()]
            found = list(dict.fromkeys(map(self._named, names or [""])))
            call.report(lambda: _reports(found))
            if action == "log":
                return await self._log(found[0], pattern, signal)
            if action == "wait":
                return await self._wait(found, pattern, timeout, call)
            return await _stop(found[0])

        async def reader(
            action: Literal["list", "log", "wait"],
            job: str | int = "",
            pattern: str = "",
            timeout: float = 0,
            *,
            signal: AbortSignal,
            call: Call,
        ) -> Result:
            return await jobs(action, "", job, pattern, timeout, signal=signal, call=call)

        jobs.__doc__ = f"Background jobs. {_STARTS} {_WAITS}"
        reader.__doc__, reader.__name__ = f"Background jobs. {_WAITS}", jobs.__name__
        return JobsTool(jobs, Traits(runs="commands", made_per_turn=True, read_only_form=reader))

    def _others(self) -> list[Job]:
        """A background agent would wait for itself for ever."""
        return [job for job in all_jobs(0) if job.scope is not self._scope]

    def _named(self, name: str) -> Job:
        jobs = self._others()
        running = [job for job in jobs if not job.exit]
        if not name and len(running or jobs) == 1:
            return (running or jobs)[0]
        if any(job.name == name for job in jobs):
            return job_named(name)
        for job in reversed(jobs):
            if job.spec.agent_name in (AGENT_PREFIX + name, _KEPT_PREFIX + name):
                return job_named(job.name)
        cause = f"There is no job {name[:80]!r}." if name else "Say which job."
        known = ", ".join(job.name for job in jobs[-_MAX_LISTED:]) or "none"
        raise TruffleError(f"{cause} The jobs are: {known}.")

    def _list(self) -> Result:
        jobs = self._others()
        ended = [job for job in jobs if job.exit]
        hidden = set(ended[:-_MAX_LISTED])
        rows = [f"{plural(len(hidden), 'older job')} not listed."] if hidden else []
        for job in jobs:
            if job not in hidden:
                whose = "" if job.spec.agent_name else ", the user's"
                rows.append(f"Job {job.name} ({job.state}{whose}): {job.title}")
        return Result("\n".join(rows) or "There are no jobs.")

    def _start(self, command: str, name: str, keep: bool, call: Call) -> Result:
        if not command.strip():
            raise TruffleError("Nothing was started. Call it again with the argument command.")
        with locked():
            name = _free_name(name, command, keep=keep)
            spec = replace(self._base, script=command, limits=call.limits, bg=True, agent_name=name)
            if keep:
                spec = replace(spec, keep=name)
            is_new = not keep or will_start(spec)
            job, _ = submit(spec, Scope(call.limits.grace))
        if not is_new:
            job.mark_seen()
            way_on = "For a fresh run, start it again." if job.exit else "Wait for it."
            told = f"It was started before, and not again. {way_on} {_reports([job]).text}"
            return Result(told, skipped=True)
        self._on_start(job)
        told = f"Started job {job.name}."
        return Result(told, shown=(f"{told} To end it, run %truffle stop {job.name}",))

    async def _log(self, job: Job, pattern: str, signal: AbortSignal) -> Result:
        heading = f"Job {job.name} runs: {shorten(job.secrets.mask(job.spec.script), 2 * KB)}"
        if job.spec.agent_name:
            job.mark_seen()
        if not pattern:
            return Result(f"{heading.strip()}\n{_report(job, _LOG).text}")
        search = LineSearch(job, pattern, signal)
        lines = await off_loop(
            lambda: list(itertools.islice(iter(search.next, None), _MAX_MATCHES))
        )
        if len(lines) == _MAX_MATCHES:
            lines.append(f"{TRUNCATED} These are the first matches.")
        return Result("\n".join(lines) or "No line matches.")

    async def _wait(self, jobs: list[Job], pattern: str, timeout: float, call: Call) -> Result:
        deadline = time.monotonic() + (timeout if timeout > 0 else math.inf)
        searched = jobs if pattern else []
        for job in searched:
            if (job, pattern) not in self._searches:
                self._searches[job, pattern] = LineSearch(job, pattern, self._scope.signal)
        while True:
            # Read first, so that their last lines are searched too.
            running = [job for job in jobs if not job.ended.reached]
            ended = [job for job in jobs if job not in running]
            for job in searched:
                if line := await off_loop(self._searches[job, pattern].next):
                    return Result(f"Job {job.name} printed: {line}")
            if failed := [job for job in ended if job.failed and job not in self._told_of]:
                self._note_told(ended)
                # How far the others have come differs from run to run, so it is not recorded.
                others = (_report(job, _LAST_LINES).text for job in jobs if job is not failed[0])
                return replace(_reports(failed[:1]), notes=tuple(others))
            if not running:
                self._note_told(ended)
                return _reports(jobs)
            if time.monotonic() >= deadline:
                return Result(f"Waited {timeout:g} s. {_reports(jobs).text}")
            if call.is_steered():
                return Result(WAIT_CUT_SHORT)
            with anyio.move_on_after(_POLL_SECONDS):
                await running[0].ended.wait()

    def _note_told(self, ended: list[Job]) -> None:
        self._told_of.update(ended)
        for job in ended:
            if job.spec.agent_name:
                job.unreported = False
                job.mark_seen()


def still_running(jobs: Iterable[Job]) -> list[str]:
    return [
        f"Job {job.name} runs on. To end it, run %truffle stop {job.name}"
        for job in jobs
        if not (job.exit or job.scope.signal.aborted)
    ]


async def _stop(job: Job) -> Result:
    if not job.spec.agent_name and not job.exit:
        raise TruffleError(
            f"Job {job.name} is the user's, so you may not end it, in this or any other way. "
            f"Tell them to run %truffle stop {job.name}"
        )
    if job.spec.agent_name and not job.gone.reached:
        job.unreported = False
        job.scope.signal.abort()
        await job.gone.wait()
        await job.settled.wait()
        job.mark_seen()
    return Result(f"Job {job.name} has ended.")


def _reports(jobs: list[Job]) -> Result:
    reports = [_report(job, _LAST_LINES) for job in jobs]
    status = next((each.status for each in reports if each.status), "")
    return Result("\n\n".join(each.text for each in reports), status=status)


def _report(job: Job, size: tuple[int, int]) -> Result:
    state = f"has ended: {job.state}" if job.exit else f"is still {job.state}"
    output = job.problem or job.tail(*size).rstrip()
    text = f"Job {job.name} {state}."
    if output:
        text += f" Its last output:\n{output}"
    return Result(text, status=str((job.command and job.command.waiting) or ""))


def _free_name(wanted: str, command: str, *, keep: bool) -> str:
    """From the call alone where it can be, since a replay's later calls name the job by it."""
    script = re.search(r"([\w-]+)\.(?:py|sh|R|jl)\b", command)
    prefix = _KEPT_PREFIX if keep else AGENT_PREFIX
    words = wanted.removeprefix(AGENT_PREFIX).removeprefix(prefix)
    words = words or (script[1] if script else command.split()[0])
    name = prefix + (re.sub(r"[^\w.-]+", "-", words)[:30].strip("-") or "job")
    taken = {job.name for job in all_jobs(0 if keep else math.inf) if _holds_name(job, command)}
    numbered = (f"{name}-{n}" for n in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _holds_name(job: Job, command: str) -> bool:
    """The same command gets its kept job back, so that a replay after a restart starts no copy."""
    if not isinstance(job.command, KeptCommand):
        return not job.gone.reached
    if not job.spec.agent_name:
        return True
    return job.spec.script != command and not (job.gone.reached and job.command.seen)
