"""Files that a program on Windows has open."""

import os
import sys
from contextlib import contextmanager

import pytest

only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="Only Windows is like that.")


@contextmanager
def held(path, others_may_read=True):
    """As Excel holds a workbook, or else as DuckDB holds a database."""
    import _winapi

    access, sharing = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, int(others_may_read)
    handle = _winapi.CreateFile(os.fspath(path), access, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)
