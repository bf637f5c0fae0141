"""nbval fails a cell that shows more than its saved output does."""

import os
import re

from truffle_magic.jupyter.notebook.picture.saved import saved_cells


def would_miss(text: str, source: str, occurrence: int, folder: str) -> bool:
    """Whether nbval is running this cell, and its saved output lacks `text`.

    nbval starts the kernel in the notebook's `folder`, and pytest names the notebook.
    """
    if not (test := re.match(r"(.+?\.ipynb)::", os.environ.get("PYTEST_CURRENT_TEST", ""))):
        return False
    cells = saved_cells(os.path.join(folder, os.path.basename(test[1]))) or ()
    twins = [cell for cell in cells if cell.kind == "code" and cell.source == source]
    return not any(text in str(cell.outputs()) for cell in twins[:occurrence][-1:])
