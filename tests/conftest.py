import contextlib
import os
from contextlib import suppress
from unittest import mock

import psutil
import pytest

from tests.support.kernel import Kernel
from tests.support.lab import Browser, Lab, find_chromium
from tests.support.lab_server import LabServer
from tests.support.model import ModelServer
from tests.support.selection import AXES, mark_repeats, mark_soaks
from tests.support.shared_kernels import SharedKernels
from tests.support.trees import Marker
from tests.support.waiting import DEADLINE


@pytest.hookimpl(tryfirst=True)  # Before -m reads the marks.
def pytest_collection_modifyitems(items):
    mark_repeats(items)
    mark_soaks(items)


@pytest.fixture
def anyio_backend():
    return "asyncio"


def _is_not_our_tracker(process):
    """On Python 3.14, multiprocessing starts one that ends only with this process."""
    with suppress(psutil.Error):
        return process.ppid() != os.getpid() or "resource_tracker" not in str(process.cmdline())
    return False


@pytest.fixture(scope="session", autouse=True)
def _leave_no_process():
    marker = Marker("TRUFFLE_TEST_SESSION")
    with mock.patch.dict(os.environ, marker.env):
        yield
    _, left = psutil.wait_procs(
        [*filter(_is_not_our_tracker, marker.survivors())], timeout=DEADLINE
    )
    described = [process.as_dict(["pid", "cmdline"]) for process in left]
    marker.kill_survivors()
    assert described == [], "The tests left processes behind."


@pytest.fixture(autouse=True)
def _restore_environment():
    """The root conftest.py cleans the environment; this keeps it clean from test to test."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(model_server):
    """The scripted model. A request that it rejects or has no reply for fails the test."""
    model_server.reset()
    yield model_server
    rejections = [] if model_server.allow_rejections else model_server.rejections
    model_server.reset()
    if rejections:
        pytest.fail("The model rejected a request: " + "\n\n".join(rejections), pytrace=False)


@pytest.fixture
def model_env(model, monkeypatch):
    """The scripted model, set in this process's environment."""
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    return model


@pytest.fixture(scope="session")
def shared_kernels(model_server):
    with contextlib.closing(SharedKernels(model_server.env)) as kernels:
        yield kernels


@pytest.fixture
def kernel(shared_kernels, model, tmp_path):
    """A clean kernel on ipykernel 7, in `tmp_path`, with the extension loaded."""
    with shared_kernels.lend(7, tmp_path) as kernel:
        yield kernel


@pytest.fixture(params=AXES["any_kernel"], ids="ipykernel{}".format)
def any_kernel(request, shared_kernels, model, tmp_path):
    with shared_kernels.lend(request.param, tmp_path) as kernel:
        yield kernel


@pytest.fixture
def start_kernel(model, tmp_path):
    """Starts kernels for this test alone. In `env`, None removes a variable."""
    with contextlib.ExitStack() as kernels:

        def start(version=7, env=None, load=True, args=()):
            kernel = Kernel(version, model.env | (env or {}), load, args, cwd=tmp_path)
            return kernels.enter_context(kernel)

        yield start


@pytest.fixture(params=AXES["press"])
def press(request):
    """Each way to stop a cell. `description` is the button's, such as "Kill now"."""

    def press(cell, description="Stop"):
        if request.param == "widget":
            return cell.press_stop(description)
        return cell.kernel.interrupt()

    press.way = request.param
    return press


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        pytest.skip("Put chromium on PATH to run the tests in JupyterLab.")
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture(scope="session")
def lab_server(model_server, tmp_path_factory):
    root, home = tmp_path_factory.getbasetemp(), tmp_path_factory.mktemp("jupyterlab")
    with contextlib.closing(LabServer(root, home, model_server.env)) as server:
        yield server


@pytest.fixture
def lab(browser, lab_server, model, tmp_path):
    """JupyterLab in Chromium. Notebooks live in `tmp_path`, and need their own `%load_ext`."""
    with browser.lend_page() as page:
        yield Lab(lab_server, page.context, tmp_path, page)
    lab_server.shut_down_kernels()
