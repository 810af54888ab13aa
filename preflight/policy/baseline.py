"""The baseline: the findings of one day, accepted so that only new ones fail.

It is a stored format. Later releases may add fields, and must go on reading version 1.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.report import ReportedFinding
from preflight.policy.judge import Membership
from preflight.policy.saved_text import read_saved_text

VERSION = 1
MOST_MIB = 256


class Key(NamedTuple):
    """What tells findings apart. The wording never does: it changes between releases and with the data."""

    check: str
    files: tuple[str, ...]
    case: str
    """Empty where the files already say which case it is."""
    severity: Severity


Baseline = Counter[Key]


class _Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    check: str
    severity: Severity
    files: tuple[str, ...] = ()
    case: str = ""
    count: Annotated[int, msgspec.Meta(ge=1)] = 1


class _Head(msgspec.Struct):
    preflight_baseline: int


class _Document(_Head):
    findings: list[_Entry]


def key_of(finding: ReportedFinding, membership: Membership) -> Key:
    implied = any(membership.case_of.get(path) == finding.case for path in finding.files)
    return Key(finding.check, tuple(sorted(finding.files)), "" if implied else finding.case or "", finding.severity)


def read_baseline(path: Path) -> Baseline:
    text = read_saved_text(path, "baseline", most_mib=MOST_MIB)
    try:
        if (version := msgspec.json.decode(text, type=_Head).preflight_baseline) > VERSION:
            raise UsageError(
                f"the baseline {path} has version {version}, and this preflight reads {VERSION}; upgrade it"
            )
        entries = msgspec.json.decode(text, type=_Document).findings
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a baseline that --write-baseline wrote: {error}") from None
    baseline = Baseline()
    for entry in entries:
        baseline[Key(entry.check, tuple(sorted(entry.files)), entry.case, entry.severity)] += entry.count
    return baseline


def write_baseline(path: Path, baseline: Baseline) -> None:
    """Sorted and one entry a line, so that a change reads well in a review."""
    entries = (_Entry(**key._asdict(), count=count) for key, count in sorted(baseline.items()))
    lines = b",".join(b"\n  " + msgspec.json.format(msgspec.json.encode(entry), indent=0) for entry in entries)
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(b'{"preflight_baseline": %d, "findings": [%b\n]}\n' % (VERSION, lines))
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write the baseline {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def match(baseline: Baseline, found: Mapping[Key, int]) -> tuple[set[Key], list[Key]]:
    """The keys that the baseline accepts, and the parts of it that no finding needs any more.

    Where there are more findings under a key than were recorded, none is accepted: nothing says which is the new one.
    """
    accepted = {key for key, count in found.items() if count <= baseline[key]}
    spare = baseline - Counter(found)
    stale = dict(spare)
    fixed: list[Key] = []
    candidates = _by_file(spare)
    for key in sorted(found.keys() - accepted):
        wanted = found[key] - baseline[key]
        if wider := next((old for old in candidates(key) if spare[old] >= wanted and _covers(old, key)), None):
            accepted.add(key)
            spare[wider] -= wanted
            if not spare[wider]:
                del stale[wider]
            if gone := set(wider.files).difference(key.files):
                fixed.append(wider._replace(files=tuple(sorted(gone))))
    return accepted, sorted([*stale, *fixed])


def _covers(old: Key, new: Key) -> bool:
    """A finding that has lost some of its files, or become less serious, is no new finding."""
    return new.severity.rank >= old.severity.rank and set(new.files) <= set(old.files)


def _by_file(keys: Iterable[Key]) -> Callable[[Key], Sequence[Key]]:
    """A look-up of the few keys that could cover a new one, so that nothing compares all pairs."""
    index: dict[tuple[str, str, str], list[Key]] = {}
    for key in keys:
        for path in key.files or ("",):
            index.setdefault((key.check, key.case, path), []).append(key)
    return lambda key: min((index.get((key.check, key.case, path), ()) for path in key.files or ("",)), key=len)
