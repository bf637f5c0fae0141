"""Runs the same code as the model's or as a plain cell, and stops it."""

import os
import signal

import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

SET_UP = """
import asyncio, multiprocessing, multiprocessing.pool, os, subprocess, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from truffle_magic import on_stop
multiprocessing.set_start_method("fork", force=True)  # Only a fork has the notebook's functions.
def touch(name): open(name, "w").close()
def until(name):
    while not os.path.exists(name): time.sleep(0.005)
"""


class Place:
    def __init__(self, kernel, model, folder, is_plain):
        self.kernel, self.model, self.folder, self.is_plain = kernel, model, folder, is_plain
        self.run(SET_UP + "%config Truffle.all_cells = True" * is_plain)

    def run(self, code):
        """As an earlier or a later cell."""
        cell = self.kernel.run(code)
        assert cell.status == "ok", cell
        return cell

    def start(self, code, *files):
        """Returns once the code has made `files`."""
        if not self.is_plain:
            self.model.reply(call("python", code=code))
        cell = self.kernel.start(code if self.is_plain else "%%agent\nGo")
        wait_until(lambda: cell.done or all((self.folder / f).exists() for f in files), str(files))
        assert not cell.done, cell
        return cell

    def press(self, cell):
        """In a way that signals no other process."""
        os.kill(self.kernel.pid, signal.SIGINT) if self.is_plain else cell.click("Stop")

    def stop(self, cell):
        self.press(cell)
        assert cell.wait().status == "error", cell
        return cell

    def files(self, pattern):
        return sorted(path.name for path in self.folder.glob(pattern))


@pytest.fixture(params=["tool", "cell"])
def place(request, kernel, model, tmp_path):
    yield Place(kernel, model, tmp_path, request.param == "cell")
    kernel.run("%config Truffle.all_cells = False")
