"""The small project that tools-0.1.0.jsonl was recorded in. A change here breaks its replay."""

import base64
import json

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501

TRAIN = '''\
"""Fits the model."""

import csv

RATE = 0.1
EPOCHS = 3


def load(path):
    with open(path) as file:
        return list(csv.reader(file))


def fit(rows):
    loss = 1.0
    for epoch in range(EPOCHS):
        loss *= 1 - RATE
        print(epoch, loss)
    return loss


def score(rows):
    # TODO: use the test set
    return 0.5


if __name__ == "__main__":
    fit(load("data/train.csv"))
'''


def code_cell(source, *outputs, count=1):
    cell = {"cell_type": "code", "execution_count": count, "metadata": {}}
    return cell | {"outputs": list(outputs), "source": source}


def display(kind, **fields):
    return {"output_type": kind, "metadata": {}, **fields}


NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Sales\n", "By région."]},
        code_cell(
            ["total = 42\n", "print(total)\n", "total"],
            {"output_type": "stream", "name": "stdout", "text": ["42\n"]},
            display("execute_result", execution_count=1, data={"text/plain": ["42"]}),
        ),
        code_cell(
            "plot()",
            display("display_data", data={"image/png": PIXEL, "text/plain": ["<Figure>"]}),
            display("display_data", data={"text/html": ["<b>a</b>"], "text/plain": ["a"]}),
            count=2,
        ),
        code_cell(
            "1 / 0",
            {
                "output_type": "error",
                "ename": "ZeroDivisionError",
                "evalue": "division by zero",
                "traceback": ["\x1b[31mZeroDivisionError\x1b[0m: division by zero"],
            },
            count=3,
        ),
        code_cell(
            "for n in range(500): print('step', n)",
            {
                "output_type": "stream",
                "name": "stdout",
                "text": [f"step {n}\n" for n in range(500)],
            },
            count=4,
        ),
        {"cell_type": "raw", "metadata": {}, "source": "as it is"},
        code_cell([], count=None),
    ],
    "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    "nbformat": 4,
    "nbformat_minor": 4,
}

FILES = {
    ".gitignore": "# Made by runs\n*.log\n!keep.log\nbuild/\n/secret.txt\ndata/raw/**\n",
    ".git/config": "TODO: never searched\n",
    ".hidden.py": "# TODO: hidden\n",
    ".ipynb_checkpoints/old.py": "# TODO: never searched\n",
    "README.md": "# Sales\n\nTodo: explain the rate (0.1).\nCafé ☕\n",
    "Zebra.txt": "no line end",
    "analysis.ipynb": json.dumps(NOTEBOOK, indent=1) + "\n",
    "blob.bin": b"\0\1\2TODO",
    "build/out.py": "# TODO: ignored\n",
    "data/raw/dump.csv": "TODO,ignored\n",
    "data/test.csv": "id,price\n3,30\n",
    "data/train.csv": "id,price\n1,10\n2,20\n",
    "empty.txt": "",
    "keep.log": "TODO: kept\n",
    "latin.txt": "café\n".encode("cp1252"),
    "long/lines.txt": "".join(f"{n}\n" for n in range(1, 2_501)),
    "long/one-line.txt": f"{'a' * 900} needle {'b' * 900}\n",
    "long/wide.txt": "".join(f"{n} {'é' * 300}\n" for n in range(100)),
    "my notes.md": "TODO: a name with a space\n",
    "pixel.png": base64.b64decode(PIXEL),
    "run.log": "TODO: ignored\n",
    "secret.txt": "TODO: ignored\n",
    "src/.gitignore": "generated_*.py\n",
    "src/generated_a.py": "# TODO: ignored\n",
    "src/secret.txt": "TODO: only the top one is ignored\n",
    "src/train.py": TRAIN,
    "src/util/io1.py": "def load():\n    pass\n",
    "src/util/io2.py": "def save():\n    pass  # TODO\n",
    "utf16.txt": "wide TODO\n".encode("utf-16"),
    "windows.txt": "one\r\ntwo\r\nthree\r\n",
}
SMALL_LIMITS = """
%config Truffle.max_result_lines = 10
%config Truffle.max_ls_entries = 4
%config Truffle.max_find_paths = 2
%config Truffle.max_grep_matches = 2
"""


def enter_project(kernel, folder, prompt):
    for name, content in FILES.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    kernel.run_silently(f"__import__('os').chdir({str(folder)!r})")
    if prompt == "reach small limits":
        kernel.run_silently(SMALL_LIMITS)
