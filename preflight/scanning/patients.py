"""Tell from the ids of cases which of them show the same scan or the same person."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from preflight.layouts.common.names import base, parent
from preflight.model.dataset import Case

_SLICE = re.compile(r"(.*[^\W_])[-_. ]+(?:slice|slc|sl|z|patch|tile)[-_ ]?[0-9]+", re.IGNORECASE)
_NUMBERED = re.compile(r"(.*[0-9].*?)[-_][0-9]{1,4}")
_PERSON = re.compile(r"(?<![a-z])(?:patient|subject|subj|pat|sub)[-_ ]?[0-9]+|(?<![a-z])sub-[a-z0-9]+", re.IGNORECASE)
_VISIT = re.compile(
    r"(BraTS-[A-Z]+-[0-9]{5})-[0-9]{3}$|(.*?[0-9])[-_ ]"
    r"(?:(?:frame|visit|ses|session|scan|study|tp|timepoint|time|phase|week|day|v)[-_]?[0-9]+"
    r"|ED|ES|baseline|follow[-_]?up[0-9]*|pre|post|left|right|aug[-_]?[0-9]*)(?![^\W_])",
    re.IGNORECASE,
)
_FEWEST_SERIES = 3


def with_patients(cases: Sequence[Case], pattern: str | None) -> tuple[Case, ...]:
    """The cases with `scan` and `patient` filled in, where the layout has not done so."""
    scans = _scans(cases)
    compiled = re.compile(pattern) if pattern else None
    # Where train/ and test/ each count from 1, equal names are different people.
    restarts = len({base(case.id) for case in cases}) < len(cases)
    filled = []
    for case in cases:
        scan = case.scan or scans.get(case.id)
        patient = _matched(compiled, case) if compiled else case.patient or _guessed(case.id, restarts) or scan
        filled.append(replace(case, scan=scan, patient=patient) if scan or patient != case.patient else case)
    return tuple(filled)


def _scans(cases: Sequence[Case]) -> dict[str, str]:
    scans = {case.id: found[1] for case in cases if (found := _SLICE.fullmatch(case.id))}
    flat = (case for case in cases if case.id not in scans and case.images and len(case.images[0].spatial_shape) == 2)
    numbered = {case.id: found[1] for case in flat if (found := _NUMBERED.fullmatch(base(case.id)))}
    # One or two prefixes are likelier to be a year or a site than scans.
    series = {prefix for prefix, count in Counter(numbered.values()).items() if count > 1}
    if len(series) >= _FEWEST_SERIES:
        scans.update((id, f"{id.removesuffix(base(id))}{prefix}") for id, prefix in numbered.items())
    return {**{scan: scan for scan in scans.values()}, **scans}


def _matched(pattern: re.Pattern[str], case: Case) -> str | None:
    found = pattern.search(case.id) or (pattern.search(case.files[0]) if case.files else None)
    return (found[1] if pattern.groups else found[0]) if found else None


def _guessed(id: str, restarts: bool) -> str | None:
    name = id if restarts else base(id)
    if found := _PERSON.search(name):
        return name[: found.end()]
    if found := _VISIT.match(base(id)):
        return f"{parent(name)}/{found[1] or found[2]}".lstrip("/")
    return None
