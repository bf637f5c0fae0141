"""Why no session began, in one line."""

import re

from truffle_magic.core.text import one_line
from truffle_magic.process.backends.ssh.host.boot import UNFIT

_NEEDS = (
    "A cell needs Linux there, with Python 3.8 or later as python3 on the PATH of ssh commands."
)
_CAUSES = {
    r"Could not resolve hostname": (
        "ssh knows no host {host}",
        "Check the name, your network and ~/.ssh/config.",
    ),
    r"IDENTIFICATION HAS CHANGED": (
        "The host key of {host} has changed",
        "Run ssh {host} in a terminal to see what to do.",
    ),
    r"Host key verification failed": (
        "The host key of {host} is not known yet",
        "Run ssh {host} once in a terminal, to check it.",
    ),
    r"Permission denied \(.*(password|keyboard-interactive)": (
        "{host} took no key and wants a password, which a cell cannot give",
        "Run ssh-copy-id {host}, or log in from a terminal with ControlMaster set.",
    ),
    r"Permission denied \(|Too many authentication failures": (
        "{host} refused your key",
        "Load the right one with ssh-add, or name it in ~/.ssh/config.",
    ),
    UNFIT + r"(.*)": ("{host} {0}", _NEEDS),
    r"python3.*(not found|No such file)|(not found|Unknown command): python3": (
        "{host} has no python3",
        _NEEDS,
    ),
}


def explain(host: str, said: str) -> tuple[str, str]:
    """The cause, and a line with the way out too. `said` is ssh's standard error."""
    for pattern, (cause, way_out) in _CAUSES.items():
        if found := re.search(pattern, said):
            cause = cause.format(*found.groups(), host=host)
            return cause, f"{cause}. {way_out.format(host=host)}"
    cause = one_line(said.strip().rpartition("\n")[2], 200).rstrip(".") or "it gave no answer"
    check = f"Check that ssh {host} python3 -V works in a terminal."
    return cause, f"Cannot run on {host}: {cause}. {check}"
