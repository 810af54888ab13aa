"""Versions, sizes and trials as messages spell them."""

import re
from collections.abc import Iterable, Mapping

from preflight import Device, Trial

MIB, GIB = 2**20, 2**30


def release(text: str) -> tuple[int, ...]:
    """The leading numbers of a version, for comparing: as floats, 440.100 would come before 440.33."""
    leading = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, leading.group().split("."))) if leading else ()


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def size(amount: float) -> str:
    """In the binary units that Docker, Slurm and nvidia-smi use."""
    return f"{amount / GIB:.1f} GiB" if amount >= GIB else f"{amount / MIB:.0f} MiB"


def named(device: Device) -> str:
    return f"{device.id} ({device.name})" if device.name else device.id


def ending(trial: Trial) -> str:
    """ "failed: ...", "crashed: ..." or "hung: ..."."""
    return f"{trial.outcome}: {trial.detail}"


def advice(trial: Trial, suggestion: str) -> str:
    """The remedy that was proved, or else the suggestion and what was tried without success."""
    if trial.cures:
        return f"Run with {' or with '.join(trial.cures)}; preflight tried that, and it worked."
    if trial.intermittent:
        return f"It passed when run again unchanged, so the fault comes and goes. {suggestion}"
    if trial.attempts:
        return f"{suggestion} It still failed with {', and with '.join(each.remedy for each in trial.attempts)}."
    return suggestion


def hint(trial: Trial, hints: Mapping[str, str], otherwise: str) -> str:
    """The first of `hints` whose pattern matches the signal that ended the trial, or a library's error text."""
    said = f"{trial.signal or ''} {trial.detail}"
    return next((text for pattern, text in hints.items() if re.search(pattern, said)), otherwise)
