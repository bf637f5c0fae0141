"""Notebook files, laid out as Jupyter saves them."""

import json


def code_cell(cell_id, source, *outputs, count=None):
    fields = {"execution_count": count, "metadata": {}, "outputs": list(outputs)}
    return {"cell_type": "code", "id": cell_id, "source": source.splitlines(True), **fields}


def markdown_cell(cell_id, source):
    return {"cell_type": "markdown", "id": cell_id, "metadata": {}, "source": source}


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(True)}


def write_notebook(path, cells, indent=1):
    notebook = {"cells": list(cells), "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    path.write_text(json.dumps(notebook, indent=indent, sort_keys=True))
    return path
