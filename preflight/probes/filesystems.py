"""Which mount a file lies on."""

from __future__ import annotations

import os
import re
import subprocess
import sys

from . import procfs


def mount_of(path: str) -> tuple[str, str]:
    """Its mount point, and its type where that can be told."""
    path = os.path.realpath(path)
    if sys.platform == "win32":
        drive = os.path.splitdrive(path)[0]  # realpath has turned a mapped drive into its share
        return drive, "smb" if drive.startswith("\\\\") else ""
    else:  # noqa: RET505 - mypy only follows the platform into an else
        table = [(entry.path, entry.type) for entry in procfs.mounts()] or _listed_by_mount()
        above = [entry for entry in reversed(table) if procfs.is_within(path, entry[0])]
        return max(above, key=lambda entry: len(entry[0]), default=("/", ""))


def _listed_by_mount() -> list[tuple[str, str]]:
    """macOS has no /proc."""
    try:
        listing = subprocess.run(["/sbin/mount"], capture_output=True).stdout
    except OSError:
        return []
    return re.findall(r"(?m) on (/.*) \((\w+)", os.fsdecode(listing))
