"""Which cases are held out, and the folds of the others."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from preflight.model.dataset import Dataset
from preflight.model.lists import grouped
from preflight.model.report import Report
from preflight.repair.export.samples import Sample

FOLDS = 5
_COPIES = ("duplicate-scan", "duplicate-near")


class Fold(NamedTuple):
    train: list[str]
    val: list[str]


class Splits:
    """Those of the source, by the ids of the cases that are exported."""

    def __init__(self, samples: Sequence[Sample], dataset: Dataset) -> None:
        ids = {sample.case.id for sample in samples}
        # A slice that is left out stands for its scan.
        scans = {s.case.scan or s.case.id: s.case.id for s in samples if s.rank == 3}
        meant = {case.id: case.id if case.id in ids else scans.get(case.scan or "") for case in dataset.cases}
        folds: list[dict[str, set[str]]] = []
        for splits in grouped(dataset.splits, lambda split: split.fold).values():
            roles: dict[str, set[str]] = {"train": set(), "val": set(), "test": set(), "other": set()}
            for split in splits:
                roles[split.role].update(filter(None, map(meant.get, split.cases)))
            folds.append(roles)
        trained = {id for roles in folds for id in roles["train"] | roles["val"]}
        tested = {id for roles in folds for id in roles["test"]}
        self.held_out = {s.case.id for s in samples if s.case.test or not s.labels} | (tested - trained)
        self.given: list[Fold] = []
        rest = ids - self.held_out
        for roles in folds:
            val = (roles["val"] or roles["test"]) & rest  # cross-validation may call its other side "test"
            fold = Fold(sorted((roles["train"] or rest - val - roles["test"]) & rest), sorted(val))
            if fold.train and fold.val and fold not in self.given:
                self.given.append(fold)


def groups_of(samples: Sequence[Sample], ids: Mapping[str, Sequence[str]], report: Report) -> list[list[str]]:
    """The new ids of what must stay on one side: a patient, the slices of a scan, and copies of an image."""
    marks: dict[object, list[str]] = {}
    for sample in samples:
        case, image, own = sample.case, sample.case.images[0], ids[sample.case.id]
        if sample.stacked:
            digests = image.rows.digests().tolist() if image.rows else []
            for id, digest in zip(own, digests, strict=False):
                marks.setdefault(("row", digest), []).append(id)
        copy = not image.stats.constant and not sample.stacked and image.stats.digest
        for kind, mark in (("patient", case.patient), ("scan", case.scan), ("copy", copy)):
            if mark:
                marks.setdefault((kind, mark), []).extend(own)
    by_file = grouped(((path, s) for s in samples for path in s.case.files if not s.stacked), lambda pair: pair[0])
    for number, finding in enumerate((*report.findings, *report.waived, *report.explained)):
        if finding.check in _COPIES:
            owners = (by_file[path][0][1] for path in finding.files if len(by_file[path]) == 1)
            marks["finding", number] = [id for sample in owners for id in ids[sample.case.id]]
    return _joined((id for sample in samples for id in ids[sample.case.id]), marks.values())


def _joined(ids: Iterable[str], links: Iterable[Sequence[str]]) -> list[list[str]]:
    group_of = {id: [id] for id in ids}
    for linked in links:
        for id in linked[1:]:
            small, large = sorted((group_of[linked[0]], group_of[id]), key=len)
            if small is not large:
                large += small
                group_of.update(dict.fromkeys(small, large))
    return list({group[0]: group for group in group_of.values()}.values())


def make_folds(groups: Sequence[Sequence[str]], classes: Mapping[str, Collection[int]]) -> list[Fold]:
    """Each group goes to the smallest fold so far. Groups with the same classes follow each other, so they spread."""

    def order(group: Sequence[str]) -> tuple[int, list[int], str]:
        return -len(group), sorted({value for id in group for value in classes[id]}), min(group)

    parts: list[list[str]] = [[] for _ in range(min(FOLDS, len(groups)))]
    for group in sorted(groups, key=order):
        min(parts, key=len).extend(group)
    every = {id for group in groups for id in group}
    return [Fold(sorted(every.difference(part)), sorted(part)) for part in parts] if parts[1:] else []
