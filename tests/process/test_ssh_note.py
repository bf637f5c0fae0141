"""A stop cannot reach the command of a plain ssh, and says so."""

from pathlib import Path

import pytest

from tests.support.sshd import Sshd
from truffle_magic.process.keeper.clients import _host_of_command


@pytest.mark.full
def test_a_stopped_ssh_says_that_its_command_may_live_on(run):
    with Sshd() as sshd:
        remote = f"echo ready; until [ -e {Path('go').absolute()} ]; do sleep 0.05; done"
        command = run(f"ssh -o BatchMode=yes box '{remote}'", env=sshd.env).until().stop()
        Path("go").touch()
    (note,) = command.notes
    assert "may still be running on box" in note
    assert "--on ssh:box" in note


@pytest.mark.parametrize(
    ("line", "host"),
    [
        ("-p 22 -vi key -oUser=NO me@box python -W error x.py", "me@box"),
        ("box", "box"),
        ("-fNL 80:localhost:80 box", ""),
        ("-W box:22 jump", ""),
        ("box rsync --server .", ""),
        ("-s -- box sftp", ""),
        ("git@box git-upload-pack repo", ""),
    ],
)
def test_tunnels_and_transfers_leave_nothing_to_warn_of(line, host):
    assert _host_of_command(line.split()) == host
