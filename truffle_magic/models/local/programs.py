"""Finds the programs that serve models."""

import os
import shutil
import sys


def find_program(name: str) -> str | None:
    # The kernel's own folder first: its conda environment may not have been activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), os.getenv("PATH", os.defpath)])
    program = shutil.which(name, path=path)
    return program and os.path.abspath(program)
