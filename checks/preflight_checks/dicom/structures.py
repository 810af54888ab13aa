"""RTSTRUCT and SEG belong to their series, and their structures can become classes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from preflight import DataFile, Dataset, Finding, Severity, dataset_check, file_check, shell
from preflight_checks.analysis.files import BAD_FILE, case_ids
from preflight_checks.analysis.phrases import counted, likewise, listed
from preflight_checks.analysis.robust import grouped
from preflight_checks.dicom.faults import findings, labels, set_aside

_SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_A-Za-z0-9]+")
_USUAL_SHARE = 0.75
_CHOSEN = ("the structures setting", "the classes setting")
_Cases = dict[str, dict[str, str]]
"""For each name, the file that has it in each case."""


@file_check("dicom-label-reference", among=labels)
def label_fits_series(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every RTSTRUCT and SEG refers to a series that is there, in full and in the same frame of reference.

    Converters draw the contours of another scan silently, or drop what falls outside. Slices that a label names and
    the series lacks were lost in the export. A SEG that is opened as a volume gives its frames, not its series' grid.

    Fix: Export the label together with the very series that it was drawn on. Anonymise both in one run.
    """
    lost = (*BAD_FILE, "dicom-slice-missing", "dicom-slice-odd", "dicom-geometry-missing", "dicom-series-mixed")
    yield from findings(file, dataset, "wrong-reference")
    yield from findings(file, dataset, "absent-reference", explained_by=lost)
    note = "Nothing, if an overlay looks right. rt-utils refuses such a file."
    yield from findings(file, dataset, "by-position", fix=note, severity=Severity.INFO)
    if file.members or not file.readable or not file.dicom or file.path in set_aside(dataset):
        return
    if dataset.layout != "dicom" and file.path in case_ids(dataset) and dataset.documents:
        message = f"it is listed as a label, but a {file.dicom.title} is no volume: it has no grid without its series"
        yield Finding(message, fix="Convert the study with `preflight fix --to nnunet`, and list the result.")
    elif dataset.layout == "dicom" or not any(f.dicom and f.dicom.kind == "series" for f in dataset.files.values()):
        beside_pairs = dataset.layout != "dicom" and any(case.images and case.labels for case in dataset.cases)
        yield Finding(
            f"this {file.dicom.title} refers to a series and a frame of reference that are not among the scanned files",
            severity=Severity.WARNING if beside_pairs else None,
            explained_by=BAD_FILE,
        )


@file_check("dicom-structure-empty", severity=Severity.WARNING, among=labels)
def structures_are_drawn(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every declared structure has contours or voxels, and they lie on the series.

    One converter stops at an empty structure and another writes no mask, so the class is background in this case.
    Points and open lines are passed over.

    Fix: Draw the structure or delete it. If training does not use it, name those that it does with --structures.
    """
    severity = Severity.INFO if dataset.classes_source in _CHOSEN else None
    yield from findings(file, dataset, "empty-structure", severity=severity)
    causes = (*BAD_FILE, "dicom-label-reference", "dicom-slice-missing", "dicom-slice-gaps", "dicom-series-mixed")
    yield from findings(
        file, dataset, "beyond", fix="Export the whole series that it was drawn on.", explained_by=causes
    )


@file_check("dicom-contours", severity=Severity.WARNING, among=labels)
def contours_are_whole(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """No structure skips a slice or two, or has the same contour twice.

    Some planning systems interpolate skipped slices on the screen, but in a mask they stay empty. A doubled contour
    cancels out in some converters; preflight fills it once.

    Fix: Interpolate the contours, or delete the double, in the program that drew them, and export them again.
    """
    return findings(file, dataset, "contours")


@dataset_check("dicom-structures-overlap", severity=Severity.WARNING)
def structures_apart(dataset: Dataset) -> Iterator[Finding]:
    """No voxel lies in two structures.

    A label map holds one class a voxel, so one of the two loses it. Where --structures gives the order, the later
    class wins, and this is a note.

    Fix: List the classes with --structures, the one that should win last, and leave out those that are not needed.
    """
    named = {(m.path, m.metadata.get("structure")): m.name for case in dataset.cases for m in case.labels}
    found = []
    for file in labels(dataset):
        pairs = file.dicom.overlaps if file.dicom else ()
        classes = [(named.get((file.path, a)), named.get((file.path, b)), count) for a, b, count in pairs]
        if clashes := [f"{a!r} and {b!r} share {count:,}" for a, b, count in classes if a and b and a != b]:
            found.append((file, clashes, file.dicom.shared_voxels if file.dicom and len(clashes) == len(pairs) else 0))
    if found:
        _, clashes, total = found[0]
        yield Finding(
            f"structures overlap{f' in {total:,} voxels' if total else ''}: {listed(clashes, 3)}"
            + likewise(len(found), "file"),
            *(file for file, _, _ in found),
            severity=Severity.INFO if dataset.classes_source in _CHOSEN else None,
        )


@dataset_check("dicom-structure-names", severity=Severity.WARNING)
def names_agree(dataset: Dataset) -> Iterator[Finding]:
    """A structure has the same name in every case, and is drawn once.

    A converter that matches names loses the class wherever it is spelt otherwise. preflight joins names that differ
    only in case or punctuation. Names that only resemble each other stay apart, and left and right always do.

    Fix: Say which names make each class, with --structures.
    """
    labels(dataset)
    masks = [(case.id, mask) for case in dataset.cases for mask in case.labels if "structure" in mask.metadata]
    spellings: dict[str, _Cases] = defaultdict(lambda: defaultdict(dict))
    classes: _Cases = defaultdict(dict)
    for id, mask in masks:
        spellings[str(mask.name)][mask.metadata["structure"]][id] = classes[str(mask.name)][id] = mask.path
    alike = [] if dataset.classes_source in _CHOSEN else list(_alike(classes))
    if dataset.classes_source not in _CHOSEN:
        yield from (_variants(spelt, "one structure is spelt") for spelt in spellings.values() if len(spelt) > 1)
        yield from (_variants(group, "one structure may be named") for group in alike)
    for (id, name), drawn in grouped(masks, lambda pair: (pair[0], pair[1].metadata["structure"])).items():
        if len(paths := dict.fromkeys(mask.path for _, mask in drawn)) > 1:
            fix = "Keep one of the files, or leave the others out with --exclude; an export would join them."
            yield Finding(f"{name!r} is drawn in {len(paths)} files; expected one", *paths, case=id, fix=fix)
    every = {id: mask.path for id, mask in masks}
    for name, cases in classes.items():
        if _USUAL_SHARE * len(every) <= len(cases) < len(every) and not any(name in group for group in alike):
            yield Finding(
                f"{name!r} is in {len(cases):,} of {len(every):,} cases, and counts as background in the others",
                *(path for id, path in every.items() if id not in cases),
                fix="Nothing, if it is truly absent there. Otherwise draw it, or map its other name with --structures.",
                severity=Severity.INFO,
            )


def _variants(spelt: _Cases, start: str) -> Finding:
    names = sorted(spelt, key=lambda name: -len(spelt[name]))
    counts = listed([f"{name!r} in {counted(len(spelt[name]), 'case')}" for name in names])
    mapping = shell.quote(f"{names[0]}={','.join(names)}")
    return Finding(
        f"{start} in {len(names)} ways: {counts}",
        *(path for name in names[1:] for path in spelt[name].values()),
        fix=f"Rename them, or say that they are one class: --structures {mapping}, and likewise for each other class.",
    )


def _alike(classes: _Cases) -> Iterator[_Cases]:
    """Names that no case has together, and of which one has all the words of the other, on the same side."""
    words = {name: {_SIDES.get(word.lower(), word.lower()) for word in _WORD.findall(name)} for name in classes}
    groups: dict[str, _Cases] = {}
    for a, b in combinations(sorted(classes, key=lambda name: -len(classes[name])), 2):
        contained = words[a] and words[b] and (words[a] <= words[b] or words[b] <= words[a])
        if contained and not (words[a] ^ words[b]) & {"left", "right"} and classes[a].keys().isdisjoint(classes[b]):
            groups.setdefault(a, {a: classes[a]})[b] = classes[b]
    yield from groups.values()
