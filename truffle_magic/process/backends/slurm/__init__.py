"""``slurm``: submit a script with sbatch, and follow it."""

import os
import re
import sys

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends import local, remote
from truffle_magic.process.backends.remote import RemoteSupervisor
from truffle_magic.process.backends.slurm.folder import SharedFolder, directives, sets
from truffle_magic.process.backends.slurm.follower import ENDS, Follower
from truffle_magic.process.backends.slurm.scheduler import Scheduler
from truffle_magic.process.exit import INTERRUPTED, Exit
from truffle_magic.process.keeper import transfer
from truffle_magic.process.programs import find_program
from truffle_magic.process.spec import CommandSpec, Launch

_REFUSED = {
    ("-a", "--array", "SBATCH_ARRAY_INX"): "A cell follows one job, so it cannot be a job array. "
    "Use sbatch --wait in a plain %%shell cell.",
    ("-W", "--wait", "SBATCH_WAIT"): "The cell waits for its job anyway. Remove Slurm's --wait.",
}


def prepare(spec: CommandSpec) -> Launch:
    if spec.tty or spec.stdin:
        flag = "--tty" if spec.tty else "--stdin"
        raise TruffleError(f"A Slurm job has no terminal and no keyboard. Leave out {flag}.")
    if not find_program("sbatch"):
        raise TruffleError("sbatch is not on PATH. Run on a login node, or load Slurm's module.")
    return remote.prepare(spec)


def run(spec: CommandSpec, supervisor: RemoteSupervisor) -> Exit:
    here = local.prepare(spec)
    for (short, long, variable), problem in _REFUSED.items():
        if sets(spec.script, short, long) or variable in here.env:
            raise TruffleError(problem)
    if len(re.findall(r"(?m)^\s*#SBATCH", spec.script)) > len(directives(spec.script)):
        supervisor.note(
            "Slurm ignores #SBATCH lines after the first command. Move them to the top."
        )
    folder = SharedFolder(spec, here)
    scheduler = Scheduler(spec, here, folder, supervisor)
    supervisor.status("being submitted to Slurm")
    if folder.is_submitted and folder.holds_another_script:
        if scheduler.look_up().state not in ENDS:
            raise TruffleError(
                "Slurm may still run this job with another script or other options, so nothing was "
                f"started. Run the earlier cell to pick it up. {scheduler.how_to_end_it}"
            )
        folder.clear()
    if folder.is_submitted:
        supervisor.note("This job was on Slurm already, so no second one was started.")
    else:
        try:
            if spec.files:
                _copy_inputs(spec.files, folder, supervisor)
            scheduler.submit()
        except TruffleError:
            folder.remove()
            if not supervisor.stopping:
                raise
            return INTERRUPTED
    return Follower(spec, supervisor, folder, scheduler).follow()


def _copy_inputs(files: str, folder: SharedFolder, supervisor: RemoteSupervisor) -> None:
    try:
        (folder.files / transfer.OUT).mkdir(parents=True, exist_ok=True)
        for piece in transfer.Sender(os.path.join(files, transfer.IN)).pieces():
            transfer.receive(str(folder.files / transfer.IN), *piece)
            supervisor.pause(0)
            if supervisor.stopping:
                raise TruffleError("The job was stopped before it was submitted.")
    except OSError as error:
        raise TruffleError(
            f"Cannot copy the job's inputs to {folder.path.parent}: {error.strerror}. "
            "Pass --cwd with a shared folder that has room."
        ) from None
