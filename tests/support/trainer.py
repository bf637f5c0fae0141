"""A script that saves the names of the signals that it got, and takes long enough for a second."""

import pathlib
import signal
import time

if __name__ == "__main__":
    heard = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: heard.append(signal.Signals(number).name))
    pathlib.Path("ready").touch()
    while not heard:
        time.sleep(0.01)
    time.sleep(0.3)
    pathlib.Path("checkpoint").write_text(" ".join(heard))
