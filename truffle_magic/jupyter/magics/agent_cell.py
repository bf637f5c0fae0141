"""``%%agent``: one turn of the conversation, on the kernel's own event loop."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from functools import partial, reduce

from truffle_magic.agent.guidance import read_guidance
from truffle_magic.agent.instructions import instructions_for
from truffle_magic.agent.run import Run
from truffle_magic.agent.turn import stoppable
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Event, Notice
from truffle_magic.core.text import clean
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.magics.grammar import agent_flags
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook_turn import notebook_turn
from truffle_magic.jupyter.replies import open_replies
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.toolbox import tools_for
from truffle_magic.jupyter.view.approval import approve
from truffle_magic.jupyter.view.publisher import Publisher


async def run_agent(session: Session, cell: Cell, line: str, body: str) -> object:
    """Returns the cell's value: a typed answer that ``--out`` does not take."""
    flags, lead = agent_flags().read_leading(line)
    agent_flags().refuse_misplaced(lead, body)
    prompt = "\n".join(filter(None, [lead, body.removesuffix("\n")]))
    if not prompt.strip():
        raise TruffleError("The cell is empty. Write your request on the lines below %%agent.")
    changes = Changes(session.shell.user_ns, keep_values=session.settings.undo_variables)
    run = _new_run(session, cell, flags, changes)
    prompt = run.secrets.mask(clean(prompt))
    cell.details = lambda: str(run.usage) if run.usage.requests else ""
    earlier = session.last_changes
    with cell.running():
        try:
            async with stoppable(run):
                answer = await _answer(session, cell, run, flags, changes, prompt)
        finally:
            cell.transcript.conclude(stopped=run.signal.aborted)
            if summary := changes.summary():
                cell.transcript.apply(Notice(f"Changes: {'; '.join(summary)}."))
            if earlier and earlier is not session.last_changes:
                earlier.variables.clear()  # Now, not at some later collection: they may be huge.
            cell.metadata["usage"] = asdict(run.usage)
            session.count(prompt, run.usage)
            session.show_last_cell = lambda: cell.show_record(publisher=Publisher(session.shell))
    if flags.out:
        session.shell.user_ns[flags.out] = answer
    return answer if flags.kind and not flags.out else None


def _new_run(session: Session, cell: Cell, flags: Namespace, changes: Changes) -> Run:
    budget = {name: value for name, value in vars(flags).items() if name.startswith("max_")}
    cell.stop.grace = session.settings.grace
    return Run(
        limits=session.settings.limits(**budget),
        scope=cell.stop,
        approve=partial(approve, cell) if flags.ask or session.settings.ask else None,
        on_change=changes.note_file,
    )


async def _answer(
    session: Session, cell: Cell, run: Run, flags: Namespace, changes: Changes, prompt: str
) -> object:
    kind = flags.kind and _type_named(flags.kind, session)
    run.tools = await tools_for(session, cell, flags, changes)
    async with open_replies(session, cell, run, prompt, flags.model) as (replier, emit):
        from truffle_magic.agent.answer import TypedAnswer
        from truffle_magic.agent.loop import Loop

        def follow(event: Event) -> None:
            changes.follow(event)
            emit(event)

        typed = run.typed_answer = TypedAnswer(kind) if flags.kind else None
        run.instructions = instructions_for(run.tools, _guidance(session, cell, run))
        loop = Loop(run, replier, session.conversation, follow)
        session.last_model = flags.model
        async with notebook_turn(session, cell, run, changes, prompt) as lead:
            ending = [typed.instruction] if typed else []
            text = await loop.answer(*lead, prompt, *ending, signal=run.signal)
        return typed.value if typed else text


def _guidance(session: Session, cell: Cell, run: Run) -> str:
    guidance = read_guidance(run.signal)
    if guidance.notice and guidance != session.guidance_shown:
        cell.transcript.apply(Notice(guidance.notice))
    session.guidance_shown = guidance
    return guidance.text


def _type_named(name: str, session: Session) -> object:
    first, *attributes = name.split(".")
    try:
        return reduce(getattr, attributes, session.shell.user_ns[first])
    except (KeyError, AttributeError):
        raise TruffleError(
            f"--as {name}: there is no such class. Define a dataclass or a pydantic model first."
        ) from None
