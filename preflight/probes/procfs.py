"""What Linux shows under /proc and /sys. Elsewhere every answer is empty."""

from __future__ import annotations

import os
import re
from typing import NamedTuple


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
