"""Downloads a model from the Hugging Face Hub, in a process, since a thread cannot be stopped."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import anyio

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.limits import KB, MB
from truffle_magic.core.text import one_line
from truffle_magic.models.local import hub_worker
from truffle_magic.models.local.files import matching, models_among
from truffle_magic.process.command import Command
from truffle_magic.process.spawn import SERVER_GRACE
from truffle_magic.process.spec import CommandSpec, Launch
from truffle_magic.secrets.masking import Secrets

_PROGRESS_SECONDS = 0.1


async def download(repository: str, selector: str, cache: Path, emit: Emit) -> Path:
    """The path of the model's first file."""
    if find_spec("huggingface_hub") is None:
        pip = advice(cell="%pip", script="pip")
        raise TruffleError(
            f"Downloading {repository} needs truffle_magic's extra [local]. "
            f"Run {pip} install 'PATH/TO/CLONE[local]', or name a GGUF file."
        )
    emit(Status(f"Looking up {repository}"))
    sizes: dict[str, int] = (await _ask_hub(repository, {}))["sizes"]
    name, parts = _choose(repository, selector, sizes)
    total = sum(sizes[part] for part in parts)
    _check_room(name, total, cache)
    emit(Notice(f"Downloading {name} ({_size(total)}) from {repository} to {cache}."))
    shown = -1

    def show(done: int) -> None:
        nonlocal shown
        if done > shown:
            shown = done
            emit(Status(f"Downloading: {_size(min(done, total))} of {_size(total)}"))

    show(0)
    order = {"files": {part: sizes[part] for part in parts}, "cache": str(cache)}
    return Path((await _ask_hub(repository, order, show))["path"])


def _choose(repository: str, selector: str, sizes: dict[str, int]) -> tuple[str, list[str]]:
    if not (models := models_among(sizes)):
        raise TruffleError(
            f"{repository} holds no GGUF model. Name a repository that does; "
            "their names often end in -GGUF."
        )
    if len(names := matching(models, selector)) == 1:
        return names[0], models[names[0]]
    raise TruffleError(
        f"{repository} has {'several models' if names else 'no model'}"
        f"{f' matching {one_line(selector)}' if selector else ''}. Put a quantisation or a file "
        f"after local:{repository}: from among {one_line(', '.join(names or models), 1500)}."
    )


def _check_room(name: str, size: int, cache: Path) -> None:
    free = shutil.disk_usage(next(filter(os.path.exists, [cache, *cache.parents]))).free
    if size > free:
        raise TruffleError(
            f"{name} takes {_size(size)}, and {cache} has {_size(free)} free. "
            "Make room, or set HF_HOME to a folder on another disk."
        )


async def _ask_hub(
    repository: str, order: dict[str, Any], progress: Callable[[int], object] = lambda done: None
) -> dict[str, Any]:
    request = json.dumps({"repository": repository, **order})
    argv = [sys.executable, "-P", hub_worker.__file__, request]
    worker = Command(
        CommandSpec(
            launch=Launch(argv, os.path.dirname(sys.executable), os.environ), log=os.devnull
        )
    )
    try:
        while not worker.ended.reached:
            with anyio.move_on_after(_PROGRESS_SECONDS):
                await worker.ended.wait()
            progress(_last_report(worker.tail(20, 4 * KB).text).get("done", 0))
    finally:
        worker.end(SERVER_GRACE)  # Not a kill: the library removes its partial file as it unwinds.
        status = (await worker.wait()).status
    report = _last_report(output := worker.tail(200, MB).text)
    if status == 0:
        return report
    cause = report.get("cause") or "".join(output.splitlines()[-1:] if not report else [])
    cause = one_line(Secrets.from_environment().mask(cause), 300) or f"Exit status {status}"
    retry = advice(cell="Run the cell again", script="Try again")
    way_out = report.get("advice", f"{retry}, or name a GGUF file.")
    raise TruffleError(f"Cannot download {repository}: {cause.rstrip('.')}. {way_out}")


def _last_report(output: str) -> dict[str, Any]:
    reports = (line for line in reversed(output.splitlines()) if line.startswith('{"truffle": '))
    return dict(json.loads(next(reports, '{"truffle": {}}'))["truffle"])


def _size(count: int) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
