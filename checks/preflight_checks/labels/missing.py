"""A label holds the classes that nearly all others hold."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from preflight import Case, Dataset, Finding, Severity, Volume, dataset_check
from preflight_checks.analysis.labels import class_maps, classes_in, distorting_faults, has_structure_masks
from preflight_checks.analysis.phrases import listed
from preflight_checks.analysis.robust import FEWEST_SCANS, FEWEST_SLICES, TOO_FEW, centre_and_spread, grouped, median
from preflight_checks.analysis.roles import class_name, is_flat, or_skip, scan_of, skip_preprocessed
from preflight_checks.analysis.trainers import trainer_of

_FEW_VOLUMES, _FEW_PICTURES, _RARE = 0.2, 0.1, 0.05
"""Shares of the scans that lack a class."""
_STEADY_IN_VOLUMES, _STEADY_IN_PICTURES = 0.5, 0.3
"""Deviations of a class's size, on a log scale. Organs stay below, and lesions and slices of organs do not."""
_GROWN = 4
"""In deviations, for a class that took in another."""
_LEAST_SPREAD = 0.1
_USUAL_VIEW = 2 / 3
"""Of the usual image's size. A class may lie outside a smaller one."""
_CAUSES = ("label-stray", "label-inverted", "label-segment-names", "shape-mismatch")


@dataclass
class _Scan:
    """A volume, a picture, or the slices of one scan."""

    cases: list[Case] = field(default_factory=list)
    view: float = 0
    sizes: dict[str, float] = field(default_factory=dict)
    """By the class's name."""
    empty_masks: dict[str, Volume] = field(default_factory=dict)

    @property
    def is_picture(self) -> bool:
        return len(self.cases) == 1 and is_flat(self.cases[0].labels[0])


def _scans(dataset: Dataset) -> list[_Scan]:
    scans: dict[tuple[str, bool], _Scan] = {}
    for case, label in class_maps(dataset):
        if not case.complete or label.stats.classes is None:
            continue
        is_slice = bool(case.scan) and is_flat(label)
        scan = scans.setdefault((scan_of(case) if is_slice else case.id, is_slice), _Scan())
        voxel = abs(math.prod(label.spacing or ())) or 1
        if not scan.cases or scan.cases[-1] is not case:
            scan.cases.append(case)
            scan.view += label.stats.voxels * voxel
        structure = label.name if has_structure_masks(case) else None
        if structure and not label.stats.maximum:
            scan.empty_masks[structure] = label
        for entry in classes_in(label, case, dataset):
            name = structure or class_name(dataset, entry.value)
            scan.sizes[name] = scan.sizes.get(name, 0) + entry.count * voxel
    enough = (scan for (_, sliced), scan in scans.items() if not sliced or len(scan.cases) >= FEWEST_SLICES)
    return [scan for scan in enough if scan.sizes and math.isfinite(scan.view)]


@dataset_check("label-class-missing", severity=Severity.WARNING, per_scan=True)
def usual_classes(dataset: Dataset) -> Iterator[Finding]:
    """No label lacks a class that nearly all others hold.

    The annotation is unfinished, or an export merged two classes, and the network learns to miss the structure. That is
    a warning where the class is steady in size, as organs are, or where another class has grown in its place. A rare
    scan without a lesion gets a note. A validation volume is always a warning, unless the trainer is known to allow for
    it: Dice is undefined there, and MedPy's Hausdorff distance raises an error.

    Fix: Look at an overlay. Unless the structure is really absent, export the label again with all its classes.
    """
    skip_preprocessed(dataset)
    groups = grouped(_scans(dataset), lambda scan: scan.is_picture).values()
    validated = {id for split in dataset.splits if split.role == "val" for id in split.cases}
    for scans in or_skip([scans for scans in groups if len(scans) >= FEWEST_SCANS], TOO_FEW, applies=True):
        if dataset.classes or not _count_up(scans):
            yield from _lacking(scans, set() if trainer_of(dataset).self_configuring else validated, dataset)


def _count_up(scans: list[_Scan]) -> bool:
    """Undeclared instance ids end at another number in most scans."""
    kinds = Counter(frozenset(scan.sizes) for scan in scans)
    nested = all(fewer < more for fewer, more in itertools.pairwise(sorted(kinds, key=len)))
    return nested and 2 * max(kinds.values()) <= len(scans)


def _lacking(scans: list[_Scan], validated: set[str], dataset: Dataset) -> Iterator[Finding]:
    total, flat = len(scans), scans[0].is_picture
    few, steady = (_FEW_PICTURES, _STEADY_IN_PICTURES) if flat else (_FEW_VOLUMES, _STEADY_IN_VOLUMES)
    holders = Counter(name for scan in scans for name in scan.sizes)
    usual = {
        name: centre_and_spread([math.log(scan.sizes[name]) for scan in scans if name in scan.sizes])
        for name, count in holders.items()
        if total - count <= few * total
    }
    usual_view = median(scan.view for scan in scans)
    for scan in scans:
        case = scan.cases[0]
        # A mask that has no file is for the pairing to report.
        known = scan.empty_masks if has_structure_masks(case) else usual
        lacked = [name for name in usual if name not in scan.sizes and name in known]
        if not lacked:
            continue
        held = min(holders[name] for name in lacked)
        message, fix = f"lacks {listed(lacked, 4)}, which {held:,} of {total:,} scans hold", None
        causes = [*_CAUSES, *distorting_faults(case, dataset)]
        if grown := _grown(scan, lacked, usual):
            message += f"; {grown} is that much larger, so they seem merged"
        in_view = total >= 2 * FEWEST_SCANS and scan.view >= _USUAL_VIEW * usual_view
        suspect = bool(grown) or (in_view and any(usual[name][1] < steady for name in lacked))
        if case.id in validated and not is_flat(case.labels[0]):
            message += "; in validation its Dice is undefined, and a Hausdorff distance fails"
            if not suspect:
                fix = "Make the validation skip the classes that a label lacks, or move this case to training."
                causes.append("split-class-absent")
            suspect = True
        if suspect or (in_view and total - held <= _RARE * total):
            masks = [scan.empty_masks[name] for name in lacked if name in scan.empty_masks]
            labels = masks or [label for one in scan.cases for label in one.labels]
            severity = None if suspect else Severity.INFO
            yield Finding(message, *labels, fix=fix, severity=severity, case=case, explained_by=causes)


def _grown(scan: _Scan, lacked: list[str], usual: dict[str, tuple[float, float]]) -> str | None:
    """The class that is far too large, and about as large as it and the missing ones usually are together."""
    missing = sum(math.exp(usual[name][0]) for name in lacked)
    for name in sorted(scan.sizes.keys() & usual.keys()):
        size, (centre, spread) = math.log(scan.sizes[name]), usual[name]
        gain = size - centre
        if gain > _GROWN * max(spread, _LEAST_SPREAD) and abs(size - math.log(math.exp(centre) + missing)) < gain / 2:
            return name
    return None
