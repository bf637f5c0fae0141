"""The `bash` tool."""

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import TRUNCATED
from truffle_magic.core.tool import AnyTool, Call, with_traits
from truffle_magic.core.traits import Look, Traits
from truffle_magic.process import backends
from truffle_magic.process.command import Command
from truffle_magic.process.spec import CommandSpec

_ELSEWHERE = (
    "The bash tool runs its commands on another machine ({on}), which the user chose. All other "
    "tools work on the notebook's machine, which may have other files: to reach a file on {on}, "
    "use bash."
)


def bash_on(on: str | None) -> AnyTool:
    """The tool for that backend, or for this machine. The model has no say in which."""
    if on is not None:
        backends.prepare(CommandSpec(on=on))  # A bad name should cost no request.
    told = "" if on is None else _ELSEWHERE.format(on=on)
    look = Look(source="command", language="bash")

    @with_traits(Traits(runs="commands", look=look, instructions=told))
    async def bash(
        command: str, timeout: float | None = None, *, signal: AbortSignal, call: Call
    ) -> Result:
        """Run a bash command and return its output.

        Args:
            command: The command. It gets no input.
            timeout: Seconds after which it is ended.
        """
        signal.raise_if_aborted()
        limits = call.limits
        # Models send 0 to mean no limit.
        running = Command(CommandSpec(command, on=on, timeout=timeout or None, limits=limits))
        call.adopt(running)
        call.report(lambda: _result(running, limits, timeout))
        ending = await running.wait()
        if not running.tail(limits.max_result_lines, limits.max_result_bytes).truncated:
            running.discard_log()
        if ending.stopped:
            raise Aborted(signal.reason)
        if ending.problem:
            raise TruffleError(ending.problem)
        return call.progress()

    return bash


bash = bash_on(None)


def _result(command: Command, limits: Limits, timeout: float | None) -> Result:
    ending, waiting = command.exit, command.waiting
    tail = command.tail(limits.max_result_lines, limits.max_result_bytes)
    lines = [tail.text.removesuffix("\n")] if tail.text else []
    lines += [f"[{note}]" for note in command.notes]
    failed = False
    if ending and not ending.stopped:
        failed = ending.timed_out or ending.status != 0
        if ending.timed_out:
            lines.append(f"[timed out after {timeout:g} s]")
        elif failed:
            lines.append(f"[{ending}]")
        elif not lines:
            lines.append("[succeeded, with no output]")
    shown = "\n".join(lines)
    text = strip_colour(shown)
    if tail.truncated:
        path = command.log_path
        rest = f"Read or grep {path} for the rest." if path else "Redirect to a file for the rest."
        text = f"{TRUNCATED} This is the end. {rest}\n{text}"
        shown = f"{TRUNCATED}\n{shown}"  # Without the path, which differs from run to run.
    status = "" if ending else str(waiting or command.status)
    return Result(text=text, shown=(shown,), failed=failed, status=status)
