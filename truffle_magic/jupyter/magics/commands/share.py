"""``%truffle share``."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from typing import TYPE_CHECKING

from truffle_magic.compat.ipykernel import kernel_of
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.core.offload import slow_import
from truffle_magic.core.text import clean
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.magics.grammar import agent_flags
from truffle_magic.jupyter.session import Session
from truffle_magic.process.programs import find_program

if TYPE_CHECKING:
    from truffle_magic.jupyter.sharing.share import Share


def share(session: Session, state: str | None) -> str:
    from truffle_magic.bridge.connection_file import shared_in
    from truffle_magic.bridge.tool_server import require_sdk

    chat = session.chat
    if chat.is_busy and not state:
        raise TruffleError("Only the user may share the kernel. Run %truffle share in a cell.")
    was_shared = bool(chat.share)
    chat.end_sharing()
    if state:
        return "The kernel is no longer shared." if was_shared else "The kernel is not shared."
    if not kernel_of(session.shell):
        raise TruffleError("Only a Jupyter kernel can be shared. Run this in a notebook.")
    require_sdk("%truffle share")
    folder = real_working_folder()
    others = shared_in(folder)
    chat.share = shared = run_stoppably(lambda _: _share_class())(
        session, agent_flags().read("--bg")
    )
    name = os.path.basename(shared.server.info.notebook)
    if any(info.is_named(name) for info in others):
        name = str(os.getpid())
    print(clean(_ways_to_add(folder, [name] if others else [])), flush=True)
    shared.show()
    return ""


def _ways_to_add(folder: str, choice: list[str]) -> str:
    program = find_program("truffle")
    argv = [
        *([program] if program else [sys.executable, "-m", "truffle_magic.cli"]),
        "mcp",
        *choice,
    ]
    line = subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)
    entry = json.dumps({"mcp": {"truffle": {"type": "local", "command": argv}}})
    several = "Another notebook is shared here too, so the line names this one.\n" if choice else ""
    return (
        f"In {folder}, add this kernel to your agent once, and then start the agent:\n{several}"
        f"  claude mcp add truffle -- {line}\n"
        f"  codex mcp add truffle -- {line}\n"
        f"  gemini mcp add truffle {line}\n"
        f"  qwen mcp add truffle {line}\n"
        f"  in opencode.json: {entry}\n"
        "Its calls of our tools show below. Stop, undo and masking cover those calls, and not "
        "what the agent runs or reads by itself."
    )


@slow_import
def _share_class() -> type[Share]:
    from truffle_magic.jupyter.sharing.share import Share

    return Share
