"""A real Slurm of one node on loopback, with its files in a temporary folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.trees import Marker
from tests.support.waiting import wait_until

_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
_CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
ReturnToService=2
MessageTimeout=5
KillWait=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES
PartitionName=closed Nodes=localhost State=DOWN
"""


def missing():
    """Why it cannot run here, if it cannot."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=_PATH):
            return f"Install {program} to run the tests on Slurm."
    return None if os.getuid() == 0 else "The tests on Slurm need root."


class Slurm(contextlib.ExitStack):
    """Put `env` in a client's environment. A job in the partition ``closed`` stays pending."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        self.folder.chmod(0o755)
        self._marker = Marker("TRUFFLE_TEST_SLURM")
        self.callback(self._marker.kill_survivors)
        self.env = self.write_config("slurm.conf")
        try:
            self._start()
        except BaseException:
            self.close()
            raise

    def write_config(self, name):
        """With ports of its own, so any but the first describes a scheduler that is down."""
        with socket.socket() as one, socket.socket() as two:
            for each in (one, two):
                each.bind(("127.0.0.1", 0))
            ports = [each.getsockname()[1] for each in (one, two)]
        (self.folder / name).write_text(_CONFIG.format(folder=self.folder, ports=ports))
        return {"SLURM_CONF": str(self.folder / name)}

    def run(self, *argv):
        done = subprocess.run(argv, env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self):
        """The state of each job that is pending or running, by its id."""
        lines = self.run("squeue", "-h", "-t", "PD,CF,R,S", "-o", "%i %T").splitlines()
        return dict(line.split() for line in lines)

    def wait_for(self, state):
        """Returns the id of a job in that state."""
        return wait_until(lambda: next((j for j, s in self.jobs().items() if s == state), None))

    def clear(self):
        self.run("scancel", "--user=root")
        wait_until(lambda: not self.run("squeue", "-h"), "the queue to empty")

    @contextlib.contextmanager
    def outage(self):
        """slurmctld saves its state and exits, as for an upgrade. Jobs run on."""
        self.controller.terminate()
        self.controller.wait()
        try:
            yield
        finally:
            self._start_controller()
            self._wait_for_node()

    def rename_config(self):
        """To us it is then another cluster, of which no question has been asked yet."""
        path = self.folder / f"{os.urandom(4).hex()}.conf"
        path.symlink_to("slurm.conf")
        self.env = {"SLURM_CONF": str(path)}

    def _start_controller(self):
        self.controller = self._serve("slurmctld", "-D")

    def _wait_for_node(self):
        def is_up():
            argv = ["sinfo", "-h", "-p", "main", "-o", "%t"]
            done = subprocess.run(argv, env=os.environ | self.env, capture_output=True, text=True)
            return done.stdout.strip() in ("idle", "mix", "alloc")

        wait_until(is_up, "the node")

    def _start(self):
        key = self.folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        (self.folder / "spool").mkdir()
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._serve("munged", "-F", "--force", f"--socket={self.folder}/munge.socket", *files)
        wait_until((self.folder / "munge.socket").exists, "munged")
        if not self.run("sbatch", "--version").split()[-1].startswith("22."):
            (self.folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        self._start_controller()
        self._serve("slurmd", "-D", "-N", "localhost")
        self._wait_for_node()

    def _serve(self, program, *arguments):
        with (self.folder / f"{program}.log").open("w") as log:
            server = subprocess.Popen(
                [shutil.which(program, path=_PATH), *arguments],
                env=os.environ | self.env | self._marker.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
            )
        self.callback(server.wait)
        self.callback(server.kill)
        return server


@pytest.fixture(scope="module")
def cluster():
    if reason := missing():
        pytest.skip(reason)
    with Slurm() as cluster:
        yield cluster


@pytest.fixture
def slurm(cluster, monkeypatch):
    """The cluster, set in this process's environment, with an empty queue."""
    cluster.rename_config()
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    yield cluster
    cluster.clear()
