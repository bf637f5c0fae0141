"""Tells whether an interrupt has reached our process group, or this process alone.

Jupyter's reaches the group, and a second SIGINT would cut a child's checkpoint short. Only another
member of the group can tell.
"""

import os
import select
import subprocess

_ECHO = "read line; echo"
# No child of ours, or `os.wait` would wait for it. Not with `&`, which would ignore SIGINT.
_ORPHANED_ECHO = f"(kill -KILL $$; {_ECHO}); :"
_SECONDS_TO_ECHO = 1.0


class SignalProbe:
    def __init__(self) -> None:
        # VS Code signals the kernel's descendants, and not its group.
        stays_a_child = "VSCODE_CWD" in os.environ
        self._read_end, self._write_end = os.pipe()  # We keep both, so no SIGPIPE can come.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ECHO if stays_a_child else _ORPHANED_ECHO],
            stdin=self._read_end,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
        )
        if not stays_a_child:
            self._process.wait()

    def dismiss(self) -> bool:
        """Whether a signal had ended it."""
        with self._process as process:
            assert process.stdout
            os.write(self._write_end, b"\n")
            os.close(self._write_end)
            os.close(self._read_end)
            poll = select.poll()
            poll.register(process.stdout, select.POLLIN)
            return bool(poll.poll(_SECONDS_TO_ECHO * 1000)) and not process.stdout.read(1)
