"""The bounds of what orphaned jobs leave on disk."""

import json
import os
import time
from contextlib import suppress

VERSION = 1
MAX_RECORDS = 100
MAX_LOG_BYTES = 256 << 20
MAX_SECONDS = 7 * 24 * 3600


def prune(folder: str) -> None:
    """Drop the oldest records, and their private logs."""
    names = sorted(os.listdir(folder), reverse=True) if os.path.isdir(folder) else []
    total = 0
    for count, name in enumerate(names, 1):
        path, log = os.path.join(folder, name), ""
        with suppress(OSError, ValueError, KeyError, TypeError), open(path) as file:
            record = json.load(file)
            log = record["log"] if record["cap"] else ""
            total += os.path.getsize(log)
        with suppress(OSError):
            stale = time.time() - os.path.getmtime(path) > MAX_SECONDS
            if stale or count > MAX_RECORDS or (count > 1 and total > MAX_LOG_BYTES):
                os.remove(path)
                os.remove(log or "")
                os.rmdir(os.path.dirname(log))
