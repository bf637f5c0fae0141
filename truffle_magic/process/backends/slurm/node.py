"""Runs on the compute node, for a stop: ends the script's tree as a keeper would."""

import math
import signal
import sys

assert sys.platform != "win32"

from truffle_magic.process.trees import Trees


def main() -> None:
    mark, script = sys.argv[1:]
    deadlines = [math.inf]
    signal.signal(signal.SIGTERM, lambda *_: deadlines.append(0))  # The job is being cancelled.
    trees = Trees.marked(mark)
    trees.add(int(script))
    for note in trees.end(lambda: deadlines[-1]):
        print(note)
