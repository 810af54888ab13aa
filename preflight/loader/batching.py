"""Find the samples whose shapes or types keep them from being batched with the others."""

from collections import Counter
from collections.abc import Iterator

from preflight.loader.evidence import Evidence, LoadedSample, Part
from preflight.loader.facts import Flawed, in_part
from preflight.loader.runner import LoaderRunner
from preflight.model.loader import LoaderSample
from preflight.processes.supervisor import Record

_MOST_TRIED = 24


def odd_samples(runner: LoaderRunner, evidence: Evidence, loader: Record) -> Iterator[Flawed]:
    """A flaw is of the kind "layout" where collating fails, and "dtype" where it does not."""
    drawn = {step: sample for step, sample in sorted(evidence.loaded.items()) if sample.drawn}
    common = Counter(sample.layout for sample in drawn.values())
    if len(common) < 2 or not loader["batched"]:
        return
    usual = common.most_common(1)[0][0]
    blamed = dict(_odd_in_batches(evidence, common))
    if loader["mixes"] and loader["batch_size"] > 1 and not loader["streams"]:
        examples = {sample.layout: step for step, sample in drawn.items()}
        failing = {drawn[step].layout: other for step, other in blamed.items()}
        untried = [layout for layout in common if layout != usual and layout not in failing]
        failing.update(_clashing(runner, evidence, [examples[usual]] * (loader["batch_size"] - 1), untried, examples))
        if all(layout in failing for layout in untried[:_MOST_TRIED]):
            failing.update(dict.fromkeys(untried, usual))
        blamed = {step: failing[sample.layout] for step, sample in drawn.items() if sample.layout in failing}
    for step, sample in drawn.items():
        own, other = evidence.layouts[sample.layout], evidence.layouts[blamed.get(step, usual)]
        mismatch = _other_parts(own, other) or _other_shape(own, other) if step in blamed else None
        if step in blamed:
            yield _flawed("layout", sample, *(mismatch or _other_type(own, other)))
        dtype_is_named = step in blamed and not mismatch
        if loader["stock_collate"] and not dtype_is_named and (dtype := _other_type(own, other, arrays_only=True))[1]:
            yield _flawed("dtype", sample, *dtype)


def _flawed(kind: str, sample: LoadedSample, part: str, detail: str) -> Flawed:
    return kind, part, LoaderSample(sample.name, sample.files, detail=detail)


def _odd_in_batches(evidence: Evidence, common: Counter[int]) -> Iterator[tuple[int, int]]:
    """In each batch that failed, the samples unlike its most usual one, with that one's layout."""
    ranking = [layout for layout, _ in common.most_common()]
    for failure in evidence.failures:
        layouts = {step: evidence.loaded[step].layout for step in failure.place.steps if step in evidence.loaded}
        if failure.ending == "mismatch" and layouts:
            usual = min(layouts.values(), key=ranking.index)
            yield from ((step, usual) for step, layout in layouts.items() if layout != usual)


def _clashing(
    runner: LoaderRunner, evidence: Evidence, usual: list[int], layouts: list[int], examples: dict[int, int]
) -> dict[int, int]:
    """Shuffling may batch any two samples, so one of each odd layout is collated with usual ones, first and last."""
    odd = [examples[layout] for layout in layouts[:_MOST_TRIED]]
    if not odd:
        return {}
    trial = Evidence()
    runner.run(trial, only=[batch for step in odd for batch in ([step, *usual], [*usual, step])])
    steps = {step for failure in trial.failures if failure.ending == "mismatch" for step in failure.place.steps}
    return {evidence.loaded[step].layout: evidence.loaded[usual[0]].layout for step in steps.intersection(odd)}


def _other_parts(own: list[Part], usual: list[Part]) -> tuple[str, str] | None:
    mine, theirs = ([place for place, _, _ in parts] for parts in (own, usual))
    if mine == [""] != theirs:
        return "", f"is a {own[0][1]}; other samples hold {', '.join(theirs[:6])}"
    for verb, places in (("lacks", set(theirs) - set(mine)), ("has the extra part", set(mine) - set(theirs))):
        if places:
            return min(places), f"{verb} {min(places)!r}, unlike other samples"
    return None


def _other_shape(own: list[Part], usual: list[Part]) -> tuple[str, str] | None:
    for (place, _, shape), (_, _, expected) in zip(own, usual, strict=True):
        if shape is not None and expected is not None and shape != expected:
            return place, f"has the shape {tuple(shape)}{in_part(place)}; other samples have {tuple(expected)}"
    return None


def _other_type(own: list[Part], usual: list[Part], *, arrays_only: bool = False) -> tuple[str, str]:
    theirs = {place: (kind, shape) for place, kind, shape in usual}
    for place, kind, shape in own:
        expected, expected_shape = theirs.get(place, (kind, shape))
        if kind != expected and not (arrays_only and None in (shape, expected_shape)):
            return place, f"has the dtype {kind}{in_part(place)}; other samples have {expected}"
    return "", ""
