"""Boil the evidence down to the few facts that checks judge."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from preflight.loader import stacks
from preflight.loader.evidence import Evidence, Failure, Kind
from preflight.loader.triage import Inquiry
from preflight.logs.table import known_fix
from preflight.model.loader import Flaw, LoaderFault, Sample, Usage

_MOST_SAMPLES = 100
_MOST_RANGES = 200

Flawed = tuple[Any, str, Sample]
"""A flaw's kind, its part, and the sample that has it."""


def faults(failures: Sequence[Failure], inquiries: dict[Kind, Inquiry]) -> Iterator[LoaderFault]:
    kinds: dict[Kind, list[Failure]] = {}
    for failure in failures:
        kinds.setdefault(failure.kind, []).append(failure)
    for inquiry in {id(inquiry): inquiry for inquiry in inquiries.values() if inquiry.cure}.values():
        yield _fault(inquiry.cured, inquiry)
    for kind, alike in sorted(kinds.items(), key=lambda item: min(failure.place.steps for failure in item[1])):
        yield _fault(alike, inquiries.get(kind) or inquiries.get((*kind[:3], None, None)) or Inquiry())


def _fault(failures: Sequence[Failure], inquiry: Inquiry) -> LoaderFault:
    ordered = sorted(failures, key=lambda failure: failure.place.steps)
    first = next((failure for failure in ordered if failure.stack), ordered[0])
    samples = _distinct(
        Sample(", ".join(f.place.names), tuple(dict.fromkeys(f.place.files)), f.place.drawn, f.detail) for f in ordered
    )
    return LoaderFault(
        ending=first.ending,
        stage=first.place.stage,
        samples=tuple(samples[:_MOST_SAMPLES]),
        indices=ranges(name for failure in ordered for name in failure.place.names),
        count=len(samples),
        stack=stacks.abridged(first.stack),
        in_worker=first.in_worker,
        fails_alone=inquiry.fails_alone,
        recurs=inquiry.recurs,
        attempts=tuple(inquiry.attempts),
        unpicklable=first.unpicklable,
        known_fix=known_fix(first.detail),
    )


def value_flaws(evidence: Evidence) -> Iterator[Flawed]:
    for _, loaded in sorted(evidence.loaded.items()):
        for flaw in loaded.flaws:
            yield flaw["kind"], flaw["part"], Sample(loaded.name, loaded.files, loaded.drawn, _detail(flaw))
    for place, flaw in evidence.batch_flaws:
        if not any(evidence.loaded[step].flaws for step in place.steps if step in evidence.loaded):
            detail = f"{_detail(flaw)}, which the collate function put there"
            yield flaw["kind"], flaw["part"], Sample(", ".join(place.names), detail=detail)


def _detail(flaw: dict[str, Any]) -> str:
    within = f" in part {flaw['part']!r}" if flaw["part"] else ""
    if flaw["kind"] == "cuda":
        return f"has a CUDA tensor{within}"
    if flaw["kind"] == "label":
        more = f" and {flaw['count'] - len(flaw['values']):,} more" if flaw["count"] > len(flaw["values"]) else ""
        values = ", ".join(f"{value:g}" for value in flaw["values"])
        return f"has the label value{'s' * (flaw['count'] > 1)} {values}{more}{within}"
    name = {"nan": "NaN", "inf": "Inf"}[flaw["kind"]]
    return f"has {flaw['count']:,} {name} value{'s' * (flaw['count'] > 1)}{within}"


def flaws(found: Iterable[Flawed]) -> Iterator[Flaw]:
    groups: dict[tuple[Any, str], list[Sample]] = {}
    for kind, part, sample in found:
        groups.setdefault((kind, part), []).append(sample)
    for (kind, part), group in groups.items():
        samples = _distinct(group)
        indices = ranges(sample.index for sample in samples)
        yield Flaw(kind=kind, part=part, samples=tuple(samples[:_MOST_SAMPLES]), indices=indices, count=len(samples))


def usage(evidence: Evidence) -> tuple[Usage, ...]:
    """The lowest point of each fifth, since memory also swings with the size of the sample at hand."""
    trace = max(evidence.usage.values(), key=lambda trace: trace[-1].samples, default=[])
    fifths = itertools.groupby(trace, lambda point: 5 * (point.samples - 1) // trace[-1].samples)
    return tuple(min(points, key=lambda point: point.memory or 0) for _, points in fifths)


def ranges(names: Iterable[str]) -> str:
    """As in "0-3, 7, 141"."""
    distinct = dict.fromkeys(names)
    numbers = sorted(int(name) for name in distinct if name.isdecimal())
    runs = ([n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    parts += [name for name in distinct if not name.isdecimal()]
    return ", ".join(parts[:_MOST_RANGES]) + ", ..." * (len(parts) > _MOST_RANGES)


def _distinct(samples: Iterable[Sample]) -> list[Sample]:
    """A sample that fails in every epoch is one bad sample."""
    first: dict[str, Sample] = {}
    for sample in samples:
        first.setdefault(sample.index, sample)
    return list(first.values())
