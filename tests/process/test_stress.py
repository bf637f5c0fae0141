import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.size import FULL
from tests.support.trees import TREES
from tests.support.waiting import wait_until

ROUNDS = int(os.environ.get("STRESS_ROUNDS", "100" if FULL else "10"))
SCRIPTS = [
    *TREES.values(),
    "true",
    "yes",
    "trap : INT; /bin/true; sleep 300",
    "trap : EXIT; sleep 300",
]


def resources():
    me = psutil.Process()
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return (
        set(threading.enumerate()),
        set(me.children()),
        set(os.listdir("/proc/self/fd")),
        handlers,
    )


def test_stops_at_random_moments_leave_no_process_thread_or_descriptor(run, marker):
    def start_and_stop(seed):
        dice = random.Random(seed)
        script = dice.choice(SCRIPTS)
        command = run(script, tty=dice.random() < 0.2, timeout=dice.choice([None, None, 0.02]))
        time.sleep(dice.random() * dice.choice([0.002, 0.03, 0.06]))
        for grace in dice.choice([[300], [300] * 2, [300, 0], [0]]):
            command.end(grace)
            time.sleep(dice.random() * 0.004)
        ending = command.finish().exit
        assert ending.stopped or ending.timed_out or script == "true", script
        assert command.notes == (), script

    run("true").finish()
    threads, children, descriptors, handlers = resources()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(start_and_stop, range(ROUNDS)))
    assert marker.survivors() == []
    wait_until(lambda: resources()[0] <= threads)
    after = resources()
    assert after[1] <= children
    assert len(after[2]) <= len(descriptors)
    assert after[3] == handlers
