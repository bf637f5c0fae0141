"""Large folders and files. The folders are made once, and kept in the cache."""

import os
import shutil
import sys

from benchmarks.installs import CACHE

LINE = "def total(values): return sum(value * 2 for value in values)\n"
NEEDLE = "needle"


def project(count):
    """Source files of 1.2 KB, 20 to a folder, with one needle.txt and no .gitignore."""

    def fill(top):
        for n in range(count):
            folder = top / f"package{n // 1000}/module{n // 20}"
            if n % 20 == 0:
                folder.mkdir(parents=True)
            (folder / f"file{n}.py").write_text(LINE * 20)
        (folder / f"{NEEDLE}.txt").write_text(f"{NEEDLE}\n")

    return _kept(f"project-{count}", fill)


def flat_folder(count):
    """One folder of files. Most are hard links, which cost little time and no space."""

    def fill(top):
        for n in range(count):
            if n % 1000 == 0:
                (original := top / f"{n}.py").write_text(LINE)
            else:
                os.link(original, f"{top}/{n}.py")

    return _kept(f"flat-{count}", fill)


def large_file(folder, gigabytes):
    """A sparse file: 1,000 lines of text, one line that fills it, and the needle on line 1,002."""
    path = folder / f"{gigabytes}GB.txt"
    with path.open("wb") as file:
        file.write(LINE.encode() * 1000)
        file.seek(gigabytes * 10**9)
        file.write(f"\n{NEEDLE}\n".encode())
    return path


def _kept(name, fill):
    if not (path := CACHE / name).exists():
        print(f"Making {path}, once", file=sys.stderr)
        shutil.rmtree(draft := path.with_suffix(".draft"), ignore_errors=True)
        draft.mkdir()
        fill(draft)
        draft.rename(path)
    return path
