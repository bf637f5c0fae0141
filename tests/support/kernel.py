"""A real kernel, driven as JupyterLab drives it. Times are on `time.perf_counter`."""

import ast
import contextlib
import shutil
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from tests.support.cell import Cell
from tests.support.channels import Channels
from tests.support.frontend import Frontend
from tests.support.kernelspec import kernel_environment, write_kernelspec
from tests.support.waiting import DEADLINE, wait_until


class Kernel:
    """Runs from its creation until `shutdown()`, or the end of a `with` block.

    `env` adds to this process's environment, and a value of None removes a variable.
    """

    CONNECTION_FILE = "connection.json"

    def __init__(self, version=7, env=None, load=True, args=(), cwd=None, python=None):
        self.version = version
        self.changed = threading.Condition()
        self.channels = None
        self.loads_extension = load
        self._folder = Path(tempfile.mkdtemp(prefix="kernel-"))
        self._log = (self._folder / "log").open("ab")
        env = kernel_environment(env or {})
        write_kernelspec(self._folder / "test", version, args, env.get("PYTHONPATH"), python)
        self._manager = KernelManager(
            kernel_name="test",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(self._folder)]),
            connection_file=str(self._folder / self.CONNECTION_FILE),
        )
        if sys.platform != "win32":  # Kernels that start side by side can pick the same TCP port.
            self._manager.transport, self._manager.ip = "ipc", str(self._folder / "socket")
        self._manager.start_kernel(env=env, cwd=cwd, stdout=self._log, stderr=self._log)
        try:
            self._connect()
        except BaseException:
            self.shutdown()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.shutdown()

    @property
    def alive(self):
        return self._process.poll() is None

    @property
    def busy(self):
        return not all(cell.done for cell in self.frontend.cells.values())

    @property
    def log(self):
        """What the kernel wrote to its own standard output and error, since `forget`."""
        return (self._folder / "log").read_text(errors="replace")

    def start(self, code, cell_id=None, allow_stdin=True, metadata=None, **options):
        if self._may_be_aborting and not self.busy:
            # Just after an error the kernel still aborts what arrives. A person is never so fast.
            self._may_be_aborting = False
            self.request("shell", "kernel_info_request")
        cell = Cell(self, code, cell_id or str(uuid.uuid4()))
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": allow_stdin,
            "stop_on_error": True,
            **options,
        }
        metadata = metadata or {"cellId": cell.id}
        message = self.channels.message("execute_request", content, metadata=metadata)
        with self.changed:
            self.frontend.cells[message["msg_id"]] = cell
        cell.started_at = self.channels.send("shell", message)
        return cell

    def run(self, code, cell_id=None, allow_stdin=True, timeout=DEADLINE, **options):
        return self.start(code, cell_id, allow_stdin, **options).wait(timeout)

    def run_silently(self, code, timeout=DEADLINE, **options):
        """Run set-up code, which must succeed, outside the history."""
        cell = self.run(code, timeout=timeout, silent=True, store_history=False, **options)
        assert cell.status == "ok", "\n".join([repr(cell), *cell.reply.get("traceback", [])])
        return cell

    def value(self, expression):
        cell = self.run_silently("", user_expressions={"value": f"repr(({expression}))"})
        result = cell.reply["user_expressions"]["value"]
        assert result["status"] == "ok", f"{expression}: {result['ename']}: {result['evalue']}"
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def complete(self, code):
        return self.request("shell", "complete_request", code=code, cursor_pos=len(code))["matches"]

    def request(self, channel, kind, metadata=None, **content):
        """Send any request, and return the content of its reply."""
        message = self.channels.message(kind, content, metadata=metadata)
        self.channels.send(channel, message)
        return self.wait(lambda: self._replies.pop(message["msg_id"], None), lambda: kind)

    def subshell(self):
        if self._subshell is None:
            self._subshell = self.request("control", "create_subshell_request")["subshell_id"]
        return self._subshell

    def interrupt(self):
        """Signal the kernel's process group, as the toolbar does. Returns the time of the press."""
        pressed_at = time.perf_counter()
        self._manager.interrupt_kernel()
        return pressed_at

    def wait_for_views_to_rest(self):
        """The thread that draws them outlasts the last one by a tick."""
        threads = "__import__('threading').enumerate()"
        self.value(f"[each.join() for each in {threads} if each.name == 'truffle-live']")

    def count_descriptors(self):
        """But for ZeroMQ's. ipykernel gives each thread one, and collects those every 10 s."""
        count = 0
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += descriptor.readlink().name != "anon_inode:[eventfd]"
        return count

    def children(self):
        found = []
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in self._watched.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if child.status() != psutil.STATUS_ZOMBIE:
                        found.append(child)
        return found

    def kill(self):
        self._process.kill()
        wait_until(lambda: not self.alive, "the kernel to die")

    def restart(self):
        self.channels.close()
        self.channels = None
        self._manager.restart_kernel()
        self._connect()

    def shutdown(self, now=True):
        """End the kernel and what it started. With `now=False`, only ask, as Jupyter does."""
        if self._log.closed:
            return
        if self.channels:
            self.channels.close()
        children = self.children() if now else []
        self._manager.shutdown_kernel(now=now)
        kill_all(children)
        self._log.close()
        shutil.rmtree(self._folder, ignore_errors=True)  # On Windows, a job may have the log open.

    def forget(self):
        """Drop the cells, the messages and the log so far."""
        self._log.truncate(0)
        with self.changed:
            self.frontend = Frontend()
            self.messages = []

    def wait(self, predicate, describe, timeout=DEADLINE):
        deadline = time.monotonic() + timeout
        with self.changed:
            while not (value := predicate()):
                quiet = not self.changed.wait(0.2)
                if quiet and not self.alive:
                    raise AssertionError(f"The kernel died before {describe()}\n{self.log[-3000:]}")
                if time.monotonic() > deadline:
                    raise AssertionError(f"Waited {timeout} s for {describe()}\n{self.log[-3000:]}")
        return value

    def _connect(self):
        self._process = self._manager.provisioner.process
        self.pid = self._process.pid
        self._watched = psutil.Process(self.pid)
        self._replies = {}
        self._subshell = None
        self._may_be_aborting = False
        self.forget()
        self.channels = Channels(self._manager, self._receive)
        # What the kernel publishes before the subscription reaches it is lost.
        wait_until(
            lambda: self.request("shell", "kernel_info_request") and self.messages,
            "the kernel's first message",
        )
        if self.loads_extension:
            self.run_silently("%load_ext truffle_magic")

    def _receive(self, channel, message):
        request_id = message["parent_header"].get("msg_id")
        with self.changed:
            cell = self.frontend.cells.get(request_id)
            if channel == "iopub":
                self.messages.append(message)
                self.frontend.apply(message)
            elif cell is None:
                self._replies[request_id] = message["content"]
            elif channel == "stdin":
                cell.input_request = message
            else:
                cell.reply = message["content"]
                self._may_be_aborting |= cell.status != "ok"
            self.changed.notify_all()


def kill_all(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
