"""A project in which a scripted agent changes files."""

import os
import stat

from tests.support.model import call
from tests.support.waiting import wait_until


class Project:
    """A kernel's folder, with another beside it that is not temporary."""

    def __init__(self, kernel, model, folder):
        self.kernel, self.model = kernel, model
        self.path, self.outside, self.data = folder / "project", folder / "outside", folder / "data"
        for path in (self.path, self.outside, folder / "tmp"):
            path.mkdir(exist_ok=True)
        self.env = {"TMPDIR": str(folder / "tmp"), "JUPYTER_DATA_DIR": str(self.data)}
        self.enter()

    def enter(self):
        self.kernel.run_silently(
            f"import os, tempfile; os.chdir({str(self.path)!r}); os.environ.update({self.env!r})\n"
            "tempfile.tempdir = None; del os, tempfile"
        )

    def __truediv__(self, name):
        return self.path / name

    def make(self, files):
        for name, content in files.items():
            (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.state()

    def state(self):
        return state_of(self.path)

    def start(self, *calls, line="", **options):
        for each in calls:
            self.model.reply(each)
        self.model.reply("Done.")
        return self.kernel.start(f"%%agent {line}\nGo", **options)

    def turn(self, *calls, **options):
        """One reply for each call. The cell gains their `results`."""
        return self.finish(self.start(*calls, **options), len(calls))

    def finish(self, cell, count=1):
        assert cell.wait().status == "ok", cell
        cell.results = self.model.requests[-1].results[-count:]
        return cell

    def truffle(self, line):
        cell = self.kernel.run(f"%truffle {line}")
        assert cell.status == "ok", cell
        return cell.text

    def config(self, **settings):
        for name, value in settings.items():
            self.kernel.run_silently(f"%config Truffle.{name} = {value!r}")

    def crash(self):
        self.kernel.kill()
        self.kernel.restart()
        self.model.replies.clear()
        self.enter()

    def wait_for(self, name):
        wait_until((self.path / name).exists, name)

    def stored_bytes(self):
        files = [path.stat() for path in self.data.glob("truffle/snapshots/*/*/content/*")]
        return sum({status.st_ino: status.st_size for status in files}.values())


def state_of(folder):
    """Each path's mode, and its bytes or its target."""
    state = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        for path in (os.path.join(parent, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            state[os.path.relpath(path, folder)] = mode, content
    return state


def bash(command, **more):
    return call("bash", command=command, **more)


def python(code, **more):
    return call("python", code=code, **more)


def until(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"
