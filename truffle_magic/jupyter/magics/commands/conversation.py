"""Subcommands that show and manage the conversation."""

from truffle_magic.agent.run import Run
from truffle_magic.agent.turn import stoppable
from truffle_magic.core.events import Event, Notice
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.text import shorten
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.models.choice import acp_name, chosen_model, open_model
from truffle_magic.models.usage import Usage
from truffle_magic.stop.scope import Scope

_EMPTY = "The conversation is empty."


def history(session: Session) -> str:
    if not session.chat.conversation.turns:
        return _EMPTY
    from truffle_magic.agent.history import as_text

    return "\n\n".join(
        f"── Turn {number} ──\n"
        + "\n\n".join(shorten(as_text([message]), 2_000) for message in turn.messages)
        for number, turn in enumerate(session.chat.conversation.turns, 1)
    )


def reset(session: Session) -> str:
    session.chat.reset()
    return "Started a new conversation. Variables and files are as they were."


def context(session: Session) -> str:
    chat, level, look = session.chat, session.settings.context, session.chat.notebook.reader()

    async def preview(scope: Scope) -> list[str | Image]:
        notebook = await off_loop(lambda: look(scope.signal))
        return await chat.context.preview(notebook, level, session.settings.limits())

    parts = [*chat.notes, *(run_stoppably(preview) if level != "none" else ())]
    cause = "Truffle.context is 'none'" if level == "none" else "the notebook has not changed"
    texts = (p if isinstance(p, str) else f"[An image of {len(p.data):,} bytes]" for p in parts)
    return "\n".join(texts) or f"Nothing: {cause}."


def usage(session: Session) -> str:
    if not session.chat.spent:
        return "No model request has been made."
    rows = [*session.chat.spent, ("Total", sum((used for _, used in session.chat.spent), Usage()))]
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:{width}}  {used}" for label, used in rows)


def compact(session: Session) -> str:
    conversation = session.chat.conversation
    if not conversation.turns:
        return _EMPTY
    # With --record-new, whoever has only replayed so far may have no model.
    if (
        (mode := session.chat.record_replay)
        and mode.replays
        and not (mode.records and session.chat.spent)
    ):
        return "Nothing was compacted: a replay sends nothing to a model."
    session.settings.check_guards()
    model = chosen_model(session.chat.last_model, session.settings.model)
    if acp_name(model) is not None:
        return f"Nothing was compacted: {model} shortens its own conversation."
    before = conversation.compaction

    def show(event: Event) -> None:
        if isinstance(event, Notice):
            print(event.text, flush=True)

    async def work(scope: Scope) -> None:
        run = Run(limits=session.settings.limits(), scope=scope)
        try:
            async with (
                stoppable(run, show),
                open_model(model, run.limits, show, **session.model_options()) as replier,
            ):
                from truffle_magic.agent.compaction import shrink, summarise

                end = len(conversation.messages)
                await shrink(conversation, end, show)
                await summarise(run, replier, conversation, end, show)
        finally:
            session.chat.count("%truffle compact", run.usage)

    print("Compacting the conversation. Interrupt the kernel to stop.", flush=True)
    run_stoppably(work)
    if conversation.compaction == before:
        return "It is already as short as it gets."
    session.chat.context.forget()
    return "\n".join(session.chat.autosave.checkpoint())
