"""``%truffle SUBCOMMAND``."""

import difflib
from collections.abc import Callable

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import clean
from truffle_magic.jupyter.magics.flags import HELP
from truffle_magic.jupyter.magics.grammar import subcommands, truffle_help
from truffle_magic.jupyter.session import Session

from . import (
    conversation,
    doctor,
    export,
    install_kernel,
    jobs,
    login,
    models,
    recording,
    results,
    saved,
    share,
    undo,
)

_HANDLERS: list[Callable[..., str | None]] = [
    *(conversation.history, conversation.reset, conversation.usage, conversation.compact),
    *(conversation.context, doctor.doctor, install_kernel.install_kernel, login.login),
    *(jobs.jobs, jobs.stop, jobs.attach, jobs.wait, recording.record, recording.replay),
    *(saved.resume, saved.restore, saved.saved, undo.diff, undo.undo, undo.redo, export.export),
    *(models.models, results.results, share.share),
]
"""Each is named for its subcommand, and returns the text to print."""


def run_command(session: Session, line: str) -> None:
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if name == "help" and rest.strip() in subcommands():
        name, rest = rest.strip(), "--help"
    if name in ("", "help", *HELP):
        print(truffle_help())
        return
    if name not in subcommands():
        close = difflib.get_close_matches(name, subcommands(), 1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise TruffleError(f"%truffle has no subcommand {name!r}.{guess} Run %truffle for a list.")
    if subcommands()[name].is_asked_for_help(rest):
        print(subcommands()[name].format_help().rstrip())
        return
    arguments = vars(subcommands()[name].read(rest))
    handler = next(each for each in _HANDLERS if each.__name__ == name.replace("-", "_"))
    if text := handler(session, **arguments):
        print(clean(text))
