"""The nodes of the job that the driver itself runs in. Each gets a launcher through srun."""

import math
import os
import re
from contextlib import suppress
from dataclasses import replace

from ucmdist.cluster.fixed import FixedCluster
from ucmdist.cluster.processes import Node
from ucmdist.cluster.slurm.commands import SlurmError, call, environment, patiently
from ucmdist.cluster.slurm.queue import CLUSTER_VARIABLE, JOB_VARIABLE, ask_squeue, job_lives
from ucmdist.store.lock import Allocation

_MEGABYTE = 2**20
_DRIVER_BYTES = 500e6
"""Kept free for the driver on the node that it shares with workers."""


def own_allocation() -> Allocation:
    return Allocation(
        job_lives, os.environ.get(JOB_VARIABLE, ""), os.environ.get(CLUSTER_VARIABLE, "")
    )


def cores_by_node(text: str) -> list[int]:
    """From SLURM's short form, such as `72(x2),36`."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(cores) for cores, count in groups for _ in range(int(count or 1))]


def allocation_cluster(dashboard: int | None, slots: int | None = None) -> FixedCluster | None:
    """None outside a job. A node gets `slots` workers, or else one for each of its job's cores."""
    job = os.environ.get(JOB_VARIABLE)
    cores = cores_by_node(os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    if not job or not cores:
        return None
    here = os.environ.get("SLURMD_NODENAME")
    if here and len(cores) == 1:  # That needs no command of SLURM's, which a container may lack.
        return FixedCluster("slurm, one node", [_node(here, cores[0], slots)], dashboard=dashboard)
    with suppress(SlurmError):  # A shell can outlive its job, as under tmux.
        if not any(each.id == job and each.running for each in ask_squeue()):
            return None
    from ucmdist.cluster.slurm.network import address_towards

    listed = os.environ["SLURM_JOB_NODELIST"]
    names = patiently(lambda: call(["scontrol", "show", "hostnames", listed])).split()
    nodes = [
        _through_srun(_node(name, count, slots), job, count)
        for name, count in zip(names, cores, strict=True)
    ]
    listen = {"host": address_towards([f"--nodes={listed}"])}
    return FixedCluster("slurm, one allocation", nodes, listen, dashboard)


def _node(name: str, cores: int, slots: int | None) -> Node:
    per_node = float(os.environ.get("SLURM_MEM_PER_NODE", 0))
    memory = _MEGABYTE * (per_node or cores * float(os.environ.get("SLURM_MEM_PER_CPU", 0)))
    if name == os.environ.get("SLURMD_NODENAME"):
        memory = max(memory - _DRIVER_BYTES, memory / 2)
    slots = min(slots or cores, cores)
    return Node(name, slots, math.floor(memory / slots) or None)


def _through_srun(node: Node, job: str, cores: int) -> Node:
    """One step for each node, since a step waits for ever if any of its nodes is down."""
    prefix = [
        *("srun", f"--jobid={job}", f"--nodelist={node.host}", "--nodes=1", "--ntasks=1"),
        # The driver may be a step itself, and have the job's cores.
        *(f"--cpus-per-task={cores}", "--overlap", "--export=ALL", "--mpi=none", "--quiet"),
    ]
    return replace(node, prefix=prefix, environment=environment())
