"""A real PostgreSQL server on loopback."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import wait_until


def find_postgres():
    """The folder of the server's programs, or None."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb") or [""])
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def postgres_server():
    """Gives the server's URL."""
    programs = find_postgres()
    with tempfile.TemporaryDirectory(prefix="postgres-", dir="/tmp") as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "--no-sync"]
        subprocess.run([*initdb, "--no-locale", "-E", "UTF8"], check=True, **options)
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = ["-h", "127.0.0.1", "-p", str(port := free.getsockname()[1])]
        serve = [programs / "postgres", "-D", "data", "-F", "-k", "", *address]
        ask = [programs / "pg_isready", "-U", "test", *address]
        with subprocess.Popen(serve, **options) as server:
            try:
                wait_until(lambda: subprocess.call(ask, **options) == 0, "PostgreSQL")
                yield f"postgresql://test@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)
