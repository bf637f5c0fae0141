"""``%truffle install-kernel``, for a server that lives in another environment."""

import os
import sys
import tempfile

from ipykernel.kernelspec import write_kernel_spec
from jupyter_client.kernelspec import KernelSpecManager

from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.toolbar import KERNELSPEC_VARIABLE

_DISPLAY_NAME = "Python 3 (Truffle)"
_INTERRUPT_BY_MESSAGE = {"interrupt_mode": "message", "env": {KERNELSPEC_VARIABLE: "1"}}


def install_kernel(session: Session) -> str:
    try:
        with tempfile.TemporaryDirectory() as folder:
            staged = write_kernel_spec(
                os.path.join(folder, "truffle"),
                {"display_name": _DISPLAY_NAME, **_INTERRUPT_BY_MESSAGE},
                extra_arguments=["--ext=truffle_magic"],
            )
            place = KernelSpecManager().install_kernel_spec(staged, user=True)
    except OSError as error:
        raise TruffleError(
            f"Cannot write {error.filename}: {error.strerror}. Mend that, or use %load_ext."
        ) from None
    return f"Registered {sys.executable} in {place}. Reload the page, and choose {_DISPLAY_NAME}."
