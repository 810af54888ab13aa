"""No case or patient stands on two sides of a split."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field

from preflight import Case, Dataset, Finding, Severity, Skip, Split, dataset_check, repairs
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.robust import grouped
from preflight_checks.analysis.roles import has_numbered_files, is_flat, or_skip


@dataclass
class _Leak:
    """Where something was first seen on two sides, with one of its cases on each."""

    sides: list[tuple[Split, str]]
    through: str | None = None
    """A case that is itself on two sides, without which there would be no leak."""
    folds: set[str] = field(default_factory=set)

    @property
    def touches_training(self) -> bool:
        return any(split.role == "train" for split, _ in self.sides)

    @property
    def weight(self) -> tuple[bool, bool]:
        return self.through is None, self.touches_training

    def where(self) -> str:
        more = f", and likewise in {counted(len(self.folds) - 1, 'more fold')}" if len(self.folds) > 1 else ""
        return " and ".join(split.name for split, _ in self.sides[:2]) + more


def folds_of(dataset: Dataset) -> dict[str, list[Split]]:
    """The splits that must be disjoint, by fold."""
    return grouped((split for split in dataset.splits if split.role != "other"), lambda split: split.fold)


def _leaks(
    folds: Iterable[list[Split]], owner: Callable[[str], str | None], overlapping: Container[str] = ()
) -> dict[str, _Leak]:
    leaks: dict[str, _Leak] = {}
    for splits in folds:
        seen: dict[str, dict[str, tuple[Split, str]]] = defaultdict(dict)
        for split in sorted(splits, key=lambda split: split.role != "train"):
            for id in sorted(split.cases, key=overlapping.__contains__) if overlapping else split.cases:
                if (name := owner(id)) is not None:
                    seen[name].setdefault(split.role, (split, id))
        for name, sides in seen.items():
            if len(sides) > 1 and (own := [side for side in sides.values() if side[1] not in overlapping]):
                through = next((id for _, id in sides.values() if id in overlapping), None)
                leak = _Leak(own) if len(own) > 1 else _Leak(list(sides.values()), through)
                if name not in leaks or leak.weight > leaks[name].weight:
                    leaks[name] = leak
                leaks[name].folds.add(splits[0].fold)
    return leaks


def _two_sided(dataset: Dataset) -> list[list[Split]]:
    return [splits for splits in folds_of(dataset).values() if len({split.role for split in splits}) > 1]


def _overlaps(dataset: Dataset, folds: list[list[Split]]) -> list[tuple[str | None, list[str], _Leak]]:
    """The cases on two sides, by their scan. Those that training does not see make one group."""
    leaks = _leaks(folds, lambda id: id)
    scans = {case.id: case.scan for case in dataset.cases}
    by_scan = grouped(leaks, lambda id: (scans.get(id) or id) if leaks[id].touches_training else None)
    return [(ids[0] if len(ids) == 1 else scan, ids, leaks[ids[0]]) for scan, ids in by_scan.items()]


@dataset_check("split-overlap")
def no_overlap(dataset: Dataset) -> Iterator[Finding]:
    """No case is in both the training and the validation or test split of one fold.

    The scores would then measure memory. Validation and test splits that share cases get one warning. Unions such as
    all.list or trainval.txt, and subsets of the training list, overlap by design and are not compared.

    Fix: Remove the case from one side.
    """
    folds = or_skip(_two_sided(dataset), "no two splits to compare")
    for subject, ids, leak in _overlaps(dataset, folds):
        split = leak.sides[0][0]
        is_listed = split.source in dataset.documents
        yield Finding(
            f"{listed(ids, 3)} {'is' if len(ids) == 1 else 'are'} in both {leak.where()}; one side is expected",
            *(split.source for split, _ in leak.sides),
            fix=f"Remove {'it' if len(ids) == 1 else 'them'} from {split.name}.",
            repair=repairs.Unlist(tuple(ids), split.name).of(split.source) if is_listed else None,
            severity=None if leak.touches_training else Severity.WARNING,
            case=subject,
        )


@dataset_check("split-patient")
def patients_stay_together(dataset: Dataset) -> Iterator[Finding]:
    """All scans and slices of one patient are on the same side of a split.

    Otherwise the network is validated on anatomy that it has seen. nnU-Net's own split is by case, so it mixes them
    too. This is an error where --patient or BIDS says who the patient is, and a warning where that is guessed from
    names such as subject7_visit2. Names cannot prove that there is no leak.

    Fix: Split by patient, for instance with scikit-learn's GroupKFold.
    """
    cases = {case.id: case for case in dataset.cases}
    folds = _two_sided(dataset)
    if not any(case.patient for case in dataset.cases):
        raise Skip("the names give no patients; --patient says how to find them", applies=bool(folds))
    if not folds:
        yield from _without_splits(dataset)
        return
    overlapping = {id: subject for subject, ids, _ in _overlaps(dataset, folds) for id in ids}
    leaks = _leaks(folds, lambda id: cases[id].patient if id in cases else None, overlapping)
    by_patient = grouped(dataset.cases, lambda case: case.patient)
    for patient, leak in leaks.items():
        (one, first), (other, second) = leak.sides[:2]
        yield Finding(
            f"the patient {patient} is in both {leak.where()}: {first} and {second}",
            one.source,
            other.source,
            fix=f"Move all cases of {patient} to one side."
            + ("" if dataset.patients_known else " If these are different people, say so with --patient."),
            severity=None if dataset.patients_known and leak.touches_training else Severity.WARNING,
            case=overlapping.get(leak.through or "") or patient,
            explained_by="split-overlap" if leak.through else None,
            repair=_moves_to_one_side(by_patient[patient], dataset),
        )


def _moves_to_one_side(cases: list[Case], dataset: Dataset) -> list[repairs.Repair]:
    """To the side that most of them are on. Slices cannot join a list of volumes."""
    members = _members(dataset)
    places = {case.id: tuple(split for split, ids in members if case.id in ids) for case in cases}
    cases = [case for case in cases if places[case.id]]
    if len({is_flat(case.images[0]) for case in cases if case.images}) > 1:
        return []
    stay = max(grouped(cases, lambda case: places[case.id]).values(), key=len)
    home, moved = places[stay[0].id], [case for case in cases if places[case.id] != places[stay[0].id]]
    if home[0].source in dataset.documents:
        return [repairs.MoveCases(tuple(case.id for case in moved), stay[0].id).of(home[0].source)]
    found: list[repairs.Repair] = []
    for case in moved:  # the splits are folders, such as train/images and labels/train
        old, new = (split.source.rpartition("/")[2] for split in (places[case.id][0], home[0]))
        for path in case.files:
            if (to := f"/{path}".replace(f"/{old}/", f"/{new}/", 1)[1:]) == path:
                return []
            found.append(repairs.Rename(to).of(path))
    return found


@once_per_dataset
def _members(dataset: Dataset) -> list[tuple[Split, set[str]]]:
    """Each split without its cases, which would be slow to compare, and those as a set."""
    splits = (split for split in dataset.splits if split.role != "other")
    return [(Split(name=s.name, source=s.source, role=s.role, fold=s.fold), set(s.cases)) for s in splits]


def _without_splits(dataset: Dataset) -> Iterator[Finding]:
    if not has_numbered_files(dataset):
        raise Skip("no two splits to compare")
    by_patient = grouped((case for case in dataset.cases if case.patient and not case.test), lambda case: case.patient)
    if several := [cases for cases in by_patient.values() if len(cases) > 1]:
        yield Finding(
            f"{counted(len(several), 'patient')} with several cases, such as {listed([c.id for c in several[0]], 2)}, "
            "and no splits file; the default split is by case, so patients would leak into validation",
            fix="Write a splits_final.json that keeps each patient in one fold.",
            severity=Severity.WARNING,
        )
