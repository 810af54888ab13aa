"""`preflight rehearse` from options to report."""

import statistics
from collections.abc import Callable, Iterator

from preflight.loader import stacks
from preflight.loader.command import Visit, facts_of, gaps_of, summary_of, visit_loader
from preflight.loader.options import LoaderOptions
from preflight.loader.protection import protected
from preflight.loader.rehearsal.attempt import Attempt
from preflight.loader.rehearsal.crashes import crashes_of
from preflight.loader.rehearsal.running import Runs, run_script
from preflight.loader.rehearsal.samples import Samples
from preflight.loader.runner import LoaderRunner
from preflight.model.errors import UsageError
from preflight.model.rehearsal import FailedSave, MemoryUse, NotFinite, OptimizerUse, Rehearsal, ScriptCrash, StepTimes
from preflight.model.report import Outcome
from preflight.policy.gate import Gate
from preflight.processes.clock import running_time

_MOST_FEEDINGS = 3
_MOST_LOADERS = 8
_SAMPLES_COMPARED = 16


def rehearse(options: LoaderOptions, seconds: float, gate: Gate, say: Callable[[str], None]) -> Outcome:
    def check(protection: str) -> Outcome:
        return _rehearse(LoaderRunner(options, protection), seconds, gate)

    return protected("rehearse", str(options.target), options.python, gate, say, check)


def _rehearse(runner: LoaderRunner, seconds: float, gate: Gate) -> Outcome:
    runs = run_script(runner, seconds)
    fullest = max(runs.attempts, key=lambda each: (sum(bool(use.passes) for use in each.loaders.values()), each.steps))
    gaps = list(_never_reached(runs, seconds))
    visits: dict[int, Visit] = {}
    for number, use in list(fullest.loaders.items()) if fullest.events["read"] else ():
        try:
            if number >= _MOST_LOADERS:
                raise UsageError(f"more than {_MOST_LOADERS} loaders")
            visits[number] = visit_loader(runner.for_loader(number, **fullest.request), use.title)
        except UsageError as error:
            gaps.append(f"{error}: the samples of {use.title} not checked")
    samples = Samples(fullest, {number: visit.evidence for number, visit in visits.items()})
    for attempt in runs.attempts:
        samples.add(attempt)
    crashes = list(crashes_of(runs.last, samples, confirmed=runs.confirmed))
    feedings = [] if runs.last.crash or runs.last.stopped == "fault" else _feed(runner, runs, seconds, samples, crashes)
    everything = [*runs.attempts, *feedings]
    shared = samples.shared_files()
    if shared and not all(
        _repeats(runner.for_loader(n, **fullest.request), visits[n])
        for n in visits
        if visits[n].run.title == shared[0].evaluation
    ):
        shared = None
        gaps.append("the script splits its data anew in each run: files in both training and validation not checked")
    labelled = any(visit.evidence.labelled for visit in visits.values())
    facts = Rehearsal(
        protection=runner.protection,
        steps=fullest.steps,
        epochs=max((len(use.passes) for use in fullest.loaders.values() if use.trains), default=0),
        saved=any(attempt.events["saved"] for attempt in runs.attempts),
        classes=samples.classes,
        tried_shapes=bool(samples.by_index and fullest.steps),
        tried_last_batch=any(use.trains and len(use.passes) > 1 for use in fullest.loaders.values()),
        crashes=tuple(crashes),
        labels=tuple(samples.odd_labels()),
        not_finite=next((found for each in (runs.last, *feedings) for found in _not_finite(each, runs, samples)), None),
        optimizers=tuple(_optimizers(fullest, samples)),
        failed_saves=tuple(_failed_saves(runs.last, samples)),
        shared=shared,
        times=_times(runs.attempts[0], visits),
        memory=tuple(_memory(everything)),
    )
    gaps += gaps_of(list(visits.values()))
    if visits and not (labelled and facts.classes):
        gaps.append(f"{'no network seen' if labelled else 'no label found in the samples'}: label values not checked")
    for number in samples.by_index if feedings and not crashes else ():
        if left := len(samples.untried_shapes(number)):
            gaps.append(f"{left:,} more shapes of {fullest.loaders[number].title}: not sent through the network")
    description = f"{facts.steps:,} training steps in {facts.epochs:,} epochs; writes diverted by {runner.protection}"
    summary = summary_of(runner.options, description, list(visits.values()))
    subjects = {"rehearsal": facts, **facts_of(list(visits.values()))}
    return Outcome(gate.report("rehearse", summary, facts=subjects, unchecked=gaps))


def _repeats(runner: LoaderRunner, visit: Visit) -> bool:
    """Whether the first samples come from the same files in another run. Only then can two visits be compared."""
    again, before = runner.trial(limit=_SAMPLES_COMPARED).loaded, visit.evidence.loaded
    return all(sample.files == before[step].files for step, sample in again.items() if step in before)


def _feed(
    runner: LoaderRunner, runs: Runs, seconds: float, samples: Samples, crashes: list[ScriptCrash]
) -> list[Attempt]:
    """Send the samples that stand out through the script's own loop. One that fails ends a run."""
    attempts: list[Attempt] = []
    deadline, feed = running_time() + seconds, samples.to_feed()
    while feed and len(attempts) < _MOST_FEEDINGS and running_time() < deadline:
        attempt = Attempt(runner, max(deadline - running_time(), 1), runs.last.whole, feed=feed)
        attempts.append(attempt)
        samples.add(attempt)
        handed = {(batch["loader"], *batch["indices"][:1]) for batch in attempt.events["batch"]}
        crashed = {(each.get("loader"), *each.get("indices", ())[:1]) for each in attempt.events["crashed"]}
        # Fed samples make a pass longer, and the script may fail on that at its end.
        if not crashed.isdisjoint(each[:2] for each in feed):
            crashes += [crash for crash in crashes_of(attempt, samples) if crash.cause != "loader"]
        elif attempt.stopped != "fault":
            break
        feed = [each for each in feed if each[:2] not in handed | crashed]
    return attempts


def _never_reached(runs: Runs, seconds: float) -> Iterator[str]:
    last, attempts = runs.last, runs.attempts
    read = {number for attempt in attempts for number, use in attempt.loaders.items() if use.passes}
    missed = [f"the loader {use.title}" for number, use in last.loaders.items() if number not in read]
    goals = {"read": "a DataLoader", "step": "a training step", "update": "an optimizer step", "saved": "a checkpoint"}
    missed += [goal for event, goal in goals.items() if not any(attempt.events[event] for attempt in attempts)]
    uses = [use for attempt in attempts for use in attempt.loaders.values()]
    if len(read) == len(last.loaders) == 1 and not any(use.outputs and not use.trains for use in uses):
        missed.append("a validation loader")
    if last.asks_for_input:
        why = "the script asks for input"
    elif last.crash or last.stopped == "fault":
        why = "stopped by the failure"
    elif last.ending:
        own = stacks.own_frames(last.ending.stack)
        why = f"the time limit of {seconds:g} s ran out" + (f" at {own[-1]}" if own else "")
    else:
        why = "the script ended" if last.stopped == "ended" else f"stopped after {last.steps:,} steps"
    if missed:
        yield f"{why}, never reached and not checked: {', '.join(missed)}"
    if last.events["compiles"]:
        yield "torch.compile was switched off: compiling not checked"


def _not_finite(attempt: Attempt, runs: Runs, samples: Samples) -> Iterator[NotFinite]:
    for record in attempt.events["not_finite"]:
        loader = record.get("loader")
        batch = samples.at(loader, record.get("indices", ())) if attempt.steps > 1 else []
        step = attempt.steps + (record["what"] == "the loss")
        place = samples.place(stacks.users_part(record["stack"]), loader, batch)
        yield NotFinite(what=record["what"], value=record["value"], step=step, place=place, confirmed=runs.confirmed)


def _optimizers(attempt: Attempt, samples: Samples) -> Iterator[OptimizerUse]:
    for number in dict.fromkeys(record["optimizer"] for record in attempt.events["update"]):
        updates = [record for record in attempt.events["update"] if record["optimizer"] == number]
        yield OptimizerUse(
            name=updates[0]["name"],
            place=samples.place(stacks.users_part(updates[0]["stack"])),
            steps=len(updates),
            rates=(updates[0]["rate"], updates[-1]["rate"]),
            **{name: any(each[name] for each in updates) for name in ("changed", "in_network", "has_gradients")},
        )


def _failed_saves(attempt: Attempt, samples: Samples) -> Iterator[FailedSave]:
    for record in {str(each["stack"]): each for each in attempt.events["unsaved"][::-1]}.values():
        place = samples.place(stacks.users_part(record["stack"]))
        yield FailedSave(path=record["path"], error=record["error"], missing_folder=record["missing"], place=place)


def _times(attempt: Attempt, visits: dict[int, Visit]) -> StepTimes | None:
    training = [(number, use) for number, use in attempt.loaders.items() if use.trains]
    for number, use in sorted(training, key=lambda item: -len(item[1].passed)):
        longest = max(reversed(use.passes), key=len)
        # The workers deliver their first batches together.
        steady = longest[use.workers :] if len(longest) > 2 * use.workers else longest[1:]
        work = [batch["seconds"] for batch in use.passed[1:] or use.passed if batch["seconds"]]
        loaded = [sample.seconds for sample in visits[number].evidence.loaded.values()] if number in visits else []
        if work:
            return StepTimes(
                loader=use.title,
                workers=use.workers,
                batches=use.batches,
                measured=len(work),
                work=statistics.median(work),
                wait=statistics.fmean(batch["wait"] for batch in steady or longest),
                start=longest[0]["wait"],
                loading=statistics.fmean(loaded) * visits[number].run.batch_size if loaded else None,
            )
    return None


def _memory(attempts: list[Attempt]) -> Iterator[MemoryUse]:
    if peak := max(attempt.peak for attempt in attempts):
        yield MemoryUse("memory", peak, attempts[0].free)
    if gpu := [record for attempt in attempts for record in attempt.events["gpu"]]:
        highest = max(gpu, key=lambda record: record["peak"])
        yield MemoryUse("GPU memory", highest["peak"], highest["free"])
