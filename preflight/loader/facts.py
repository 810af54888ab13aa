"""Reduce the evidence to the few facts that checks judge."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from preflight.loader import stacks
from preflight.loader.diagnosis import Diagnosis
from preflight.loader.evidence import Evidence, Kind, LoadFailure, by_kind
from preflight.logs.table import known_fix
from preflight.model.loader import LoaderFault, LoaderSample, RemedyAttempt, SampleFlaw, Usage

_MOST_SAMPLES = 100
_MOST_RANGES = 200
_NOT_FINITE = {"nan", "inf"}
"""Arithmetic turns one into the other."""

Flawed = tuple[Any, str, LoaderSample]
"""A flaw's kind, its part, and the sample that has it."""


def faults(failures: Sequence[LoadFailure], diagnoses: dict[Kind, Diagnosis]) -> Iterator[LoaderFault]:
    distinct = {id(diagnosis): diagnosis for diagnosis in diagnoses.values()}.values()
    yield from (_fault(diagnosis.fixed, diagnosis) for diagnosis in distinct if diagnosis.remedies.working)
    for kind, alike in sorted(by_kind(failures).items(), key=lambda item: min(each.place.steps for each in item[1])):
        yield _fault(alike, diagnoses.get(kind) or diagnoses.get((*kind[:3], None, None)) or Diagnosis())


def _fault(failures: Sequence[LoadFailure], diagnosis: Diagnosis) -> LoaderFault:
    ordered = sorted(failures, key=lambda failure: failure.place.steps)
    first = next((failure for failure in ordered if failure.stack), ordered[0])
    samples = _distinct(map(_sample, ordered))
    return LoaderFault(
        ending=first.ending,
        stage=first.place.stage,
        samples=tuple(samples[:_MOST_SAMPLES]),
        indices=ranges(name for failure in ordered for name in failure.place.names),
        count=len(samples),
        stack=stacks.shortened(first.stack),
        in_worker=first.in_worker,
        fails_alone=diagnosis.fails_alone,
        recurs=diagnosis.recurs,
        attempts=tuple(
            RemedyAttempt(remedy.name, remedy.advice, worked, remedy.request.get("workers"))
            for remedy, worked in diagnosis.remedies.tried
        ),
        signal=first.signal,
        unpicklable=first.unpicklable,
        known_fix=known_fix(first.detail),
    )


def _sample(failure: LoadFailure) -> LoaderSample:
    place = failure.place
    files = tuple(dict.fromkeys(place.files))
    return LoaderSample(", ".join(place.names), files, place.drawn, failure.detail, is_batch=len(place.names) > 1)


def value_flaws(evidence: Evidence) -> Iterator[Flawed]:
    for _, loaded in sorted(evidence.loaded.items()):
        for flaw in loaded.flaws:
            yield flaw["kind"], flaw["part"], LoaderSample(loaded.name, loaded.files, loaded.drawn, _detail(flaw))
    for place, flaw in evidence.batch_flaws:
        before = {
            each["kind"] for step in place.steps if step in evidence.loaded for each in evidence.loaded[step].flaws
        }
        causes = _NOT_FINITE if flaw["kind"] in _NOT_FINITE else {flaw["kind"]}
        if before.isdisjoint(causes):
            detail = f"{_detail(flaw)}, which the collate function put there"
            batch = LoaderSample(", ".join(place.names), detail=detail, is_batch=len(place.names) > 1)
            yield flaw["kind"], flaw["part"], batch


def in_part(part: str) -> str:
    return f" in part {part!r}" if part else ""


def _detail(flaw: dict[str, Any]) -> str:
    within = in_part(flaw["part"])
    if flaw["kind"] == "cuda":
        return f"has a CUDA tensor{within}"
    if flaw["kind"].startswith("constant"):
        labelled = ", although its label has foreground" * (flaw["kind"] != "constant")
        return f"has a constant image{within}: every value is {flaw['value']:g}{labelled}"
    if flaw["kind"] == "saturated":
        return f"has a saturated image{within}: {flaw['share']:.1%} is at its {flaw['end']} value, {flaw['value']:g}"
    if flaw["kind"] in ("label", "fraction"):
        more = f" and {flaw['count'] - len(flaw['values']):,} more" if flaw["count"] > len(flaw["values"]) else ""
        values = ", ".join(f"{value:g}" for value in flaw["values"])
        return f"has the label value{'s' * (flaw['count'] > 1)} {values}{more}{within}"
    name = {"nan": "NaN", "inf": "Inf"}[flaw["kind"]]
    return f"has {flaw['count']:,} {name} value{'s' * (flaw['count'] > 1)}{within}"


def flaws(found: Iterable[Flawed]) -> Iterator[SampleFlaw]:
    groups: dict[tuple[Any, str], list[LoaderSample]] = {}
    for kind, part, sample in found:
        groups.setdefault((kind, part), []).append(sample)
    for (kind, part), group in groups.items():
        samples = _distinct(group)
        indices = ranges(sample.index for sample in samples)
        yield SampleFlaw(
            kind=kind, part=part, samples=tuple(samples[:_MOST_SAMPLES]), indices=indices, count=len(samples)
        )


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


def _distinct(samples: Iterable[LoaderSample]) -> list[LoaderSample]:
    """A sample that fails in every epoch is one bad sample."""
    first: dict[str, LoaderSample] = {}
    for sample in samples:
        first.setdefault(sample.index, sample)
    return list(first.values())
