"""A one-node Slurm on loopback, with its own configuration, ports and state."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

DAEMONS = [shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("slurmctld", "slurmd")]
needs_slurm = pytest.mark.skipif(not all([*DAEMONS, shutil.which("sbatch")]), reason="Slurm is not installed")
CONFIGURATION = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=usual Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
"""


def said(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(condition, what):
    """The deadline only keeps a fault from hanging the tests."""
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return found


@contextmanager
def running_slurm(folder):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [own.getsockname()[1] for own in (first, second)]
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(ports=ports, user=getpass.getuser(), folder=folder)
    )
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        log = stack.enter_context((folder / "daemons.log").open("w"))
        daemons = []
        for command in ([DAEMONS[0], "-D"], [DAEMONS[1], "-D", "-N", "localhost"]):
            daemons.append(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)))
            stack.callback(daemons[-1].terminate)

        def ready():
            assert all(own.poll() is None for own in daemons), (folder / "daemons.log").read_text()
            return said("sinfo", "--noheader", "--format=%t") == "idle"

        wait_for(ready, "the node")
        try:
            yield
        finally:
            said("scancel", "--me")
            wait_for(lambda: not said("squeue", "--noheader"), "the jobs to end")
