"""Which repairs are made, and in what order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from preflight.model import repairs
from preflight.model.dataset import Case, Dataset
from preflight.model.finding import Severity
from preflight.model.repairable import are_possible, level_of
from preflight.model.report import Report, ReportedFinding, Step

MAP = "--map"


@dataclass(frozen=True)
class Wishes:
    """What the user asks for beyond the safe repairs."""

    accepted: frozenset[str] = frozenset()
    mapping: Mapping[int, int] = field(default_factory=dict)
    drop: bool = False


class Planner:
    """It gives no step twice, so that two checks cannot undo each other's repairs for ever."""

    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes
        self._tried: set[str] = set()
        self._mapped: set[tuple[str, str | None]] = set()
        self._values_met: set[int] = set()
        self.notes: dict[str, None] = {}

    def everything(self, report: Report, dataset: Dataset) -> list[Step]:
        """All that can be seen now, with the judged repairs that were not accepted."""
        steps = [*self._mapping(dataset), *self._of_findings(report)]
        repaired = {step.repairs for step in steps if step.wanted}
        return [*steps, *self._drops([f for f in report.findings if f.repairs not in repaired], dataset)]

    def next_round(self, report: Report, dataset: Dataset) -> list[Step]:
        """Each kind waits for those before it, since they change what it would be computed from."""
        steps = [step for step in self._of_findings(report) if step.wanted and self._is_new(step)]
        mapping = [step for step in self._mapping(dataset) if self._is_new(step)]
        safe = [step for step in steps if level_of(step.repairs) == "safe"]
        on_files = [step for step in safe if not all(map(_is_bookkeeping, step.repairs))]
        first = [*mapping, *on_files] or safe or steps
        return first or [step for step in self._drops(report.findings, dataset) if self._is_new(step)]

    def tried(self, step: Step) -> None:
        self._tried.add(repr(step))
        if step.check == MAP:
            self._mapped.update((repair.path, repair.key) for repair in step.repairs)

    def moved(self, old: str, new: str) -> None:
        if (old, None) in self._mapped:
            self._mapped.add((new, None))

    def unmatched_values(self) -> list[int]:
        return [value for value in self._wishes.mapping if value not in self._values_met]

    def _is_new(self, step: Step) -> bool:
        return repr(step) not in self._tried

    def _of_findings(self, report: Report) -> Iterator[Step]:
        for finding in report.findings:
            if finding.repairs:
                wanted = level_of(finding.repairs) == "safe" or finding.check in self._wishes.accepted
                yield Step(finding.check, finding.repairs, wanted)

    def _mapping(self, dataset: Dataset) -> Iterator[Step]:
        """Each label once, as soon as it holds class numbers: another repair may have to come first."""
        mapping = self._wishes.mapping
        labels = {(v.path, v.key): v for case in dataset.cases for v in case.labels} if mapping else {}
        for place, label in labels.items():
            held = {entry.value for entry in label.stats.classes or ()}
            if place in self._mapped or label.colour not in (None, "palette") or not (held and label.stats.whole):
                continue
            if pairs := tuple((old, new) for old, new in mapping.items() if old in held):
                self._values_met.update(old for old, _ in pairs)
                repair = repairs.MapValues(pairs, path=label.path, key=label.key)
                if are_possible([repair], dataset.files):
                    yield Step(MAP, (repair,))
                else:
                    self.notes[f"--map cannot change {label.where}: preflight does not write such files"] = None
            else:
                self._mapped.add(place)
        declaration = dataset.declaration
        if declaration and mapping and (declaration.path, None) not in self._mapped:
            declared = {value for values in declaration.labels.values() for value in values}
            # Where declared classes only change places, the masks were wrong and the names are right.
            if {mapping.get(value, value) for value in declared} != declared:
                yield Step(MAP, (repairs.RenumberClasses(tuple(mapping.items()), path=declaration.path),))

    def _drops(self, findings: Iterable[ReportedFinding], dataset: Dataset) -> list[Step]:
        if not self._wishes.drop:
            return []
        owners = _Owners(dataset)
        causes: dict[str, str] = {}
        loose: dict[str, str] = {}
        for finding in findings:
            if finding.severity is Severity.ERROR:
                ids = owners.blamed_by(finding)
                causes.update((id, finding.check) for id in ids if id not in causes)
                for path in () if ids else finding.files[:1]:
                    if path in dataset.files and path not in owners.by_file and dataset.files[path].format != "folder":
                        loose.setdefault(path, finding.check)
        if causes and all(case.id in causes for case in dataset.cases if not case.test):
            self.notes["--drop left no case out, since every training case has an error"] = None
            return []
        return [
            *(Step(check, (repairs.DropCase(id),)) for id, check in causes.items()),
            *(Step(check, (repairs.Remove(path=path),)) for path, check in loose.items()),
        ]


def _is_bookkeeping(repair: repairs.Repair) -> bool:
    return isinstance(repair, repairs.DocumentRepair) and not isinstance(repair, repairs.Reencode)


class _Owners:
    """The cases that a finding is about."""

    def __init__(self, dataset: Dataset) -> None:
        self._ids = {case.id for case in dataset.cases}
        self.by_file: dict[str, list[Case]] = {}
        for case in dataset.cases:
            for path in case.files:
                self.by_file.setdefault(path, []).append(case)

    def blamed_by(self, finding: ReportedFinding) -> list[str]:
        key = finding.location.key if finding.location else None
        if finding.case in self._ids:
            # A scan's finding names the files of all its faulty slices.
            slices = (c.id for path in finding.files for c in self.by_file.get(path, ()) if c.scan == finding.case)
            own = any(c.id == finding.case for path in finding.files for c in self.by_file.get(path, ()))
            found = list(dict.fromkeys(slices))
            return [*([finding.case] if own or not found else []), *found]
        cases = [case for path in finding.files for case in self.by_file.get(path, ())]
        if key is not None and len(self.by_file.get(finding.files[0], ())) > 1:
            cases = [c for c in cases if c.id in key.split("/") or any(v.key == key for v in (*c.images, *c.labels))]
        return list(dict.fromkeys(case.id for case in cases))
