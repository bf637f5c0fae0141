"""``%%agent``: a turn on the kernel's event loop, or with ``--bg`` as a job on a thread."""

import asyncio
import contextvars
import threading
from argparse import Namespace
from functools import partial

from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.magics.blocking import run_on_this_thread
from truffle_magic.jupyter.magics.grammar import agent_flags
from truffle_magic.jupyter.magics.job_views import JobView, attach
from truffle_magic.jupyter.magics.reruns import refuse_a_second_turn
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.sharing.kernel_queue import is_ours
from truffle_magic.jupyter.turn import AgentTurn
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.models.choice import acp_name
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.owner import acting_for
from truffle_magic.stop.scope import Scope


def run_agent_blocking(session: Session, line: str, body: str) -> object:
    """The kernel's loop is held up by the caller, so the turn gets one of its own."""
    if session.chat.is_busy:
        raise TruffleError("A turn is already running. Run this %%agent once it has ended.")
    return run_on_this_thread(lambda: run_agent(session, line, body))


async def run_agent(session: Session, line: str, body: str) -> object:
    """Returns the cell's value: a typed answer that ``--out`` does not take."""
    if is_ours(origin := Origin(session.shell)):
        if share := session.chat.share:
            await share.take_turn(origin)
        return None
    flags, lead = agent_flags().read_leading(line)
    agent_flags().refuse_misplaced(lead, body)
    prompt = "\n".join(filter(None, [lead, body.removesuffix("\n")]))
    if not prompt.strip():
        raise TruffleError("The cell is empty. Write your request on the lines below %%agent.")
    session.settings.check_guards()
    name = acp_name(flags.model or session.settings.model_in_force)
    if flags.bg and name is None:
        await _start_job(session, flags, prompt)
        return None
    with Scope(session.settings.grace) as scope, interruptible(scope):
        scope.hold(session.chat.busy())
        view = CellView(session.shell)
        if name is None:
            turn = AgentTurn(session, flags, scope, view)
        else:
            from truffle_magic.jupyter.acp_turn import AcpTurn

            turn = AcpTurn(session, flags, scope, view, name)
        session.note_cell(lambda: CellView(session.shell).show_final(turn))
        with view.showing(turn):
            answer = await turn.take(turn.masked(prompt))
    if flags.out:
        turn.changes.assign(flags.out, answer)
    return answer if flags.kind and not flags.out else None


async def _start_job(session: Session, flags: Namespace, prompt: str) -> None:
    refuse_a_second_turn(session)
    view, scope = JobView(session), Scope(session.settings.grace)
    turn = AgentTurn(session, flags, scope, view)
    prompt = turn.masked(prompt)
    with interruptible(scope), cancel_on_abort(scope.signal):
        await turn.brief_for_background(prompt)
    turn.job = job = TurnJob(turn, prompt, turn.cell_id)
    session.chat.undo.share_kernel(turn.changes.files)
    with acting_for(None):
        work = partial(contextvars.copy_context().run, _work, turn, job, prompt, flags.out)
        threading.Thread(target=work, name="truffle-agent", daemon=True).start()
    session.note_cell(lambda: attach(session, job))
    view.show(turn, job.ended)


def _work(turn: AgentTurn, job: TurnJob, prompt: str, out: str | None) -> None:
    stopped, fault = False, ""
    try:
        with turn.scope:
            answer = asyncio.run(turn.take(prompt))
        if out:
            turn.changes.assign(out, answer)
    except Aborted:
        stopped = True
    except BaseException as error:  # Whatever it is, the job has to end.
        text = str(error) if isinstance(error, TruffleError) else repr(error)
        fault = turn.masked(one_line(text, 2_000))
    job.finish(stopped=stopped, fault=fault)
