"""The limits of this process's control groups, v1 and v2, and of every group above them."""

from __future__ import annotations

import os
from typing import Iterator

from . import procfs

_UNLIMITED = 2**60  # v1 spells "no limit" as a huge number


def cpu_quotas(proc: str = "/proc") -> Iterator[float]:
    for folder in _folders("cpu", proc):
        numbers = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2 and min(numbers) > 0:
            yield numbers[0] / numbers[1]


def memory_limits(proc: str = "/proc") -> Iterator[tuple[int, int]]:
    """Each limit, and what is left of it once the page cache is given back."""
    for folder in _folders("memory", proc):
        limit = sum(_numbers(folder, "memory.max", "memory.limit_in_bytes"))
        if 0 < limit < _UNLIMITED:
            words = procfs.read(f"{folder}/memory.stat").split()
            counts = dict(zip(words[::2], words[1::2]))
            cache = sum(int(counts.get(f"total_{n}", counts.get(n, 0))) for n in ("active_file", "inactive_file"))
            used = sum(_numbers(folder, "memory.current", "memory.usage_in_bytes"))
            yield limit, max(0, limit - max(0, used - cache))


def tasks_left(proc: str = "/proc") -> Iterator[int]:
    for folder in _folders("pids", proc):
        numbers = _numbers(folder, "pids.max", "pids.current")
        if len(numbers) == 2:
            yield max(0, numbers[0] - numbers[1])


def _numbers(folder: str, *names: str) -> list[int]:
    """Leaves out "max", -1 and the files of the other version."""
    return [int(word) for name in names for word in procfs.read(f"{folder}/{name}").split() if word.isdigit()]


def _folders(controller: str, proc: str) -> Iterator[str]:
    entries = procfs.mounts(proc)
    for line in procfs.read(f"{proc}/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for mount in entries:
            v1 = mount.type == "cgroup" and controller in set(controllers.split(",")) & set(mount.options.split(","))
            if v1 or (mount.type == "cgroup2" and not controllers):
                # A container has its own group mounted as the top.
                inside = group[len(mount.root) :] if procfs.is_within(group, mount.root) else ""
                parts = [part for part in inside.split("/") if part]
                for depth in range(len(parts) + 1):
                    yield os.path.join(mount.path, *parts[:depth])
