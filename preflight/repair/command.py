"""`preflight fix` from end to end."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from preflight.model.dataset import Dataset
from preflight.model.errors import UsageError
from preflight.model.own_files import RECORD
from preflight.model.repairs import ArrayRepair
from preflight.model.report import Change, Outcome
from preflight.model.text import encodable
from preflight.model.version import __version__
from preflight.plugins.registry import Registry
from preflight.policy.selection import ids_named, split_names
from preflight.repair.applying import Round, save_documents
from preflight.repair.copy import Copy, Inventory
from preflight.repair.documents import Documents
from preflight.repair.planning import Planner, Wishes
from preflight.repair.scanner import Scanner, dataset_of
from preflight.repair.stage import GROWTH, Stage, check_destination

_MOST_ROUNDS = 50
_PAIR = re.compile(r"\s*(-?[0-9]{1,9})\s*=\s*(-?[0-9]{1,9})\s*")

Say = Callable[[str], None]


class Record(msgspec.Struct, kw_only=True):
    """The file RECORD. This is a stored format: fields may be added."""

    preflight_repairs: int = 1
    preflight_version: str = __version__
    conversion: dict[str, Any] = {}
    """With --to: what became of each class and case."""
    changes: list[Change] = []


class Repaired(NamedTuple):
    outcome: Outcome
    """The scan after the last repair."""
    changes: list[Change]


def wishes_from(accept: Sequence[str], pairs: Sequence[str], registry: Registry, *, drop: bool) -> Wishes:
    """From the texts of the flags."""
    mapping: dict[int, int] = {}
    for text in (part for pair in pairs for part in pair.split(",")):
        if not (found := _PAIR.fullmatch(text)):
            raise UsageError(f"--map takes OLD=NEW with two whole numbers, such as 4=3, not {text!r}")
        if mapping.setdefault(int(found[1]), int(found[2])) != int(found[2]):
            raise UsageError(f"--map gives {found[1]} two new values")
    accepted = frozenset(id for name in split_names(accept) for id in ids_named(name, registry, "--accept"))
    return Wishes(accepted, {old: new for old, new in mapping.items() if old != new}, drop)


def plan(target: Path, scanner: Scanner, wishes: Wishes, say: Say) -> Outcome:
    """The scan of the source, with the repairs that it calls for."""
    outcome, planner = scanner.scan(target, cache=True, last=True), Planner(wishes)
    steps = planner.everything(outcome.report, dataset_of(outcome))
    _explain(planner, say)
    return dataclasses.replace(outcome, plan=tuple(steps))


def fix(target: Path, destination: Path, scanner: Scanner, wishes: Wishes, say: Say, *, link: bool) -> Outcome:
    """Write the repaired copy, and return its scan."""
    check_destination(destination, [target])  # before the scan, which takes time
    source = scanner.scan(target, cache=True)
    inventory = Inventory(dataset_of(source), target)
    check_destination(destination, inventory.source_folders)
    with Stage(destination) as stage:
        copy = Copy(inventory, stage.root, link=link)
        outcome, changes = repair(source, copy, stage, scanner, wishes, say)
        changes += _relocate(copy, dataset_of(outcome), copy.top, stage.destination, stage)
        changes = list(map(encodable_change, changes))
        write_record(stage, changes)
        stage.publish()
    final = scanner.scan(copy.root_under(stage.destination) / (inventory.target or ""), cache=True, last=True)
    return dataclasses.replace(final, report=replace(final.report, changes=tuple(changes)))


def repair(source: Outcome, copy: Copy, stage: Stage, scanner: Scanner, wishes: Wishes, say: Say) -> Repaired:
    """Fill the copy and repair it until nothing changes. `source` is the scan of what is copied."""
    planner, outcome, progress = Planner(wishes), source, scanner.reading.progress
    changes: list[Change] = []
    for number in range(_MOST_ROUNDS):
        dataset = dataset_of(outcome)
        steps = planner.next_round(outcome.report, dataset)
        if number and not steps:
            break
        rewritten = {one.path for step in steps for one in step.repairs if isinstance(one, ArrayRepair)}
        extra = sum(copy.size(path) * (GROWTH - copy.will_copy(path)) for path in rewritten)
        stage.need_space(copy.bytes_to_copy() + int(extra))
        made = Round(copy, dataset, stage.scratch(), scanner.workers, progress=progress).make(steps)
        for step in (*made.steps, *(step for step, _ in made.refused)):
            planner.tried(step)
        for step, why in made.refused:
            say(f"{step.check} was not repaired: {why}")
        for change in made.changes:
            planner.moved(change.path, change.to or change.path)
        changes += made.changes
        if not number:
            changes += _relocate(copy, dataset, copy.source_top, copy.top, stage)
            copy.fill(progress=progress)
        if made.changes or not number:
            outcome = scanner.scan(copy.target)
    else:
        say(f"the repairs did not come to an end in {_MOST_ROUNDS} rounds")
    _explain(planner, say)
    return Repaired(outcome, changes)


def write_record(stage: Stage, changes: Sequence[Change], conversion: dict[str, Any] | None = None) -> None:
    """The record of an earlier repair is continued, and stays as it is where nothing has changed."""
    path, record = stage.root / RECORD, Record(conversion=conversion or {})
    if path.exists():
        if not changes:
            return
        with suppress(msgspec.DecodeError, OSError):
            earlier = msgspec.json.decode(path.read_bytes(), type=Record)
            record.changes, record.conversion = earlier.changes, earlier.conversion
    record.changes += changes
    path.unlink(missing_ok=True)  # it may be a link to the source's
    path.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def _relocate(copy: Copy, dataset: Dataset, old: Path, new: Path, stage: Stage) -> list[Change]:
    """A manifest with absolute paths would lead from the copy back to the source."""
    documents = Documents(dataset, copy.path)
    causes = [(name, "copy", "Make its absolute paths lead into the copy.") for name in documents.relocate(old, new)]
    return save_documents(documents, causes, copy, stage.scratch())


def _explain(planner: Planner, say: Say) -> None:
    for note in (*planner.notes, *(f"--map: no label holds the value {n}" for n in planner.unmatched_values())):
        say(note)


def encodable_change(change: Change) -> Change:
    return replace(
        change, path=encodable(change.path), what=encodable(change.what), to=change.to and encodable(change.to)
    )
