"""Process trees in which nothing handles SIGINT, and a way to find what is left of them.

Each script prints ``ready`` once its whole tree is up, and needs only bash, coreutils, util-linux
and ``python3``. Run one with ``Marker().env`` in its environment, or after ``Marker().export``.
"""

import os
import uuid
from contextlib import suppress

import psutil

_LEAF = "sh -c 'echo ready; exec sleep 300'"
_PYTHON = "python3 -ISc 'import os, signal, time; signal.signal(2, signal.SIG_DFL)\n{}'"


def _after(count, script):
    """Run `script` in the background, and be ready once it has printed `count` lines."""
    return f"exec 3< <({script})\nfor _ in $(seq {count}); do read -u 3; done\necho ready; wait"


TREES = {
    "one command": _LEAF,
    "sequence": f"{_LEAF}; sleep 300; sleep 300",
    "pipeline": f"sleep 300 | cat | {_LEAF}",
    "pipeline into tee": f"{_LEAF} | tee /dev/null",
    "background jobs": "sleep 300 & sleep 300 & echo ready; wait",
    "loop": "echo ready; while true; do sleep 0.05; done",
    "busy loop": "echo ready; while true; do :; done",
    "subshells": f"( ( {_LEAF}; sleep 300 ); sleep 300 ); sleep 300",
    "nested scripts": f'bash -c "sh -c \\"{_LEAF}; sleep 300\\"; sleep 300"; sleep 300',
    "command substitution": f"x=$({_LEAF} >&2); sleep 300",
    "timeout": f"timeout 300 {_LEAF}; sleep 300",
    "setsid": f"setsid {_LEAF} & wait",
    "nohup": f"nohup {_LEAF} </dev/null & wait",
    "job control": f"set -m; sleep 300 & {_LEAF}; sleep 300",
    "double-forked daemon": _PYTHON.format(
        "if os.fork(): os._exit(0)\nos.setsid()\nif os.fork(): os._exit(0)\n"
        'print("ready", flush=True); time.sleep(300)'
    )
    + "; sleep 300",
    "xargs workers": _after(4, "seq 9 | xargs -P 4 -n 1 sh -c 'echo up; exec sleep 300'"),
    "worker pool": _PYTHON.format(
        'import multiprocessing\npool = multiprocessing.get_context("fork").Pool(3)\n'
        'print("ready", flush=True); pool.map(time.sleep, [300] * 9)'
    ),
    "fork storm": (
        "storm() { for _ in $(seq 150); do (sleep 300 &); done; sleep 300; }\n"
        "storm & storm & (sleep 300 &); echo ready; wait"
    ),
    "pid hopper": _PYTHON.format(
        'print("ready", flush=True); end = time.time() + 5\n'
        "while time.time() < end:\n  if os.fork(): os._exit(0)\n  time.sleep(0.0005)"
    )
    + "; sleep 300",
    "suspended": "sleep 300 & kill -STOP $!; echo ready; sleep 300",
    "ignores INT": f"trap '' INT; {_LEAF}; sleep 300",
    "ignores INT and TERM": "bash -c 'trap \"\" INT TERM; echo ready; sleep 300' & wait",
    "ignores all it can": f"trap '' $(seq 1 8) $(seq 10 16) $(seq 20 31); {_LEAF}; sleep 300",
}


class Marker:
    """Tags processes through their environment, which outlasts any change of parent or session."""

    def __init__(self, name="TRUFFLE_TEST_MARKER"):
        self.name, self.value = name, uuid.uuid4().hex
        self.env = {self.name: self.value}
        self.export = f"export {self.name}={self.value}\n"

    def survivors(self):
        """The living processes that carry this marker."""
        found = []
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(self.name) == self.value:
                    found.append(process)
        return found

    def kill_survivors(self):
        """Clean up after a test or a peer that left some."""
        while survivors := self.survivors():
            for process in survivors:
                with suppress(psutil.Error):
                    process.kill()
