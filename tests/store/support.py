"""What the tests of recordings, saved conversations and budgets share."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
FILE = "turns.jsonl"
RECORD, REPLAY = f"%truffle record {FILE}", f"%truffle replay {FILE}"


def ask(kernel, prompt="Go", flags="", cell_id=None):
    return kernel.run(f"%%agent {flags}\n{prompt}", cell_id)


def say(kernel, model, prompt, answer="Done.", **options):
    model.reply(answer)
    cell = ask(kernel, prompt, **options)
    assert cell.status == "ok", cell
    return cell


def replayed(cell):
    """Its text, if it was replayed."""
    assert "replayed" in cell.metadata["truffle"], cell
    assert f"Recording: {FILE} (replies: " in cell.html
    return cell.text


def start_afresh(kernel, line=None):
    """The extension forgets all that a restart loses, without the seconds of imports."""
    kernel.run_silently("%reload_ext truffle_magic")
    return line and kernel.run(line)


def set_env(kernel, name, value):
    kernel.run_silently(f"__import__('os').environ[{name!r}] = {os.fspath(value)!r}")


def lines_of(path):
    return [json.loads(text) for text in path.read_text().splitlines()]


def wait_for_file(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


@contextmanager
def full_disk(kernel, size):
    """No file of the kernel's can grow past `size`."""
    limit = "import resource as _r; _r.setrlimit(_r.RLIMIT_FSIZE, ({}, _r.RLIM_INFINITY))"
    kernel.run_silently(limit.format(size))
    try:
        yield
    finally:
        kernel.run_silently(limit.format("_r.RLIM_INFINITY"))
