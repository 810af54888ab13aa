"""What goes with a case that is left out."""

from collections.abc import Iterator, Sequence

from preflight.layouts.common import names
from preflight.model.dataset import Case, Dataset
from preflight.model.repairs import AnyRepair, DropCase, Remove
from preflight.model.report import Step


def with_removals(steps: Sequence[Step], dataset: Dataset) -> Iterator[list[AnyRepair]]:
    """The repairs of each step, and a Remove for each file, array and sidecar that no remaining case uses."""
    dropped = {repair.case for step in steps for repair in step.repairs if isinstance(repair, DropCase)}
    cases = {case.id: case for case in dataset.cases} if dropped else {}
    staying = [case for case in cases.values() if case.id not in dropped]
    needed = {(path, None) for case in staying for path in case.files} | {p for c in staying for p in _arrays(c)}
    sidecars: dict[tuple[str, str], list[str]] = {}
    for path in (*dataset.documents, *dataset.unread) if dropped else ():
        sidecars.setdefault((names.parent(path), names.stem(path)), []).append(path)

    def removals(case: Case) -> Iterator[Remove]:
        own = [path for path in case.files if (path, None) not in needed]
        stems = ((names.parent(path), stem) for path in own for stem in (names.stem(path), case.id))
        beside = [(path, None) for stem in stems for path in sidecars.get(stem, ())]
        inside = [(path, key) for path, key in _arrays(case) if path not in own]
        for path, key in (*((path, None) for path in own), *beside, *inside):
            if (path, key) not in needed:
                needed.add((path, key))  # so that it is removed once
                yield Remove(path=path, key=key)

    for step in steps:
        gone = (cases[r.case] for r in step.repairs if isinstance(r, DropCase) and r.case in cases)
        yield [*step.repairs, *(removal for case in gone for removal in removals(case))]


def _arrays(case: Case) -> list[tuple[str, str | None]]:
    return [(volume.path, volume.key) for volume in (*case.images, *case.labels, *case.helpers)]
