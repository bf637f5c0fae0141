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
from truffle_magic.jobs.registry import all_jobs, job_named, locked, submit
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope

_POLL_SECONDS = 0.1
_LOG, _LAST_LINES = (100, 8 * KB), (20, 2 * KB)
_MAX_LISTED = 40
_MAX_MATCHES = 50
_WAITS = "wait returns when the job ends, prints a line matching pattern, or after timeout seconds."


class JobsTool(Tool[..., Any]):
    def traits_for(self, arguments: Mapping[str, Any]) -> Traits:
        if arguments.get("action") == "start":
            return replace(self.traits, look=Look(source="command", language="bash"))
        if arguments.get("action") in ("list", "log", "wait"):
            return replace(self.traits, changes="nothing")
        return self.traits


class AgentsJobs:
    """The jobs as one turn may use them. `scope` is the turn's own, and is no job's parent."""

    def __init__(
        self, scope: Scope, on: str | None, cell_id: str | None, on_start: Callable[[Job], object]
    ) -> None:
        self._scope, self._on, self._cell_id, self._on_start = scope, on, cell_id, on_start
        self._searches: dict[tuple[Job, str], LineSearch] = {}

    def tool(self) -> AnyTool:
        async def jobs(
            action: Literal["start", "list", "log", "wait", "stop"],
            command: str = "",
            job: str | int = "",
            pattern: str = "",
            timeout: float = 0,
            *,
            signal: AbortSignal,
            call: Call,
        ) -> Result:
            signal.raise_if_aborted()
            if action == "list":
                return self._list()
            if action == "start":
                return self._start(command, str(job), call)
            found = self._named(str(job).strip())
            call.report(lambda: _report(found, _LAST_LINES))
            if action == "log":
                return await self._log(found, pattern, signal)
            if action == "wait":
                return await self._wait(found, pattern, timeout, call)
            return await _stop(found)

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

        jobs.__doc__ = f"Background jobs. start runs a long bash command. {_WAITS}"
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
        for candidate in (name, AGENT_PREFIX + name):
            if any(job.name == candidate for job in jobs):
                return job_named(candidate)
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

    def _start(self, command: str, name: str, call: Call) -> Result:
        if not command.strip():
            raise TruffleError("Nothing was started. Call it again with the argument command.")
        with locked():
            spec = CommandSpec(
                script=command,
                limits=call.limits,
                on=self._on,
                bg=True,
                agent_name=_free_name(name, command),
                cell_id=self._cell_id,
            )
            job, _ = submit(spec, Scope(call.limits.grace))
        self._on_start(job)
        told = f"Started job {job.name}."
        return Result(told, shown=(f"{told} To end it, run %truffle stop {job.name}",))

    async def _log(self, job: Job, pattern: str, signal: AbortSignal) -> Result:
        heading = f"Job {job.name} runs: {shorten(job.secrets.mask(job.spec.script), 2 * KB)}"
        if not pattern:
            return Result(f"{heading.strip()}\n{_report(job, _LOG).text}")
        search = LineSearch(job, pattern, signal)
        lines = await off_loop(
            lambda: list(itertools.islice(iter(search.next, None), _MAX_MATCHES))
        )
        if len(lines) == _MAX_MATCHES:
            lines.append(f"{TRUNCATED} These are the first matches.")
        return Result("\n".join(lines) or "No line matches.")

    async def _wait(self, job: Job, pattern: str, timeout: float, call: Call) -> Result:
        deadline = time.monotonic() + (timeout if timeout > 0 else math.inf)
        if pattern and (job, pattern) not in self._searches:
            self._searches[job, pattern] = LineSearch(job, pattern, self._scope.signal)
        search = self._searches.get((job, pattern))
        while True:
            has_ended = job.ended.reached  # Read first, so that its last lines are searched too.
            if search and (line := await off_loop(search.next)):
                return Result(f"Job {job.name} printed: {line}")
            if has_ended:
                job.unreported &= not job.spec.agent_name
                return _report(job, _LAST_LINES)
            if time.monotonic() >= deadline:
                return Result(f"Waited {timeout:g} s. {_report(job, _LAST_LINES).text}")
            if call.is_steered():
                return Result(WAIT_CUT_SHORT)
            with anyio.move_on_after(_POLL_SECONDS):
                await job.ended.wait()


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
    return Result(f"Job {job.name} has ended.")


def _report(job: Job, size: tuple[int, int]) -> Result:
    state = f"has ended: {job.state}" if job.exit else f"is still {job.state}"
    output = job.problem or job.tail(*size).rstrip()
    text = f"Job {job.name} {state}."
    if output:
        text += f" Its last output:\n{output}"
    return Result(text, status=str((job.command and job.command.waiting) or ""))


def _free_name(wanted: str, command: str) -> str:
    """From the call alone where it can be, since a replay's later calls name the job by it."""
    script = re.search(r"([\w-]+)\.(?:py|sh|R|jl)\b", command)
    words = wanted.removeprefix(AGENT_PREFIX) or (script[1] if script else command.split()[0])
    name = AGENT_PREFIX + (re.sub(r"[^\w.-]+", "-", words)[:30].strip("-") or "job")
    taken = {job.name for job in all_jobs(math.inf) if not job.gone.reached}
    numbered = (f"{name}-{n}" for n in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)
