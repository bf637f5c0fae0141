"""The clock by which a process's birth is dated."""

import os
import sys
import time


def process_clock() -> int:
    """No later than the `born` of any process that starts from now on."""
    if sys.platform != "linux":
        return 0
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK") // 10**9
