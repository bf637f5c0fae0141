"""nbval fails a cell whose output is not the saved one, so under it we add no label or look."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from truffle_magic.core.result import Display, MimeBundle

if TYPE_CHECKING:
    from truffle_magic.notebook.cells import Cell

_INLINE_STYLE = re.compile(r'(<\w+ class="truffle[^"]*"(?: open)?) style="[^"]*"')


def would_miss(text: str, source: str, occurrence: int, folder: str) -> bool:
    """Whether nbval is running this cell, and its saved output lacks `text`."""
    if (cells := _cells_under_test(folder)) is None:
        return False
    twins = [cell for cell in cells if cell.kind == "code" and cell.source == source]
    return not any(text in str(cell.outputs()) for cell in twins[:occurrence][-1:])


def in_the_saved_look(outputs: list[MimeBundle], folder: str) -> list[MimeBundle]:
    """An output that differs from a saved one in our inline styles alone gets that one's."""
    if not (cells := _cells_under_test(folder)):
        return outputs
    saved = ("".join(o.get("data", {}).get("text/html", "")) for c in cells for o in c.outputs())
    looks = {_unstyled(html): html for html in saved}

    def restyled(output: MimeBundle) -> MimeBundle:
        html = not isinstance(output, Display) and looks.get(_unstyled(output.get("text/html", "")))
        return {**output, "text/html": html} if html else output

    return list(map(restyled, outputs))


def _unstyled(html: str) -> str:
    return _INLINE_STYLE.sub(r"\1", html)


def _cells_under_test(folder: str) -> "Sequence[Cell] | None":
    """nbval starts the kernel in the notebook's `folder`, and pytest names the notebook."""
    if not (test := re.match(r"(.+?\.ipynb)::", os.environ.get("PYTEST_CURRENT_TEST", ""))):
        return None
    from truffle_magic.notebook.file import saved_cells  # Slow for a shell cell.

    return saved_cells(os.path.join(folder, os.path.basename(test[1]))) or ()
