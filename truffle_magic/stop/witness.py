"""Tells whether an interrupt has reached our process group, or this process alone.

Jupyter's reaches the group, and a second SIGINT would cut a child's checkpoint short. Only another
member of the group can tell.
"""

import os
import select
import subprocess
from contextlib import suppress

_ECHO = "exec head -n 1"
# No child of ours, or `os.wait` would wait for it. Not with `&`, which would ignore SIGINT.
_ORPHANED_ECHO = f"(kill -KILL $$; {_ECHO}); :"
_SECONDS_TO_ECHO = 1.0


class Witness:
    def __init__(self) -> None:
        # VS Code signals the kernel's descendants, and not its group.
        stays_a_child = "VSCODE_CWD" in os.environ
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ECHO if stays_a_child else _ORPHANED_ECHO],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        )
        if not stays_a_child:
            self._process.wait()

    def dismiss(self) -> bool:
        """Whether a signal had ended it."""
        with self._process as process, suppress(BrokenPipeError):
            assert process.stdin
            assert process.stdout
            process.stdin.write(b"\n")
            poll = select.poll()
            poll.register(process.stdout, select.POLLIN)
            return bool(poll.poll(_SECONDS_TO_ECHO * 1000)) and not process.stdout.read(1)
        return True
