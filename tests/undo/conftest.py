import os

import pytest

from tests.support import mac
from tests.support.project import Project
from truffle_magic.process import landlock


@pytest.fixture
def project(kernel, model, tmp_path):
    project = Project(kernel, model, tmp_path)
    if not landlock.is_available():
        project.config(require_fence=False)
    if os.environ.get("TRUFFLE_TEST_AS_MAC"):
        mac.imitate(kernel)
    yield project
    if kernel.alive:
        mac.stop_imitating(kernel)
        kernel.run_silently("__import__('tempfile').tempdir = None")


@pytest.fixture
def own_project(start_kernel, model, tmp_path):
    """With a kernel that the test may kill."""
    return Project(start_kernel(), model, tmp_path)
