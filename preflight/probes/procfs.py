"""What Linux shows under /proc and /sys, such as the limits of control groups. Elsewhere every answer is empty."""

from __future__ import annotations

import os
import re
from typing import Iterator, NamedTuple

_UNLIMITED = 2**60  # v1 spells "no limit" as a huge number


class MountEntry(NamedTuple):
    root: str
    path: str
    type: str
    options: str


def read(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return os.fsdecode(stream.read())
    except OSError:
        return ""


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def pids() -> list[int]:
    return [int(name) for name in names_in("/proc") if name.isdigit()]


def mounts(proc: str = "/proc") -> list[MountEntry]:
    """In the order of mounting, so that a later one hides an earlier one."""
    entries = []
    for line in read(f"{proc}/self/mountinfo").splitlines():
        left, _, right = line.partition(" - ")
        place, kind = left.split(" "), right.split(" ")
        if len(place) > 4:
            entries.append(MountEntry(_unescape(place[3]), _unescape(place[4]), kind[0], kind[-1]))
    return entries


def mapped_files() -> list[str]:
    lines = (line.split(None, 5) for line in read("/proc/self/maps").splitlines())
    return sorted({fields[5] for fields in lines if len(fields) == 6 and fields[5].startswith("/")})


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match.group(1), 8)), text)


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
            words = read(f"{folder}/memory.stat").split()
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
    return [int(word) for name in names for word in read(f"{folder}/{name}").split() if word.isdigit()]


def _folders(controller: str, proc: str) -> Iterator[str]:
    entries = mounts(proc)
    for line in read(f"{proc}/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for mount in entries:
            v1 = mount.type == "cgroup" and controller in set(controllers.split(",")) & set(mount.options.split(","))
            if v1 or (mount.type == "cgroup2" and not controllers):
                # A container has its own group mounted as the top.
                inside = group[len(mount.root) :] if is_within(group, mount.root) else ""
                parts = [part for part in inside.split("/") if part]
                for depth in range(len(parts) + 1):
                    yield os.path.join(mount.path, *parts[:depth])
