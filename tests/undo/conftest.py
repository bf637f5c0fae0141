import pytest

from tests.support.project import Project


@pytest.fixture
def project(kernel, model, tmp_path):
    yield Project(kernel, model, tmp_path)
    if kernel.alive:
        kernel.run_silently("__import__('tempfile').tempdir = None")


@pytest.fixture
def own_project(start_kernel, model, tmp_path):
    """With a kernel that the test may kill."""
    return Project(start_kernel(), model, tmp_path)
