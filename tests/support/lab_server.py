"""A JupyterLab server on loopback, with settings and workspaces of its own."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import psutil

from tests.support.cable import Cable
from tests.support.kernel import kill_all
from tests.support.kernelspec import kernel_environment, write_kernelspec
from tests.support.waiting import DEADLINE, wait_until

IPYKERNEL_6 = "ipykernel6"


class LabServer:
    """Serves the files under `root`, and keeps its own in `home`. Kernels inherit `env`."""

    def __init__(self, root, home, env, app="jupyterlab", arguments=()):
        self.root = root
        self.token = secrets.token_hex()
        self._home = home
        write_kernelspec(home / "kernels" / IPYKERNEL_6, version=6)
        self.set("apputils-extension:notification", fetchNews="false", checkForUpdates=False)
        self.set("docmanager-extension:plugin", autosave=False)
        # Otherwise a notebook that names no kernel waits behind a dialog.
        self.set("notebook-extension:tracker", autoStartDefaultKernel=True)
        options = {
            "ServerApp.ip": "127.0.0.1",
            "ServerApp.port": 0,
            "ServerApp.root_dir": root,
            "ServerApp.allow_root": True,
            "ServerApp.jpserver_extensions": "jupyter_lsp=False",
            "LabApp.open_browser": False,
            "LabApp.expose_app_in_browser": True,
            "LabApp.extension_manager": "readonly",
            "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
            "LabApp.user_settings_dir": home / "settings",
            "LabApp.workspaces_dir": home / "workspaces",
        }
        paths = os.pathsep.join(map(str, filter(None, [home, env.get("JUPYTER_PATH")])))
        own = {"JUPYTER_PATH": paths, "JUPYTER_RUNTIME_DIR": home, "JUPYTER_TOKEN": self.token}
        with (home / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    app,
                    *(f"--{k}={v}" for k, v in options.items()),
                    *arguments,
                ],
                env=kernel_environment(env | own),
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = wait_until(self._read_url, "JupyterLab to start")
        except BaseException:
            self.close()
            raise

    def set(self, plugin, **settings):
        """Write a plugin's user settings, for pages that load from now on."""
        path = (
            self._home / "settings/@jupyterlab" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))

    @contextlib.contextmanager
    def behind_a_cable(self):
        """Pages that are opened in the block reach the server through it. `api` does not."""
        port = urlsplit(self.url).port
        with contextlib.closing(Cable(port)) as cable:
            self.url = self.url.replace(f":{port}", f":{cable.port}")
            yield cable

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = Request(f"{self._own_url}api/{path}", headers=headers, method=method)
        with urlopen(request, timeout=DEADLINE) as response:
            return json.loads(response.read() or "null")

    def shut_down_kernels(self):
        for session in self.api("sessions"):
            self.api(f"sessions/{session['id']}", "DELETE")

    def close(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            kill_all(psutil.Process(self._process.pid).children(recursive=True))
        self._process.kill()
        self._process.wait()

    def _read_url(self):
        assert self._process.poll() is None, (self._home / "log").read_text()
        with contextlib.suppress(OSError, ValueError):
            info = self._home / f"jpserver-{self._process.pid}.json"
            self.url = self._own_url = json.loads(info.read_text())["url"]
            return self.api("status") and self.url
        return None
