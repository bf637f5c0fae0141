"""A cell over ssh, against a real sshd on loopback."""

import os
import time
from functools import partial
from unittest import mock

from benchmarks.bench import ABORTED, medians, seconds, stop_seconds, stop_sleep
from benchmarks.rows import Row, times
from tests.support.sshd import Sshd
from tests.support.trees import Marker

ON = "%%shell --on ssh:box\n"


def measure(bench):
    sshd, marker = bench.enter_context(Sshd()), Marker()
    with mock.patch.dict(os.environ, sshd.env):
        kernel = bench.kernel()

    def stop():
        cell = kernel.start(f"{ON}{marker.export}echo up$?; sleep 60").wait_for("up0")
        time.sleep(0.15)
        taken = stop_seconds(cell)
        assert cell.error == ABORTED, cell
        assert marker.survivors() == []
        return taken

    sleep, ours = medians(9, partial(stop_sleep, kernel), stop)
    yield Row("stop an ssh cell", ours, "`!sleep 60`", sleep, times(1), times(1 / 2))

    cells = "%%bash\nssh box true", f"{ON}true"
    plain, ours = medians(7, *(partial(seconds, kernel, code) for code in cells))
    yield Row("an ssh cell with `true`", ours, "`ssh` in `%%bash`", plain)
