"""``%truffle models``: the names that ``-m`` and `Truffle.model` take."""

import glob
import re
from typing import TYPE_CHECKING, Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.offload import slow_import
from truffle_magic.core.text import plural
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.models.ways_in import signs, ways_in

if TYPE_CHECKING:
    from truffle_magic.models.listing import Listing

_MAX_SHOWN = 100
_USAGE = "Name a provider, as in %truffle models ollama."
_NOTES = {
    "azure": "Azure lists its base models. Write the name of your deployment of one in its place.",
    "local": "Any local:FILE.gguf, or local:OWNER/REPOSITORY on the Hugging Face Hub, works too.",
}


def models(session: Session, provider: str | None) -> str:
    session.settings.check_guards()
    kind, _, wanted = (provider or "").partition(":")
    if provider and not re.fullmatch(r"(gateway/)?[a-z-]{1,24}", kind):
        raise TruffleError(_USAGE)  # Not quoted, since it may be a key.
    kinds = [kind] if kind else _configured(session)
    if len(kinds) == 1:
        return _described(session, kinds[0], wanted)
    for kind in kinds:
        try:
            print(_described(session, kind, wanted), flush=True)
        except TruffleError as error:
            print(f"✗ {error}", flush=True)
    return ""


def _configured(session: Session) -> list[str]:
    """The model's provider, or else each that has a key or an address."""
    if model := session.settings.model_in_force:
        if not isinstance(model, str) or ":" not in model:
            raise TruffleError(f"The model that is set is not of the form provider:name. {_USAGE}")
        return [model.partition(":")[0]]
    if kinds := [sign.provider for sign in signs() if sign.configured]:
        return kinds
    raise TruffleError(f"No provider has a key or an address here. {_USAGE}\n{ways_in()}")


def _described(session: Session, kind: str, wanted: str) -> str:
    if kind == "acp":
        return "An acp: agent has its own choice of model. %truffle doctor lists the agents."
    if kind == "local":
        names, source = [f"local:{n}" for n in ["default", *sorted(glob.glob("*.gguf"))]], "here"
    else:
        listing = run_stoppably(lambda _: _listing(session, kind))
        names = listing.names
        source = f"at {listing.address}" if listing.address else "known to pydantic-ai, unchecked"
    session.listed_models[kind] = names
    fitting = [name for name in names if wanted.casefold() in name[len(kind) + 1 :].casefold()]
    lines = [f"{kind} has {plural(len(names), 'model')} {source}.", *fitting[:_MAX_SHOWN]]
    more = len(fitting) - _MAX_SHOWN
    if more > 0:
        lines += [f"… and {more:,} more. To narrow the list, run %truffle models {kind}:TEXT."]
    elif names and not fitting:
        lines += ["None has that in its name."]
    elif not names and kind == "ollama":
        lines += ["To get one, run ollama pull NAME."]
    return "\n".join(filter(None, [*lines, _NOTES.get(kind)]))


async def _listing(session: Session, kind: str) -> "Listing":
    settings, list_models = session.settings, await _list_models()
    listing: Listing = await list_models(kind, settings.limits(), settings.allowed_endpoints)
    return listing


@slow_import
def _list_models() -> Any:
    from truffle_magic.models.listing import list_models

    return list_models
