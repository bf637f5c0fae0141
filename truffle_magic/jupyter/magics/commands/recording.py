"""``%truffle record`` and ``%truffle replay``."""

import os
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.magics.commands.undo import undo
from truffle_magic.jupyter.magics.grammar import subcommands
from truffle_magic.jupyter.session import Session
from truffle_magic.secrets.masking import Secrets
from truffle_magic.store.record_replay import RecordReplay

if TYPE_CHECKING:
    from truffle_magic.store.recording import Recording

_FORCE = "TRUFFLE_RECORDING"
_REPLAY_LINE = re.compile(r"^%truffle[ \t]+replay[ \t]+(.+)", re.MULTILINE)


def record(session: Session, file: str, results: bool) -> str:
    return _start(session, file, "record", results=results, strict=False)


def replay(session: Session, file: str, results: bool, strict: bool, record_new: bool) -> str:
    return _start(session, file, "both" if record_new else "replay", results=results, strict=strict)


def recording_in_use(session: Session) -> str | None:
    """The recording that has the replies, even if the line that names it is further down."""
    if mode := session.chat.record_replay:
        return mode.recording.file.name if mode.replays and mode.recording.turns else None
    if session.chat.is_recording_off or os.environ.get(_FORCE) == "record":
        return None
    look = session.chat.notebook.reader()

    def named_in_the_notebook(signal: AbortSignal) -> str | None:
        code = "\n".join(cell.source for cell in look(signal).cells if cell.kind == "code")
        for line in _REPLAY_LINE.findall(code):
            from truffle_magic.store.recording import Recording

            with suppress(TruffleError):  # That line will say so itself.
                recording = Recording(subcommands()["replay"].read(line).file)
                recording.refresh(signal)
                if recording.turns:
                    return recording.file.name
        return None

    return call_stoppably(named_in_the_notebook)


def _start(session: Session, file: str, asked: str, *, results: bool, strict: bool) -> str:
    if file == "off":
        session.chat.record_replay, session.chat.is_recording_off = None, True
        session.chat.end_rerun()
        return "Replies now come from the model, and are not recorded."
    if (forced := os.environ.get(_FORCE, "")) not in ("", "record", "replay"):
        raise TruffleError(f"{_FORCE} is {forced!r}. Set it to record or replay, or unset it.")
    from truffle_magic.jupyter.rerun import Rerun
    from truffle_magic.store.recording import Occurrences, Recording  # Slow, as pydantic is.

    mode = forced or asked
    recording = Recording(file)
    if mode == "replay" and not os.path.exists(recording.file.path):
        raise TruffleError(f"There is no recording {file}. Make it with %truffle record {file}.")
    warnings = call_stoppably(recording.refresh)
    is_new = not os.path.exists(recording.file.path)
    if is_new and asked != "record":
        warnings.append(f"There was no {file}, so this starts a new recording.")
    if mode == "record" or is_new:
        try:
            recording.file.append([], Secrets())
        except TruffleError as error:
            if not os.path.isdir(os.path.dirname(recording.file.path)):
                raise TruffleError(f"{error} Make its folder first.") from None
            warnings.append(f"{error} Turns will go on unrecorded until that is mended.")
    before = session.chat.record_replay
    same_file = before and before.recording.file.path == recording.file.path
    occurrences = before.occurrences if before and same_file else Occurrences()
    occurrences.start_over()
    replays, records = mode != "record", mode != "replay"
    session.chat.record_replay = RecordReplay(
        recording, occurrences, replays, records, strict, results
    )
    session.chat.end_rerun()
    session.chat.rerun = Rerun(
        session.shell,
        session.settings,
        session.record,
        session.chat.record_replay,
        is_first=not before,
        undo=partial(undo, session),
    )
    # A line that serves both modes says the same in each, so that saved output still matches.
    return "\n".join([_announcement("both" if asked == "both" else mode, recording), *warnings])


def _announcement(mode: str, recording: "Recording") -> str:
    name, quoting = recording.file.name, "Replies may quote your data: read it before you share it."
    if mode == "record":
        return f"Recording to {name}. {quoting}"
    if mode == "both":
        return f"Replaying {name}, and recording what it lacks, unless {_FORCE} is set. {quoting}"
    models = sorted({turn.start.model for turn in recording.turns.values()})
    origin = f" (replies: {one_line(', '.join(models), 200)})" if models else ""
    return f"Replaying {name}{origin}. Its commands and code run for real."
