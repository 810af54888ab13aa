"""`preflight loader` from options to report."""

import itertools
from collections.abc import Iterator

from preflight.loader import batching, facts, tuning
from preflight.loader.driver import Driver
from preflight.loader.evidence import Evidence
from preflight.loader.options import LoaderOptions
from preflight.loader.survey import Survey
from preflight.loader.triage import Triage
from preflight.model.loader import LoaderRun, Sample
from preflight.model.report import Outcome, Summary
from preflight.policy.gate import Gate
from preflight.processes.progress import Progress
from preflight.processes.supervisor import Record

_MOST_KILLS_TRACED = 4


def check_loader(options: LoaderOptions, gate: Gate) -> Outcome:
    driver = Driver(options)
    with Progress("loading", None, "samples") as progress:
        survey = Survey(driver, progress)
        survey.run()
    run = _conclude(driver, survey)
    files = {path for sample in survey.evidence.loaded.values() for path in sample.files}
    summary = Summary(
        name=f"{options.target.module}:{options.target.expression}",
        description=_describe(run),
        cases=run.visited,
        files=len(files),
    )
    return Outcome(gate.report("loader", summary, facts={"loader": run}, unchecked=list(_gaps(survey, options, run))))


def _conclude(driver: Driver, survey: Survey) -> LoaderRun:
    evidence, options = survey.evidence, driver.options
    loader: Record = survey.loader
    if not loader:
        return LoaderRun(dataset="dataset", is_loader=True, faults=tuple(facts.faults(evidence.failures, {})))
    failures = survey.suspects()
    stackless = (failure for failure in failures if failure.ending == "crash" and not failure.stack)
    for failure in itertools.islice(stackless, _MOST_KILLS_TRACED if not survey.gave_up else 0):
        inquiry = survey.inquiries.get(failure.kind)
        if inquiry and inquiry.fails_alone:
            Triage(driver, loader).find_stack(failure)
    flaws = tuple(facts.flaws([*facts.value_flaws(evidence), *_misfits(driver, evidence, loader)]))
    rates, untuned = None, None
    if options.tune:
        broken = evidence.failures or not evidence.loaded
        rates, untuned = ({}, "samples fail to load") if broken else tuning.measure(driver)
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
        faults=tuple(facts.faults(failures, survey.inquiries)),
        flaws=flaws,
        usage=facts.usage(evidence),
        pickled=evidence.pickled is not None,
        unpicklable=evidence.pickled["refusal"] if evidence.pickled else None,
        rates=rates,
        untuned=untuned,
    )


def _misfits(driver: Driver, evidence: Evidence, loader: Record) -> Iterator[facts.Flawed]:
    for step, part, detail, fails in batching.misfits(driver, evidence, loader):
        sample = evidence.loaded[step]
        yield "layout" if fails else "dtype", part, Sample(sample.name, sample.files, detail=detail)


def _describe(run: LoaderRun) -> str:
    workers = f"{run.workers} worker{'s' * (run.workers > 1)} ({run.start_method})" if run.workers else "no workers"
    if run.is_loader:
        return f"{run.dataset} in a DataLoader, {workers}" + f", batches of {run.batch_size}" * run.batched
    return f"{run.dataset} without a DataLoader, tried with {workers}"


def _gaps(survey: Survey, options: LoaderOptions, run: LoaderRun) -> Iterator[str]:
    evidence = survey.evidence
    loader: Record = survey.loader
    if loader.get("script_broke"):
        yield f"{loader['script_broke']}: the rest of the script not run"
    if "limit" in evidence.cuts:
        yield f"stopped after {run.visited:,} samples (see --limit): the rest of the stream not checked"
    if loader.get("streams"):
        if "failure" in evidence.cuts or any(failure.ending in ("crash", "hang") for failure in evidence.failures):
            yield "a stream cannot go on after a failure: later samples not checked"
        return
    planned = loader.get("planned", 0)
    missed = planned - len({step % planned for step in evidence.visited})
    if missed > 0:
        yield f"samples kept failing: {missed:,} of {planned:,} not checked"
    if run.length and options.limit == planned < run.length:
        yield f"--limit {options.limit}: {run.length - planned:,} of {run.length:,} samples not checked"
