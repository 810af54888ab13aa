"""Whether copies lie on two sides of a split."""

from collections.abc import Sequence

from preflight import Case, Dataset, Split
from preflight_checks.analysis.memo import once_per_dataset


@once_per_dataset
def _splits_by_case(dataset: Dataset) -> dict[str, list[Split]]:
    splits: dict[str, list[Split]] = {}
    for split in dataset.splits:
        for id in split.cases if split.role != "other" else ():
            splits.setdefault(id, []).append(split)
    return splits


def crossing(cases: Sequence[Case], dataset: Dataset) -> tuple[str, str] | None:
    """Two lists that must share no scan, and that hold different ones of these cases."""
    seen: dict[str, dict[str, tuple[str, str]]] = {}
    for case in cases:
        for split in _splits_by_case(dataset).get(case.id, ()):
            roles = seen.setdefault(split.fold, {})
            for role, (name, id) in roles.items():
                if role != split.role and id != case.id:
                    return name, split.name
            roles.setdefault(split.role, (split.name, case.id))
    return ("the training cases", "the test images") if len({case.test for case in cases}) > 1 else None
