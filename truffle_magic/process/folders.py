"""Where what outlives a kernel is stored, and the folder that it belongs to."""

import os


def data_folder(name: str) -> str:
    from jupyter_core.paths import jupyter_data_dir  # Not above: a kept job's holder lacks it.

    return os.path.join(os.path.abspath(jupyter_data_dir()), "truffle", name)


def working_folder() -> str:
    """With its links resolved. Empty if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""
