"""How many CPUs this process may use."""

import math
import os

from preflight.probes.procfs import cpu_quotas


def allotted_cpus(proc: str = "/proc") -> int:
    """By affinity and cgroup quota: a job on a large node often has few of its cores."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *map(math.ceil, cpu_quotas(proc))]))
