"""``%truffle login``: a key for this kernel, which never passes through the notebook."""

import getpass
import os
import re

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.magics.commands.recording import recording_in_use
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.secrets.masking import remember

_USAGE = "Name a provider, as in %truffle login anthropic or %truffle login openai."
_LOGIN = re.compile(r"(?m)^\s*%truffle[ \t]+login\b")


def login(session: Session, provider: str | None) -> str:
    model = session.settings.model_in_force
    kind = (provider or (model if isinstance(model, str) else "")).partition(":")[0]
    if kind and not re.fullmatch(r"(gateway/)?[a-z-]{1,24}", kind):
        # Not quoted, since it may well be the key.
        raise TruffleError(f"{_USAGE} It then asks for the key. Keep keys out of cells.")
    if kind == "acp":
        raise TruffleError("An acp: agent has its own login. %truffle doctor says how to use it.")
    if kind == "local":
        raise TruffleError(f"A local: model needs no key. {_USAGE}")
    if not _is_insisted_on(session) and (recording := recording_in_use(session)):
        return (
            f"This notebook replays {recording}, which needs no key. To enter one, run this again."
        )
    if not kind:
        raise TruffleError(_USAGE)
    variable = call_stoppably(lambda _: _variable_of(kind))
    if not Origin(session.shell).has_a_user:
        state = "is set already" if os.environ.get(variable) else "is not set"
        return f"There is no one to ask for a key in this run, and {variable} {state}."
    if not (key := _ask(variable)):
        return f"No key was entered, so {variable} is as it was."
    remember(variable, key)
    os.environ[variable] = key
    return f"{variable} is set for this kernel and its commands, until it restarts."


def _is_insisted_on(session: Session) -> bool:
    """Run twice in a row, or after a failure such as a missing key. Neither happens in Run All."""
    shell = session.shell
    before = shell.last_execution_result
    return bool(before and (not before.success or _LOGIN.search(before.info.raw_cell or "")))


def _variable_of(kind: str) -> str:
    from truffle_magic.models.providers import key_variable

    if variable := key_variable(kind):
        return variable
    raise TruffleError(f"{kind} does not sign in with a key alone. See pydantic-ai's page on it.")


def _ask(variable: str) -> str:
    try:
        key = getpass.getpass(f"{variable}: ").strip()  # Looked up now: the kernel replaces it.
    except (KeyboardInterrupt, EOFError):
        raise Aborted from None
    if not re.fullmatch(r"[!-~]*", key):
        raise TruffleError(
            f"A key holds no spaces and only ASCII, so {variable} is as it was. Copy it again."
        )
    return key
