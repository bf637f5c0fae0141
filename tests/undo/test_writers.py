import os
import subprocess
import sys

import pytest

from truffle_magic.undo.snapshots.writers import Writers


@pytest.mark.parametrize("is_claimed", [True, False])
def test_an_older_process_is_the_agents_from_its_first_write_if_claimed(tmp_path, is_claimed):
    with subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0) as older:
        claimed = [older.pid] if is_claimed else []
        writers = Writers(os.getpid(), str(tmp_path), [os.getppid()], claimed)
        for _ in range(2):  # The first write has been counted once the second has come.
            older.stdin.write(b".")
            older.stdout.read(1)
        writers.sample()
    spans = writers.agent_wrote if is_claimed else writers.others_wrote
    assert spans.meets(0, sys.maxsize)
    assert writers.agent_wrote.meets(0, sys.maxsize) == is_claimed
