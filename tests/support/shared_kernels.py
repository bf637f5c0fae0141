"""One kernel of each version, lent to test after test: importing pydantic-ai takes seconds."""

import contextlib

import psutil

from tests.support.kernel import Kernel, kill_all
from tests.support.waiting import wait_until

_CLEAN = """
get_ipython().extension_manager.unload_extension("truffle_magic")

def clean(shell):
    import asyncio, gc, os, sys

    for task in asyncio.all_tasks():
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame and frame.f_globals is shell.user_ns:
            task.cancel()
    # Jobs and secrets outlast the extension by design.
    getattr(sys.modules.get("truffle_magic.jobs.registry"), "_jobs", []).clear()
    if masking := sys.modules.get("truffle_magic.secrets.masking"):
        masking.learnt = masking.Learnt()
    os.environ.clear()
    os.environ.update({environment!r})
    shell.config.pop("Truffle", None)
    shell.config.Truffle.warm_up = False
    shell.reset()
    # Each reset collects garbage. What survived this one is mostly imports: spare the next those.
    gc.freeze()

clean(get_ipython())
"""
_PREPARE = """
__import__("os").chdir({folder!r})
%load_ext truffle_magic
"""


class SharedKernels:
    def __init__(self, env):
        self._env = env
        self._idle = {}

    @contextlib.contextmanager
    def lend(self, version, folder):
        kernel, environment = self._idle.pop(version, None) or self._start(version)
        with contextlib.ExitStack() as unless_clean:
            unless_clean.callback(kernel.shutdown)
            kernel.run_silently(_PREPARE.format(folder=str(folder)))
            kernel.forget()
            yield kernel
            if kernel.alive and not kernel.busy and not _has_a_tracker(kernel):
                kernel.run_silently(_CLEAN.format(environment=environment))
                wait_until(lambda: _sweep(kernel), "the kernel's children to end")
                self._idle[version] = kernel, environment
                unless_clean.pop_all()

    def close(self):
        for kernel, _ in self._idle.values():
            kernel.shutdown()

    def _start(self, version):
        kernel = Kernel(version, self._env, load=False)
        kernel.loads_extension = True
        return kernel, kernel.value("dict(__import__('os').environ)")


def _has_a_tracker(kernel):
    """Once that is swept away, its successor prints errors about what it was never told."""
    with contextlib.suppress(psutil.Error):
        return any("resource_tracker" in str(each.cmdline()) for each in kernel.children())
    return False


def _sweep(kernel):
    children = kernel.children()
    kill_all(children)
    return not children
