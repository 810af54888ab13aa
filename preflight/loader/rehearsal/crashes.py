"""Say what a crash of the script has to do with the batch that it was working on."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from preflight.loader.evidence import LoadFailure
from preflight.loader.rehearsal.attempt import Attempt, LoaderUse
from preflight.loader.rehearsal.samples import Samples
from preflight.logs.reader import explain
from preflight.model.rehearsal import ScriptCrash

_WHATEVER_THE_BATCH = re.compile(r"(Name|UnboundLocal|Import|ModuleNotFound|FileNotFound|Permission|OS)Error")


def crashes_of(attempt: Attempt, samples: Samples, *, confirmed: bool = True) -> Iterator[ScriptCrash]:
    failure = attempt.crash
    if failure is None:
        return
    record = next(iter(attempt.events["crashed"]), {})
    stage, loader, indices = record.get("stage"), record.get("loader"), record.get("indices", [])
    crash = ScriptCrash(place=samples.place(failure.stack), confirmed=confirmed, **_explained(failure, attempt, record))
    use = None if loader is None else attempt.loaders[loader]
    if stage == "save":
        yield replace(crash, cause="save")
    elif stage == "load":
        yield replace(crash, cause="loader", place=samples.place(failure.stack, loader))
    elif use is None or not _is_in_step(use, failure) or _WHATEVER_THE_BATCH.match(failure.detail):
        yield crash
    else:
        odd, difference = samples.odd_shape(loader, indices)
        sizes = {len(batch["indices"]) for batch in use.passed}
        # Where the very first batch fails, any would.
        named = odd or (samples.at(loader, indices) if attempt.steps else [])
        crash = replace(crash, place=samples.place(failure.stack, loader, named), in_training=use.trains)
        if samples.has_odd_label(loader, indices):
            yield replace(crash, cause="labels")
        elif odd:
            yield replace(crash, cause="shape", detail=difference, confirmed=True)
        elif sizes and 0 < len(indices) < min(sizes):
            detail = f"{len(indices)} sample{'s' * (len(indices) > 1)} in place of {max(sizes)}"
            place = samples.place(failure.stack, loader)
            yield replace(crash, cause="last-batch", detail=detail, place=place, confirmed=True)
        else:
            yield replace(crash, detail=samples.shapes(loader, indices))


def _explained(failure: LoadFailure, attempt: Attempt, record: dict[str, Any]) -> dict[str, Any]:
    error = failure.detail if failure.ending == "exception" else f"Python ended with {failure.detail}"
    if failure.ending != "exception" or error.startswith("SystemExit"):
        known = explain(attempt.output)
        printed = known.text if known else attempt.output.strip().rpartition("\n")[2][-200:]
        error += f", after printing: {printed}" * bool(printed)
    else:
        # A CUDA kernel prints its reason, which the exception lacks.
        assertions = [line for line in attempt.output.splitlines() if "Assertion `" in line][:1]
        known = explain("\n".join([*assertions, record.get("traceback", "")]))
    return {"error": error, "meaning": known.meaning if known else "", "fix": known.fix if known else ""}


def _is_in_step(use: LoaderUse, failure: LoadFailure) -> bool:
    """A framework never says that it has finished with a pass's last batch."""
    in_framework = any(batches[-1]["fixed"] for batches in use.passes)
    return not in_framework or any(frame.function.endswith(("_step", "_iteration")) for frame in failure.stack)
