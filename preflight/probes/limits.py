"""The CPUs, memory, processes, descriptors and scratch space that this process may use."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from typing import Any

from . import procfs
from .channel import emit

_MB = 2**20


def read_all() -> dict[str, Any]:
    return {**_cpus(), **memory(), **_shm(), **_process_limits(), "address_space": address_space(), **_tmpdir()}


def memory() -> dict[str, Any]:
    total, available = _host_memory()
    bounds = [(total, available, "the machine")] if total else []
    bounds += [(limit, left, "the cgroup limit") for limit, left in procfs.memory_limits()]
    granted = _slurm("SLURM_MEM_PER_NODE") or _slurm("SLURM_MEM_PER_CPU") * _slurm("SLURM_CPUS_ON_NODE")
    if granted:
        bounds.insert(0, (granted * _MB, granted * _MB, "the Slurm job"))
    if not bounds:
        return {}
    limit, _, set_by = min(bounds, key=lambda bound: bound[0])
    return {"memory": limit, "memory_set_by": set_by, "memory_available": min(bound[1] for bound in bounds)}


def address_space() -> int | None:
    """What `ulimit -v` allows."""
    if sys.platform == "linux":
        import resource

        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit != resource.RLIM_INFINITY:
            return limit
    return None


def _cpus() -> dict[str, Any]:
    host = os.cpu_count() or 1
    granted = _slurm("SLURM_CPUS_PER_TASK") or _slurm("SLURM_CPUS_ON_NODE") or host
    bounds: list[tuple[float, str]] = [(host, "the machine"), (granted, "the Slurm job")]
    if sys.platform == "linux":
        bounds.append((len(os.sched_getaffinity(0)), "the CPU affinity"))
    bounds += [(quota, "the cgroup quota") for quota in procfs.cpu_quotas()]
    cpus, set_by = min(bounds, key=lambda bound: bound[0])
    return {"host_cpus": host, "cpus": cpus, "cpus_set_by": set_by}


def _slurm(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def _host_memory() -> tuple[int, int]:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1], status[2]
    else:  # noqa: RET505 - mypy only follows the platform into an else
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        available = re.search(r"MemAvailable:\s*(\d+)", procfs.read("/proc/meminfo"))
        return total, int(available.group(1)) * 1024 if available else total


def _shm() -> dict[str, Any]:
    with suppress(OSError):
        usage = shutil.disk_usage("/dev/shm")
        if usage.total:  # a tmpfs without a limit has no size
            return {"shm_size": usage.total, "shm_free": usage.free}
    return {}


def _process_limits() -> dict[str, Any]:
    facts: dict[str, Any] = {}
    bounds = [(left, "the cgroup's pids.max") for left in procfs.tasks_left()]
    if sys.platform != "win32":
        import resource

        for name, limit in zip(("open_files", "open_files_hard"), resource.getrlimit(resource.RLIMIT_NOFILE)):
            facts[name] = None if limit == resource.RLIM_INFINITY else limit
        most = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        if most != resource.RLIM_INFINITY and os.getuid() != 0:  # it does not bind root
            bounds.append((max(0, most - _tasks_of(os.getuid())), "ulimit -u"))
    if bounds:
        facts["tasks_left"], facts["tasks_set_by"] = min(bounds)
    return facts


def _tasks_of(uid: int) -> int:
    count = 0
    for pid in procfs.pids():
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == uid:
                count += len(os.listdir(f"/proc/{pid}/task"))
    return count


def _tmpdir() -> dict[str, Any]:
    from multiprocessing.connection import Listener

    facts: dict[str, Any] = {"tmpdir": tempfile.gettempdir()}
    with suppress(OSError):
        facts["tmpdir_free"] = shutil.disk_usage(facts["tmpdir"]).free
    if sys.platform != "win32":
        from multiprocessing.util import get_temp_dir

        try:
            emit(temporary_folder=get_temp_dir())
            Listener(family="AF_UNIX").close()  # as a worker does to hand over a tensor
        except OSError as error:
            facts["socket_error"] = str(error)
    return facts
