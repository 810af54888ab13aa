"""From a scanned dataset to the files of an nnU-Net dataset."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from preflight.model.dataset import Case, Dataset
from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.lists import shown
from preflight.model.report import Change, Outcome, ReportedFinding
from preflight.model.text import encodable
from preflight.policy.judge import Judge
from preflight.repair.batches import digest
from preflight.repair.export import folds, samples
from preflight.repair.export.channels import NIFTI, Channels, is_in_colour
from preflight.repair.export.classes import Classes, Meaning, Meanings, is_structure
from preflight.repair.export.ids import ids_for
from preflight.repair.export.samples import Obstacle, Sample
from preflight.repair.export.writing import TO, Export, Writer, known_spacing
from preflight.repair.planning import Wishes
from preflight.repair.scanner import Scanner, dataset_of
from preflight.repair.stage import Stage
from preflight.reports.wording import count

_Item = TypeVar("_Item")
_CARRIED_OVER = ("description", "reference", "licence", "license", "citation", "release")
_BLURRED, _STRAY = "label-blurred", "label-stray"
_FEW_STACKS = 12
_SCRAMBLED = 0.35
_OVERLAP_FIX = (
    "A label map holds one class a voxel. Add --overlaps smaller to let the smaller structure win, "
    "or --overlaps later to let the later class win."
)


@dataclass(frozen=True)
class Choices:
    link: bool = False
    overlaps: str | None = None
    """Which of two structures gets the voxels that both hold: the "smaller" or the "later" one."""


class Conversion:
    """After `write`, either there are `obstacles` or the stage holds the dataset."""

    def __init__(self, source: Outcome, stage: Stage, scanner: Scanner, wishes: Wishes, choices: Choices) -> None:
        self._dataset, self._report = dataset_of(source), source.report
        self._stage, self._scanner, self._wishes, self._choices = stage, scanner, wishes, choices
        self._writer = Writer(source, stage, scanner)
        alarms = [one for one in (*source.report.findings, *source.report.explained) if one.severity != Severity.INFO]
        self._doubts = {
            check: {path: one for one in alarms if one.check == check for path in one.files}
            for check in (_BLURRED, _STRAY)
        }
        self.obstacles: dict[str, tuple[Case, Obstacle]] = {}
        self.exports: list[Export] = []
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.record: dict[str, Any] = {}

    def write(self) -> bool:
        chosen = self._samples()
        if not self._may_go_on(chosen):
            return False
        channels, meanings = Channels(chosen, self._dataset), self._meanings(chosen)
        found = self._each(chosen, lambda s: (s, channels.picks(s), self._labels(s, meanings)))
        chosen = [sample for sample, _, _ in found]
        if not self._may_go_on(chosen):
            return False
        classes = Classes((meaning for *_, own in found for meaning in own), meanings.names, self._dataset)
        ids, splits = ids_for(chosen), folds.Splits(chosen, self._dataset)
        if all(sample.case.id in splits.held_out for sample in chosen):
            raise UsageError("every labelled case is a test case, so nnU-Net would have nothing to train on")
        self.exports = [Export(s, ids[s.case.id], s.case.id in splits.held_out, picks, own) for s, picks, own in found]
        self._write_arrays(classes, channels.ending)
        if not self._may_go_on([export.sample for export in self.exports if not export.held_out]):
            return False
        self.changes += self._writer.changes(self.exports)
        self.notes += filter(None, [classes.note(), *channels.notes])
        self._write_manifest(classes, channels)
        self._write_folds(splits.given, classes)
        cases = {encodable(e.sample.case.id): e.ids if e.sample.stacked else e.ids[0] for e in self.exports}
        self.record = {"classes": classes.table(), "cases": cases, "notes": self.notes}
        return True

    def _may_go_on(self, left: Sequence[Sample]) -> bool:
        if not self.obstacles:
            return True
        droppable = all(obstacle.droppable for _, obstacle in self.obstacles.values())
        return self._wishes.drop and droppable and any(sample.labels for sample in left)

    def _each(self, items: Iterable[Any], make: Callable[[Any], _Item]) -> list[_Item]:
        """Of cases or samples. Those that meet an obstacle are left out."""
        made = []
        for item in items:
            try:
                made.append(make(item))
            except Obstacle as obstacle:
                case = item.case if isinstance(item, Sample) else item
                self.obstacles[case.id] = case, obstacle
        return made

    def _samples(self) -> list[Sample]:
        stacked = self._holds_stacks()
        every = self._each(self._dataset.cases, lambda case: samples.sample_of(case, self._dataset, stacked=stacked))
        chosen = samples.without_slices_of_volumes(every)
        if slices := len(every) - len(chosen):
            self.notes.append(f"{count(slices, 'slice')} left out, whose volumes are exported whole")
        if any(sample.stacked for sample in chosen):
            self.notes.append("the arrays are stacks of samples, and each row becomes a case")
        if helpers := sum(bool(sample.case.helpers) for sample in chosen):
            self.notes.append(f"masks that are not the training target are left out, in {count(helpers, 'case')}")
        if files := sum(len(group.items) for group in self._report.summary.left_out if group.unit == "file"):
            self.notes.append(f"{count(files, 'file')} in no case left out")
        rank = samples.usual_rank(chosen)
        return self._each(chosen, lambda sample: samples.with_rank(sample, rank))

    def _holds_stacks(self) -> bool:
        """The checks of stacks know whether there are any. A few among many scans are faulty scans."""
        dataset, check = self._dataset, self._scanner.gate.registry.checks.get("stack-blank")
        if dataset.layout == "stacks":
            return True
        images = [case.images[0] for case in dataset.cases if case.images]
        mixed = sum(any(along.axis == 0 and along.jumps >= _SCRAMBLED for along in image.slices) for image in images)
        may_be = len(images) <= _FEW_STACKS or 2 * mixed > len(images)
        return bool(may_be and check and Judge(dataset, ()).run(check, {}).judged)

    def _meanings(self, chosen: Sequence[Sample]) -> Meanings:
        maps = [p for sample in chosen for p in sample.labels if not is_structure(p.volume, sample)]
        pictures = [p for p in maps if self._dataset.files[p.volume.path].format in ("picture", "tiff")]
        by_colour = any(is_in_colour(placed.volume) for placed in pictures)
        if self._dataset.label_kind == "instances":
            self.notes.append("nnU-Net learns classes, so the instances of a class are merged")
        return Meanings(chosen, self._dataset, self._writer.colours(pictures) if by_colour else {})

    def _labels(self, sample: Sample, meanings: Meanings) -> list[Meaning]:
        """A value that is no class must not become one."""
        paths = [encodable(placed.volume.path) for placed in sample.labels]
        for blurred in filter(None, map(self._doubts[_BLURRED].get, paths)):
            fix = f"To cut the masks at half their scale, add --accept {_BLURRED}." if blurred.repairs else blurred.fix
            message = "its mask has grey values along the borders, and each would become a class"
            raise Obstacle(message, fix, droppable=not blurred.repairs)
        if len(paths) == 1 and (stray := self._doubts[_STRAY].get(paths[0])) and _is_about(stray, sample.case):
            fix = "Give each such value its class with --map, such as --map 9=0. If it is a class, use --classes."
            raise Obstacle(f"a stray value would become a class: {stray.message}", fix)
        return [meanings.of(placed, sample) for placed in sample.labels]

    def _write_arrays(self, classes: Classes, ending: str) -> None:
        rule, overlapping = self._choices.overlaps, 0
        order = classes.order(by_size=rule == "smaller")
        for export, written in self._writer.write(self.exports, classes, order, ending, link=self._choices.link):
            case = export.sample.case
            if written.refusal:
                self.obstacles[case.id] = (
                    case,
                    Obstacle(f"it cannot be written: {written.refusal}", "Repair its files."),
                )
            elif written.overlap and not rule:
                first, second, voxels = written.overlap
                message = f"{classes.names[first]} and {classes.names[second]} overlap; {count(voxels, 'voxel')} in all"
                self.obstacles[case.id] = case, Obstacle(message, _OVERLAP_FIX, droppable=False)
            overlapping += bool(written.overlap)
        if overlapping:
            winners = shown([classes.names[value] for value in reversed(order[1:])], 8)
            self.notes.append(f"structures overlap in {count(overlapping, 'case')}; the first of these wins: {winners}")
        for export in self.exports:
            for _, name in export.files if export.sample.case.id in self.obstacles else ():
                (self._stage.root / name).unlink(missing_ok=True)
        self.exports = [export for export in self.exports if export.sample.case.id not in self.obstacles]

    def _write_manifest(self, classes: Classes, channels: Channels) -> None:
        declared = self._dataset.declaration.entries if self._dataset.declaration else {}
        entries = {
            **{key: declared[key] for key in _CARRIED_OVER if isinstance(declared.get(key), str)},
            "channel_names": {str(number): name for number, name in enumerate(channels.names)},
            **classes.entries(),
            "numTraining": sum(len(export.ids) for export in self.exports if not export.held_out),
            "file_ending": channels.ending,
        }
        reader = self._dataset.reader
        if self._dataset.trainer == "nnunet" and reader and reader.reorients and channels.ending == NIFTI:
            entries["overwrite_image_reader_writer"] = reader.name
        self._save("dataset.json", entries, "Declare the channels and classes.")
        if bare := sum(len(e.ids) for e in self.exports if e.sample.bare and not known_spacing(e.sample)):
            self.notes.append(f"the source has no spacing for {count(bare, 'case')}: nnU-Net takes 1 along every axis")
        if tests := sum(len(export.ids) for export in self.exports if export.held_out):
            self.notes.append(f"imagesTs holds {count(tests, 'case')} for testing or without a label")

    def _write_folds(self, given: Sequence[folds.Fold], classes: Classes) -> None:
        training = [export for export in self.exports if not export.held_out]
        ids = {export.sample.case.id: export.ids for export in training}
        if given:
            made = [folds.Fold(*([new for id in side for new in ids.get(id, ())] for side in fold)) for fold in given]
            note = f"{count(len(made), 'fold')}, as in the source"
        else:
            groups = folds.groups_of([export.sample for export in training], ids, self._report)
            are_linked = any(group[1:] for group in groups) or any(e.sample.case.patient for e in training)
            if not are_linked and len(groups) >= folds.FOLDS:
                return  # nnU-Net's own folds are as good
            held = {id: {classes.value_of[key] for m in e.meanings for key in m.keys} for e in training for id in e.ids}
            made = folds.make_folds(groups, held)
            note = f"{count(len(made), 'fold')} that keep a patient, and copies of a scan, on one side"
        if made:
            self._save("splits_final.json", [fold._asdict() for fold in made], f"Write {note}.")
            self.notes.append(f"splits_final.json has {note}")

    def _save(self, name: str, content: object, what: str) -> None:
        path = self._stage.root / name
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="ascii")
        self.changes.append(Change(check=TO, path=name, what=what, before=None, after=digest(path)))


def check_exportable(dataset: Dataset) -> None:
    if dataset.preprocessed:
        raise UsageError("this is nnU-Net's preprocessed folder; name the raw dataset")
    if dataset.label_kind == "classification":
        raise UsageError("nnU-Net learns label maps, and this dataset has a class for each image")
    if dataset.label_kind == "soft":
        raise UsageError("nnU-Net learns classes, and these masks hold probabilities; threshold them first")
    if not any(case.images and case.labels for case in dataset.cases):
        raise UsageError(
            "no image is paired with a label, so there is nothing to convert; `preflight scan` says why. "
            "Describe the files with --images and --labels, or --image-key and --label-key"
        )


def _is_about(finding: ReportedFinding, case: Case) -> bool:
    """A file may hold many cases."""
    return finding.case in (None, *(encodable(name) for name in (case.id, case.scan, case.patient) if name))
