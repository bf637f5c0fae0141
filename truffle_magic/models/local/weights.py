"""From the NAME of ``local:NAME`` to a GGUF file on this machine."""

import os
import re
from pathlib import Path

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import one_line
from truffle_magic.models.local.download import download
from truffle_magic.models.local.files import matching, models_among

# The one model that has a score. It is Apache-2.0, and its attention is plain, so llama.cpp reuses
# the prompt after a stop or a compaction.
DEFAULT = "ggml-org/SmolLM3-3B-GGUF:Q4_K_M"

_REPOSITORY = re.compile(r"(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?::(.{1,255}))?", re.ASCII)
_FORMS = "Use local:FILE.gguf, or local:OWNER/REPOSITORY[:QUANTISATION]."


async def find_weights(name: str, emit: Emit) -> Path:
    """Downloads the file only if it is not here yet."""
    on_hub = _REPOSITORY.fullmatch(DEFAULT if name == "default" else name)
    is_file = name != "default" and os.path.isfile(name)
    if not on_hub or is_file or (name.lower().endswith(".gguf") and not on_hub[2]):
        return await off_loop(lambda: _checked(name))
    repository, selector, cache = on_hub[1], on_hub[2] or "", _hub_cache()
    path = await off_loop(lambda: _cached(cache, repository, selector))
    found = path or await download(repository, selector, cache, emit)
    return await off_loop(lambda: _checked(str(found)))


def _checked(name: str) -> Path:
    shown = one_line(name, 300)
    if not name:
        raise TruffleError(f"local: needs a name. {_FORMS}")
    try:
        # Links stay unresolved: llama.cpp finds a model's other parts by the name of the first.
        path = Path(os.path.expanduser(name)).absolute()
        if not os.path.isfile(path):
            problem = "is not a file" if os.path.exists(path) else "does not exist"
            raise TruffleError(f"{one_line(str(path), 300)} {problem}. {_FORMS}")
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise TruffleError(f"Cannot read {shown}: {error.strerror}. Name another file.") from None
    if start != b"GGUF":
        raise TruffleError(f"{shown} is not a GGUF file. Download it again, or name another.")
    return path


def _hub_cache() -> Path:
    """Where huggingface-hub documents its cache to be. Asking it would take its slow import."""
    home = os.getenv("HF_HOME") or f"{os.getenv('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = os.getenv("HF_HUB_CACHE") or os.getenv("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(os.path.expanduser(cache))).absolute()


def _cached(cache: Path, repository: str, selector: str) -> Path | None:
    """A file appears in a snapshot only once it is whole."""
    snapshots = cache.glob(f"models--{repository.replace('/', '--')}/snapshots/*/")
    for snapshot in sorted(snapshots, key=os.path.getmtime, reverse=True):
        files = filter(os.path.isfile, snapshot.rglob("*"))
        models = models_among(file.relative_to(snapshot).as_posix() for file in files)
        if len(names := matching(models, selector)) == 1:
            return snapshot / models[names[0]][0]
    return None
