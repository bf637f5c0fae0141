import contextlib
import json

import pytest
from playwright.sync_api import expect

from tests.support.lab import Lab
from tests.support.lab_server import LabServer

expect.set_options(timeout=60_000)


@pytest.fixture
def start_lab(browser, model, tmp_path, tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def start_lab(env=None, without=(), **options):
            """`without` names extensions to turn off."""
            home = tmp_path_factory.mktemp("server")
            (home / "config/labconfig").mkdir(parents=True)
            disabled = {"disabledExtensions": dict.fromkeys(without, True)}
            (home / "config/labconfig/page_config.json").write_text(json.dumps(disabled))
            env = {"JUPYTER_CONFIG_DIR": home / "config", **(env or {})}
            server = LabServer(tmp_path, home, model.env | env, **options)
            stack.callback(server.close)
            return Lab(server, stack.enter_context(browser.new_context()), tmp_path)

        yield start_lab
