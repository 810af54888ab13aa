"""`preflight loader` from options to report."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from preflight.loader import batching, facts
from preflight.loader.diagnosis import Diagnoser
from preflight.loader.evidence import Evidence
from preflight.loader.full_pass import FullPass
from preflight.loader.options import LoaderOptions
from preflight.loader.protection import protected
from preflight.loader.runner import LoaderRunner, with_workers
from preflight.model.loader import LoaderRun
from preflight.model.report import Outcome, Summary
from preflight.policy.gate import Gate
from preflight.processes.cpus import allotted_cpus
from preflight.processes.progress import Progress

_MOST_KILLS_TRACED = 4
_MOST_VALUES = 32
TUNE_SECONDS = 3.0
_ALWAYS_TRIED, _MOST_WORKERS, _MOST_WORKERS_A_CPU = 4, 64, 8
_LEAST_GAIN = 1.25


class Visit(NamedTuple):
    run: LoaderRun
    evidence: Evidence
    gaps: list[str]


def check_loader(options: LoaderOptions, gate: Gate, say: Callable[[str], None] = lambda _: None) -> Outcome:
    """`say` gets what the user must know before their code starts."""

    def check(protection: str) -> Outcome:
        runner = LoaderRunner(options, protection)
        visits = [visit_loader(runner)]
        titles = visits[0].evidence.titles
        visits += [visit_loader(runner.for_loader(number)) for number in range(1, len(titles))]
        gaps = gaps_of(visits)
        if titles and (later := (visits[0].evidence.ready or {}).get("later")):
            gaps.append(
                f"not made before the first batch: the DataLoader at line {', '.join(map(str, later))} not checked"
            )
        if options.classes is None and any(visit.run.labelled or visit.run.pictures > 1 for visit in visits):
            gaps.append("no --classes given: label values not checked")
        description = "; ".join(f"{run.title}: " * bool(run.title) + _describe(run) for run, _, _ in visits)
        summary = summary_of(options, description, visits)
        return Outcome(gate.report("loader", summary, facts=facts_of(visits), unchecked=gaps))

    return protected("loader", str(options.target), options.python, gate, say, check)


def visit_loader(runner: LoaderRunner, title: str = "") -> Visit:
    with Progress("loading", None, "samples") as progress:
        full_pass = FullPass(runner, progress)
        full_pass.run()
    titles = full_pass.evidence.titles
    run = replace(_conclude(runner, full_pass), title=title or (titles[runner.number] if titles else ""))
    return Visit(run, full_pass.evidence, list(_gaps(full_pass, runner.options, run)))


def summary_of(options: LoaderOptions, description: str, visits: list[Visit]) -> Summary:
    files = {path for visit in visits for sample in visit.evidence.loaded.values() for path in sample.files}
    cases = sum(visit.run.visited for visit in visits)
    return Summary(name=str(options.target), description=description, cases=cases, files=len(files))


def facts_of(visits: list[Visit]) -> dict[str, object]:
    return {f"loader {number}" if number > 1 else "loader": visit.run for number, visit in enumerate(visits, 1)}


def gaps_of(visits: list[Visit]) -> list[str]:
    return [gap + f" in {run.title}" * (len(visits) > 1) for run, _, gaps in visits for gap in gaps]


def _conclude(runner: LoaderRunner, full_pass: FullPass) -> LoaderRun:
    evidence, options = full_pass.evidence, runner.options
    loader = full_pass.loader
    if not loader:
        return LoaderRun(dataset="dataset", is_loader=True, faults=tuple(facts.faults(evidence.failures, {})))
    failures = full_pass.suspects()
    stackless = (failure for failure in failures if failure.lacks_stack)
    for failure in itertools.islice(stackless, _MOST_KILLS_TRACED if not full_pass.gave_up else 0):
        diagnosis = full_pass.diagnoses.get(failure.kind)
        if diagnosis and diagnosis.fails_alone:
            Diagnoser(runner, loader).find_stack(failure)
    flaws = tuple(facts.flaws([*facts.value_flaws(evidence), *batching.odd_samples(runner, evidence, loader)]))
    rates, untuned = None, None
    if options.tune:
        broken = evidence.failures or not evidence.loaded
        rates, untuned = ({}, "samples fail to load") if broken else measure_rates(runner)
    failed = {name for failure in evidence.failures for name in failure.place.names}
    loaded = {sample.name for sample in evidence.loaded.values()}
    return LoaderRun(
        dataset=loader["kind"],
        **{name: loader[name] for name in ("is_loader", "length", "workers", "start_method", "training_line")},
        **{name: loader[name] for name in ("batch_size", "batched", "drop_last")},
        visited=len(loaded | failed),
        loaded=len(loaded),
        timeout=options.timeout,
        classes=options.classes,
        labelled=evidence.labelled,
        masked=evidence.masked,
        label_values=tuple(
            sorted({value for each in evidence.loaded.values() for value in each.values})[:_MOST_VALUES]
        ),
        pictures=evidence.pictures,
        faults=tuple(facts.faults(failures, full_pass.diagnoses)),
        flaws=flaws,
        usage=facts.usage(evidence),
        pickled=evidence.pickled is not None,
        unpicklable=evidence.pickled["unpicklable"] if evidence.pickled else None,
        rates=rates,
        untuned=untuned,
    )


def _describe(run: LoaderRun) -> str:
    workers = f"{run.workers} worker{'s' * (run.workers > 1)} ({run.start_method})" if run.workers else "no workers"
    if run.is_loader:
        return f"{run.dataset} in a DataLoader, {workers}" + f", batches of {run.batch_size}" * run.batched
    return f"{run.dataset} without a DataLoader, tried with {workers}"


def _gaps(full_pass: FullPass, options: LoaderOptions, run: LoaderRun) -> Iterator[str]:
    evidence = full_pass.evidence
    loader = full_pass.loader
    if loader.get("script_broke"):
        yield f"{loader['script_broke']}: the rest of the script not run"
    if "limit" in evidence.cuts:
        yield f"stopped after {run.visited:,} samples (see --limit): the rest of the stream not checked"
    if loader.get("streams"):
        if "failure" in evidence.cuts or any(failure.is_fatal for failure in evidence.failures):
            yield "a stream cannot go on after a failure: later samples not checked"
        return
    planned = loader.get("planned", 0)
    missed = planned - len({step % planned for step in evidence.visited})
    if missed > 0:
        yield f"samples kept failing: {missed:,} of {planned:,} not checked"
    if run.length and options.limit == planned < run.length:
        yield f"--limit {options.limit}: {run.length - planned:,} of {run.length:,} samples not checked"


def measure_rates(runner: LoaderRunner) -> tuple[dict[int, float], str | None]:
    """Samples a second at 0, 1, 2, 4 ... workers, each in a fresh process, and why it stopped if it did so early."""
    rates: dict[int, float] = {}
    workers = 0
    with Progress("tuning", None, "worker counts") as progress:
        while workers <= _MOST_WORKERS and _worth_trying(workers, rates):
            trial = runner.trial(probe="loader.tune", trying=[with_workers(workers)], seconds=TUNE_SECONDS)
            if trial.rate is None:
                why = next((f"{failure.ending} ({failure.detail})" for failure in trial.failures), trial.bad_target)
                return rates, f"{why} at {workers} workers"
            rates[workers] = float(f"{trial.rate:.4g}")
            workers = 2 * workers or 1
            progress.advance()
    return rates, None


def _worth_trying(workers: int, rates: dict[int, float]) -> bool:
    """Workers that wait for a disk gain from outnumbering the CPUs, so go on for as long as doubling pays."""
    cpus = allotted_cpus()
    if workers <= max(_ALWAYS_TRIED, cpus):
        return True
    return workers <= _MOST_WORKERS_A_CPU * cpus and rates[workers // 2] > _LEAST_GAIN * rates[workers // 4]
