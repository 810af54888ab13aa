"""The panels that show what the probes found."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from preflight.model.units import size_text
from preflight.reports.escaping import clipped

_MOST_ITEMS = 50
_MOST_ENTRIES = 3000
"""On the whole page. The JSON report has them all."""
_VERSIONS = ("version", "capability", "compiled", "loaded")
_IN_BYTES = re.compile(r"memory|bytes|free|shm_size|rss")


class FactEntry(NamedTuple):
    name: str
    text: str = ""
    inner: tuple["FactEntry", ...] = ()


def panels(facts: Mapping[str, object]) -> list[FactEntry]:
    """For each subject a panel of its single values, then one for each of its topics."""
    budget = iter(range(_MOST_ENTRIES))
    found = []
    for subject in _entries(facts, budget):
        if single := tuple(entry for entry in subject.inner or (subject,) if not entry.inner):
            found.append(FactEntry(subject.name, inner=single))
        found += [entry for entry in subject.inner if entry.inner]
    return found


def _entries(values: Mapping[str, object], budget: Iterator[int]) -> Iterator[FactEntry]:
    present = [(str(key), value) for key, value in values.items() if value not in (None, "", [], (), {})]
    for shown, (key, value) in enumerate(present):
        if shown == _MOST_ITEMS or next(budget, None) is None:
            yield FactEntry("...", f"{len(present) - shown:,} more in the JSON report")
            return
        name = key.replace("_", " ") if key.isidentifier() and key.islower() else key
        if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
            value = value[0] if len(value) == 1 else {_title(*pair): pair[1] for pair in enumerate(value)}
        if not isinstance(value, Mapping):
            yield FactEntry(name, clipped(_text(key, value), 500))
        elif inner := tuple(_entries(value, budget)):
            yield FactEntry(name, inner=inner)


def _title(index: int, item: object) -> str:
    """An item's first text is usually its name."""
    texts = (value for value in item.values() if isinstance(value, str)) if isinstance(item, Mapping) else iter(())
    return f"{index} {clipped(next(texts, ''), 60)}"


def _text(key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        is_version = key.endswith(_VERSIONS) and all(isinstance(item, int) for item in value)
        return ("." if is_version else ", ").join(_text(key, item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and value >= 1_000_000 and _IN_BYTES.search(key):
        return size_text(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
