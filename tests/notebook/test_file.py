"""A notebook's file keeps its style, and stays valid."""

import json

import nbformat
import pytest

from truffle_magic.core.errors import TruffleError
from truffle_magic.notebook.file import NotebookFile

STYLES = {
    "jupyter": lambda nb: json.dumps(nb, indent=1, ensure_ascii=False) + "\n",
    "colab": lambda nb: json.dumps(nb, indent=2, ensure_ascii=False),
    "escaped": lambda nb: json.dumps(nb),
    "compact": lambda nb: json.dumps(nb, separators=(",", ":"), ensure_ascii=False),
    "windows": lambda nb: "\ufeff" + json.dumps(nb, indent="\t").replace("\n", "\r\n") + "\r\n",
}


@pytest.mark.parametrize("minor", [0, 4, 5])
@pytest.mark.parametrize("style", STYLES)
def test_only_the_changed_cells_differ(style, minor):
    cell = {"source": ["é\n", "b"], "metadata": {}, "cell_type": "markdown"}
    cell |= {"id": "a"} if minor == 5 else {}
    content = {"nbformat": 4, "nbformat_minor": minor, "metadata": {}, "cells": [cell]}
    file = NotebookFile(before := STYLES[style](content).encode(), "a.ipynb")
    file.insert(1, "code", "x = 1\ny", "b")
    file.insert(0, "markdown", "# T", "c")
    file.replace(1, "other")
    changed = json.loads(file.to_bytes())
    assert list(nbformat.validator.iter_validate(changed)) == []
    assert [cell["source"] for cell in changed["cells"]] == [["# T"], ["other"], ["x = 1\n", "y"]]
    del file.cells[2], file.cells[0]
    file.replace(0, "é\nb")
    assert file.to_bytes() == before


@pytest.mark.parametrize("data", [b"", b"[]", b"\xff", b'{"nbformat": 3, "worksheets": []}'])
def test_other_files_are_refused(data):
    with pytest.raises(TruffleError, match="not a notebook in nbformat 4"):
        NotebookFile(data, "a.ipynb")
