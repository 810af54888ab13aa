"""`preflight fix --to nnunet` from end to end."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.report import Change, CheckResult, Outcome, Report, ReportedFinding
from preflight.model.settings import Waiver
from preflight.model.text import encodable
from preflight.policy.gate import Gate
from preflight.repair.command import Repaired, Say, encodable_change, repair, write_record
from preflight.repair.copy import Copy, Inventory
from preflight.repair.export.conversion import Choices, Conversion, check_exportable
from preflight.repair.export.writing import TO, has_dicom
from preflight.repair.planning import Planner, Wishes
from preflight.repair.scanner import Scanner, dataset_of
from preflight.repair.stage import Stage, check_destination

_NAME = re.compile(r"Dataset[0-9]{3}_.+")
_FIXED_BY_EXPORT = (
    "declaration-consecutive",
    "declaration-ignore",
    "dicom-decoder",
    "dicom-identifying",
    "dicom-multi-frame",
    "dicom-rescale",
    "dicom-slice-order",
    "name-reserved",
    "split-folds",
)
"""What the export fixes by itself, so that it neither stops it nor costs a case."""
_ON_ONE_GRID = ("shape-mismatch", "geometry-misaligned", "geometry-lost")
_NAMING_CT = "channel-normalisation"
_CHOSEN_SCHEMES = frozenset({"nonorm", "zscore", "rescale_to_0_1", "rgb_to_0_1"})
_STOPPING_WARNINGS = ("dicom-series-choice",)
_OF_THE_OLD_MANIFEST = "declaration-keys"
_ABOUT_THE_POLICY = ("policy-unused-waiver", "policy-stale-baseline")


def export(target: Path, destination: Path, scanner: Scanner, wishes: Wishes, say: Say, choices: Choices) -> Outcome:
    """Returns the scan of the export; or, where nothing was written, that of the source with what is in the way."""
    check_destination(destination, [target])
    _check_name(destination)
    gate = scanner.gate
    source = _scan_source(target, scanner, wishes)
    original = dataset_of(source)
    inventory = Inventory(original, target)
    check_destination(destination, inventory.source_folders)
    if scanner.settings.structures or "dicom-structures-overlap" in wishes.accepted:
        choices = dataclasses.replace(choices, overlaps=choices.overlaps or "later")
    with Stage(destination) as stage:
        source, changes = _repaired(source, inventory, stage, scanner, wishes, say)
        changes = _without_dicom_names(changes, original)
        if stopping := [finding for finding in source.report.findings if _stops(finding, source.report)]:
            return _stopped(source, original, gate, stopping, say, droppable=not wishes.drop)
        check_exportable(dataset_of(source))
        conversion = Conversion(source, stage, scanner, wishes, choices)
        if not conversion.write():
            droppable = not wishes.drop and all(one.droppable for _, one in conversion.obstacles.values())
            return _stopped(source, original, gate, list(_obstacles(conversion)), say, droppable=droppable)
        for case, obstacle in conversion.obstacles.values():
            # The reason may name a file.
            what = "Leave out the case." if has_dicom(original) else f"Leave out the case: {obstacle.message}."
            say(f"the case {case.id} is left out: {obstacle.message}")
            changes.append(Change(check=TO, path=case.id, what=what, before=None, after=None))
        scanner.gate, scanner.settings = _gate_for(conversion, source, gate), DatasetSettings(layout="nnunet")
        changes += [*conversion.changes, *_repair_in_place(stage, scanner, wishes, say)]
        changes = list(map(encodable_change, changes))
        write_record(stage, changes, conversion.record)
        stage.publish()
    final = scanner.scan(stage.destination, cache=True, last=True)
    inferred = (
        *source.report.summary.inferred,
        *map(encodable, conversion.notes),
        *_unseen(source.report, final.report),
    )
    summary = replace(final.report.summary, inferred=inferred)
    return dataclasses.replace(final, report=replace(final.report, summary=summary, changes=tuple(changes)))


def _check_name(destination: Path) -> None:
    name = destination.resolve().name
    if not _NAME.fullmatch(name):
        example = destination / "Dataset001_Name" if destination.is_dir() else destination.parent / f"Dataset001_{name}"
        raise UsageError(f"nnU-Net finds a dataset by the name of its folder; name DEST like {example}")


def _scan_source(target: Path, scanner: Scanner, wishes: Wishes) -> Outcome:
    scanner.gate = _ignoring(scanner.gate, _FIXED_BY_EXPORT)
    source = scanner.scan(target, cache=True)
    # A series is not rewritten, so what the user accepts for its grid is done to the export.
    later = wishes.accepted.intersection(_ON_ONE_GRID)
    if later and dataset_of(source).layout == "dicom":
        scanner.gate = _ignoring(scanner.gate, sorted(later))
        return scanner.scan(target, cache=True)
    return source


def _ignoring(gate: Gate, ids: Sequence[str]) -> Gate:
    known = [id for id in ids if id in gate.registry.checks and id not in gate.settings.select]
    return dataclasses.replace(gate, settings=replace(gate.settings, ignore=(*gate.settings.ignore, *known)))


def _repaired(
    source: Outcome, inventory: Inventory, stage: Stage, scanner: Scanner, wishes: Wishes, say: Say
) -> Repaired:
    """In a copy made of links, which costs only the files that change."""
    if not wishes.mapping and not Planner(wishes).next_round(source.report, dataset_of(source)):
        return Repaired(source, [])
    return repair(
        source, Copy(inventory, stage.scratch() / inventory.root.name, link=True), stage, scanner, wishes, say
    )


def _repair_in_place(stage: Stage, scanner: Scanner, wishes: Wishes, say: Say) -> list[Change]:
    """Some faults show only to nnU-Net's rules, or could not be repaired in the source's format."""
    outcome = scanner.scan(stage.root)
    accepted = wishes.accepted
    if _CHOSEN_SCHEMES.isdisjoint(name.casefold() for name in dataset_of(outcome).channels):
        accepted |= {_NAMING_CT}
    inventory = Inventory(dataset_of(outcome), stage.root)
    inventory.names.clear()  # all are in place
    copy = Copy(inventory, stage.root, link=False)
    return repair(outcome, copy, stage, scanner, Wishes(accepted, drop=wishes.drop), say).changes


def _without_dicom_names(changes: Sequence[Change], dataset: Dataset) -> list[Change]:
    """A DICOM file may be named after its patient or its UID, so its case stands for it."""
    if not has_dicom(dataset):
        return list(changes)
    owners = {part: case.id for case in dataset.cases for p in case.files for part in (p, *dataset.files[p].members)}
    named = (Change(check=c.check, path=owners.get(c.path, "."), what=c.what, before=None, after=None) for c in changes)
    return list(dict.fromkeys(named))


def _stops(finding: ReportedFinding, report: Report) -> bool:
    if finding.severity is Severity.WARNING:
        return report.strict or finding.check in _STOPPING_WARNINGS
    return finding.severity is Severity.ERROR and finding.check != _OF_THE_OLD_MANIFEST


def _unseen(source: Report, final: Report) -> list[str]:
    """The warnings that only the source can show, such as those of files that are in no case."""
    shown = {finding.check for finding in final.findings}
    checks = dict.fromkeys(f.check for f in source.findings if f.severity is Severity.WARNING and f.check not in shown)
    return [f"the scan of the source also warns of {', '.join(checks)}"] if checks else []


def _obstacles(conversion: Conversion) -> Iterator[ReportedFinding]:
    for case, obstacle in conversion.obstacles.values():
        yield ReportedFinding(
            check=TO,
            severity=Severity.ERROR,
            files=tuple(map(encodable, case.files)),
            case=encodable(case.id),
            message=encodable(obstacle.message),
            fix=obstacle.fix,
        )


def _stopped(
    source: Outcome, original: Dataset, gate: Gate, reasons: Sequence[ReportedFinding], say: Say, *, droppable: bool
) -> Outcome:
    """An export would hide these faults, since nothing in it would show them."""
    report, failed = source.report, dict.fromkeys(finding.check for finding in reasons)
    is_of_cases = all(finding.case and finding.check not in _STOPPING_WARNINGS for finding in reasons)
    hint = ", or add --drop to leave their cases out" if droppable and is_of_cases else ""
    say(f"nothing was written: fix the errors in this report{hint}")
    errors = [replace(finding, severity=Severity.ERROR) for finding in reasons]
    findings = (*errors, *(finding for finding in report.findings if not _stops(finding, report)))
    checks = (*(CheckResult(id, "failed") for id in failed), *(one for one in report.checks if one.id not in failed))
    by_user = bool(gate.settings.select or gate.settings.ignore)
    gaps = tuple(gap for gap in report.unchecked if by_user or not gap.startswith("deselected"))
    report = replace(report, verdict="fail", findings=findings, checks=checks, unchecked=gaps)
    return dataclasses.replace(source, report=report, dataset=replace(dataset_of(source), root=original.root))


def _gate_for(conversion: Conversion, source: Outcome, gate: Gate) -> Gate:
    """The policy names files of the source. What it accepted there is accepted in what became of them."""
    by_case = {e.sample.case.id: [name for _, name in e.files] for e in conversion.exports}
    by_file: dict[str, list[str]] = {}
    for one in conversion.exports:
        for volume, name in one.files:
            by_file.setdefault(encodable(volume.path), []).append(name)
    waivers = [waiver for waiver in gate.settings.waivers if not waiver.path]
    for finding in source.report.waived:
        names = [name for path in finding.files for name in by_file.get(path, ())]
        if paths := by_case.get(finding.case or "") or names:
            waivers.append(Waiver(check=finding.check, path=tuple(paths), reason=finding.reason))
    select = gate.settings.select and (*gate.settings.select, _NAMING_CT)
    settings = replace(gate.settings, waivers=tuple(waivers), baseline=None, exclude=(), select=select)
    return _ignoring(dataclasses.replace(gate, settings=settings), _ABOUT_THE_POLICY)
