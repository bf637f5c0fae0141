"""The subcommand that puts the agent's code into cells, or all that ran into a notebook."""

import json
import os
import re
import uuid
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import clean, listed, plural
from truffle_magic.jupyter.companion.page import Page
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.notebook.file import new_cell
from truffle_magic.notebook.record import Execution
from truffle_magic.secrets.masking import MASK, Secrets
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.export import Block, agents_cells, as_one_cell, whole_notebook
from truffle_magic.undo.lineage import broken_statement
from truffle_magic.undo.pieces import Piece, pieces_of

_MASKED_STRING = re.compile(r"""(?<![\w"'])(["'])([^"'\\\n{}]*\[masked:\w+\][^"'\\\n{}]*)\1""")


def export(session: Session, last: bool, file: str | None = None) -> str:
    turns = session.chat.conversation.turns[-1 if last else 0 :]
    wanted = {each.turn for turn in turns for each in turn.ran if each.by != "user"}
    pieces = pieces_of(_history(session))
    if file:
        return _write_notebook(pieces, file)
    cells = agents_cells(pieces, lambda each: each.turn in wanted, only_those=last)
    if cells is None:
        names = (f"export-{n}.ipynb" if n > 1 else "export.ipynb" for n in count(1))
        file = next(name for name in names if not os.path.lexists(name))
        why = "The agent's code would give other values if it ran after all of your cells."
        return f"{why}\n{_write_notebook(pieces, file)}"
    if not cells:
        raise TruffleError(
            "There is nothing to export: none of the agent's Python that ran, and was not undone, "
            "made a variable, a figure or a table."
        )
    lines = _put_below(session, cells)
    own = [piece.execution for piece in pieces if piece.execution.turn in wanted]
    if any(each.outcome == "stopped" and broken_statement(each) for each in own):
        lines.append("A loop or block that was stopped part way is left out, with what it made.")
    return "\n".join(lines)


def _history(session: Session) -> list[Execution]:
    """What ran in the earlier kernels of the conversation's turns, and then in this one."""
    conversation, record = session.chat.conversation, session.record
    kernels = {each.kernel for turn in conversation.turns for each in turn.ran}
    saved = {
        (each.at, each.turn): each
        for turn in chain(*conversation.branches, conversation.turns)
        for each in turn.ran
        if each.kernel in kernels - {record.kernel}
    }
    earlier = sorted(saved.values(), key=lambda each: each.at)
    if not earlier or record.kernel in kernels:
        return earlier + record.executions
    # A conversation of version 1 lacks the user's cells, for which this kernel's have to do.
    return earlier if any(each.by == "user" for each in earlier) else record.executions + earlier


def _put_below(session: Session, cells: list[Block]) -> list[str]:
    page = session.pages.current()
    is_apart = page and len(cells) > 1
    sources = [_safe(cell.text()) for cell in cells] if is_apart else [_safe(as_one_cell(cells))]
    lines = []
    present = {cell.source.strip() for cell in call_stoppably(session.chat.notebook.reader()).cells}
    are_there = present.issuperset(map(str.strip, sources))  # As when Run All comes by.
    if are_there and not session.chat.rerun:
        raise TruffleError(
            "The notebook has the exported code already, and the agent's cells do the same work. "
            "Delete this cell, and one or the other."
        )
    if not are_there:
        inserted = _insert(page, sources) if page and is_apart else 0
        if rest := cells[inserted:]:
            sources[inserted:] = [_safe(as_one_cell(rest))]
            session.shell.set_next_input(sources[-1])
        if inserted and rest:
            lines.append("The page stopped taking cells. Move the first one below the others.")
    if rerun := session.chat.rerun:
        rerun.note_export(sources)
    else:
        lines.append("It does the work of the agent's cells, so delete those before Run All.")
    many = len(sources) > 1
    where = f"The next {plural(len(sources), 'cell')} hold" if many else "The next cell holds"
    return [f"{where} the agent's code.", *lines, *_needs(as_one_cell(cells))]


def _write_notebook(pieces: list[Piece], file: str) -> str:
    if not file.endswith(".ipynb"):
        raise TruffleError(f"Export writes a notebook, so end its name with .ipynb: {file}.ipynb")
    cells = whole_notebook(pieces)
    content: dict[str, Any] = {
        "cells": [
            new_cell(kind, _safe(source)) | {"id": uuid.uuid4().hex[:8]} for kind, source in cells
        ],
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    sources = [cell["source"] for cell in content["cells"]]
    try:
        if not _holds(file, sources):  # As when Run All comes by.
            with open(os.path.expanduser(file), "x", encoding="utf-8") as out:
                out.write(json.dumps(content, indent=1, ensure_ascii=False) + "\n")
    except OSError as error:
        raise TruffleError(f"Cannot write {file}: {error.strerror}. Give another name.") from None
    lines = [f"Wrote {file}, with your cells and the agent's code in the order that they ran."]
    return "\n".join(lines + _needs("\n".join(code for kind, code in cells if kind == "code")))


def _holds(file: str, sources: list[object]) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        cells = json.loads(Path(file).expanduser().read_bytes())["cells"]
        return [cell["source"] for cell in cells] == sources
    return False


def _masked(code: str) -> str:
    return Secrets.from_environment().mask(clean(code))


def _safe(code: str) -> str:
    """A string that held a secret takes it from the environment."""

    def from_environment(string: re.Match[str]) -> str:
        quote, other = string[1], "'" if string[1] == '"' else '"'
        if MASK.fullmatch(string[2]):
            return f"os.environ[{quote}{_name(string[2])}{quote}]"
        text = MASK.sub(lambda mask: f"{{os.environ[{other}{_name(mask[0])}{other}]}}", string[2])
        return f"f{quote}{text}{quote}"

    code = _masked(code)
    if code.lstrip().startswith("%%"):
        return code
    code, changed = _MASKED_STRING.subn(from_environment, code)
    return f"import os\n{code}" if changed else code


def _needs(code: str) -> list[str]:
    left = set(MASK.findall(_safe(code)))
    lines = []
    if names := sorted(map(_name, set(MASK.findall(_masked(code))) - left)):
        lines.append(f"It holds no secret. Set {listed(names)} in the environment to run it.")
    if left:
        lines.append(f"It cannot run until you put a value in place of {listed(sorted(left))}.")
    return lines


def _name(mask: str) -> str:
    return mask.removeprefix("[masked:").removesuffix("]")


def _insert(page: Page, sources: list[str]) -> int:
    """How many the page took. A reply's payloads cannot do it: JupyterLab reads only the first."""
    after = page.cell_id
    with interruptible(Scope()):
        for done, source in enumerate(sources):
            cell, name = {"cell_type": "code", "source": source, "metadata": {}}, str(uuid.uuid4())
            try:
                page.ask({"action": "insert", "id": name, "after": after, "cell": cell})
            except TruffleError:
                return done
            after = name
    return len(sources)
