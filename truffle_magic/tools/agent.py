"""The tool that hands a task to a sub-agent."""

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import shorten
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import Look, Traits


@with_traits(Traits(changes="nothing", runs_alone=False, delegates=True, look=Look(source="task")))
async def agent(task: str, *, signal: AbortSignal, call: Call) -> Result:
    """Give a task to a sub-agent that has your tools but not this conversation."""
    signal.raise_if_aborted()
    if call.delegate is None or not task.strip():
        raise TruffleError("A sub-agent needs a task, and a run to be part of.")
    answer = await call.delegate(task, call)
    # Its transcript already shows the answer.
    return Result(shorten(answer, call.limits.max_result_bytes), shown=())
