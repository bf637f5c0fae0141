"""Programs whose work runs somewhere else, and what a stop does about each."""

import _signal as signal  # type: ignore[import-not-found]
import sys
import time

assert sys.platform != "win32"

from .tree import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tree import Watch


class Client:
    def __init__(self, *, stop: str = "", held: bool = False, release: int = 0) -> None:
        self.stop = stop
        """The method of `Clients` that interrupts all of them, in place of the usual signal."""
        self.held = held
        """It stays suspended until its children have ended, and then ends by itself."""
        self.release = release
        """The signal on which it gives up its work at once. SIGKILL would leave that behind."""


CLIENTS = {
    # SIGINT only makes it print its status, and a second one kills its tasks as they save.
    "srun": Client(stop="signal_steps", release=signal.SIGTERM),
    # SIGINT makes it give up the nodes on which its command is saving.
    "salloc": Client(held=True, release=signal.SIGHUP),
    # Under --wait, any signal ends only the waiting.
    "sbatch": Client(stop="cancel_batch_jobs"),
    # With no terminal, sshd signals nothing when the client goes.
    "ssh": Client(stop="warn_of_remote_commands"),
}

_RELEASE_PATIENCE = 3.0
_REPEAT = 1.0
_FIRST_RETRY = 0.25
_LAUNCHING, _LAUNCH = 2.0, 0.05
_SSH_VALUES = "BbcDEeFIiJLlmOoPpQRSWw"  # Its options that take one.
_SSH_AS_A_PIPE = ("git-receive-pack", "git-upload-pack", "rsync --server", "scp -", "sftp")


class Clients:
    """Those that one round of a stop has met."""

    def __init__(self, watch: "Watch") -> None:
        self._watch = watch
        self._met: dict[Process, Client] = {}
        self._targets: dict[Process, str] = {}
        """What to give `scancel` for each."""
        self._dismissed: dict[Process, float] = {}
        """When each is next told to give up its work."""
        self._unsignalled: list[Process] = []
        """The sruns for which Slurm gave no answer. It is asked again at `_retry_at`."""
        self._retry_at, self._retry_pause = 0.0, _FIRST_RETRY

    def take_on(self, programs: "dict[Process, str]") -> "set[Process]":
        """Returns those that `stop` will see to."""
        met = {p: CLIENTS[program] for p, program in programs.items() if program in CLIENTS}
        pids = {process.pid for process in met}
        # Such as the fork that srun leaves to clean up after it, which ends when srun does.
        forks = {process for process in met if process.forked and process.parent in pids}
        self._met.update({p: client for p, client in met.items() if p not in forks})
        return {process for process, client in met.items() if client.stop}

    def stop(self, processes: "set[Process]") -> None:
        for process in processes - self._met.keys():
            process.send(signal.SIGCONT)
        for client in CLIENTS.values():
            if alike := [process for process in processes if self._met.get(process) is client]:
                getattr(self, client.stop)(alike)

    def follow_up(self) -> None:
        """Signals are repeated, since srun forgets one that comes as it launches its tasks."""
        now = time.monotonic()
        if self._unsignalled and self._retry_at <= now < self._watch.deadline:
            sruns, self._unsignalled = self._unsignalled, []
            self.signal_steps(sruns)
        for process, due in self._dismissed.items():
            if now >= due:
                self._dismissed[process] = now + _REPEAT
                process.send(self._met[process].release, signal.SIGCONT)

    def release(self) -> None:
        """The grace period is over: make them give up their work before they are killed."""
        left = [process for process, client in self._met.items() if client.release]
        self._dismissed.update(dict.fromkeys(left, 0))
        give_up = time.monotonic() + _RELEASE_PATIENCE
        while (left := [p for p in left if p.now()]) and time.monotonic() < give_up:
            self.follow_up()
            self._watch.pause(0.002)
        self._doubt(left)

    def signal_steps(self, sruns: "list[Process]") -> None:
        from . import slurm

        steps: dict[Process, str] = {}
        try:
            if time.monotonic() < self._watch.deadline:
                steps = slurm.steps_of(sruns, self._watch)
                self._targets.update(steps)
                # Only these: one that is queued would take a bare SIGCONT to submit anew.
                for srun in steps:
                    srun.send(signal.SIGCONT)
                if any(srun.age() < _LAUNCHING for srun in steps):
                    time.sleep(_LAUNCH)  # Slurm cannot signal a step that is half launched.
                slurm.scancel(sruns[0], self._watch, list(steps.values()), "--signal=INT")
        except slurm.NoAnswerError:
            self._unsignalled += sruns
            self._retry_at = time.monotonic() + self._retry_pause
            self._retry_pause *= 2
            return
        # One that has no step is still waiting for its turn, and has nothing to save.
        self._dismissed.update({srun: 0 for srun in sruns if srun not in steps})

    def cancel_batch_jobs(self, sbatches: "list[Process]") -> None:
        from . import slurm

        announced = {sbatch: slurm.announced_jobs(sbatch) for sbatch in sbatches}
        self._targets.update({p: min(jobs) for p, jobs in announced.items() if len(jobs) == 1})
        try:
            jobs, unsure = slurm.jobs_of(announced, self._watch)
            slurm.scancel(sbatches[0], self._watch, jobs)
            if unsure:
                self._watch.note(
                    "Could not tell which Slurm job sbatch was waiting for. If it is among these, "
                    f"end it with: scancel {' '.join(unsure)}"
                )
        except slurm.NoAnswerError:
            self._doubt(sbatches)
        for sbatch in sbatches:
            sbatch.interrupt()

    def warn_of_remote_commands(self, clients: "list[Process]") -> None:
        hosts = {_host_of_command(client.arguments()[1:]) for client in clients} - {""}
        for client in clients:
            client.interrupt()
        for host in sorted(hosts)[:3]:
            self._watch.note(
                f"ssh has ended, but its command may still be running on {host}. "
                f"To have a stop reach it, run it with %%shell --on ssh:{host}."
            )

    def _doubt(self, processes: "list[Process]") -> None:
        if processes:
            known = [self._targets[p] for p in processes if p in self._targets]
            how = "Find it with squeue --me, and end it with scancel."
            if len(known) == len(processes):
                how = f"End it with: scancel {' '.join(known)}"
            self._watch.note(f"Slurm did not confirm the stop, so the job may live on. {how}")


def _host_of_command(arguments: "list[str]") -> str:
    """Where ssh runs a command, unless it is only a tunnel, or a pipe for another program."""
    host, words = "", iter(arguments)
    for word in words:
        if word.startswith("-"):
            valued = [at for at, letter in enumerate(word) if letter in _SSH_VALUES]
            if valued[:1] == [len(word) - 1]:
                next(words, "")
            if set("NOW") & set(word[: valued[0] + 1] if valued else word):
                return ""
        elif not host:
            host = word
        else:
            return "" if " ".join([word, *words]).startswith(_SSH_AS_A_PIPE) else host
    return host  # The command comes on standard input.
