"""The classes that dataset.json declares: background, numbering, the ignore label and regions."""

import re
from collections import Counter
from collections.abc import Iterator

from preflight import Dataset, Declaration, Finding, Severity, Skip, dataset_check, repairs
from preflight_checks.analysis.phrases import listed, values
from preflight_checks.analysis.remedies import renumbering
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.layout.declaration import declaration_of
from preflight_checks.layout.wording import as_json

_FEWEST_LABELS = 3
_USUAL_SHARE = 0.25
"""A value in fewer of the masks may be a stray, and not a class."""


def _with_labels(dataset: Dataset, any_form: bool = False) -> Declaration:
    declaration = declaration_of(dataset, any_form or trainer_of(dataset).named_labels)
    if not isinstance(declaration.entries.get("labels"), dict) or not declaration.entries["labels"]:
        raise Skip("no labels are declared")
    return declaration


def _class_values(declaration: Declaration) -> list[int]:
    return sorted({value for name, held in declaration.labels.items() if name != "ignore" for value in held})


@dataset_check("declaration-background")
def background(dataset: Dataset) -> Iterator[Finding]:
    """For nnU-Net v2, "background" is declared, in lower case, as the number 0.

    nnU-Net looks that very key up and stops without it.

    Fix: Write "background": 0, and give it that value in the masks.
    """
    declaration = _with_labels(dataset)
    written = declaration.labels if declaration.inverted else declaration.entries["labels"]
    explained_by = "declaration-keys" if declaration.inverted else None  # its fix writes the labels anew
    if "background" not in written:
        zero = next((name for name, held in declaration.labels.items() if held == (0,)), None)
        message = f'the value 0 is called "{zero}"; expected "background"' if zero else 'no "background" is declared'
        fix = f'Rename "{zero}" to "background".' if zero else 'Add "background": 0 to "labels".'
        others = {name: value for name, value in written.items() if name != zero}
        # A structure at 0 means that the classes count from 0, and then renaming it would lose one.
        is_plain = zero is None or re.fullmatch(r"bg|back[ _-]?ground|none|void|.*label|0", zero.strip().lower())
        repair = repairs.SetEntries({"labels": {"background": 0, **others}}, level="safe" if is_plain else "judged")
        fix += "" if is_plain else " If it is a structure, add 1 to every value instead, to match the masks."
        yield Finding(message, declaration.path, fix=fix, explained_by=explained_by, repair=repair)
    elif isinstance(written["background"], list) or declaration.labels.get("background") != (0,):
        message = f'"background" is {as_json(written["background"], 40)}; expected 0'
        yield Finding(message, declaration.path, explained_by=explained_by)


@dataset_check("declaration-consecutive")
def consecutive(dataset: Dataset) -> Iterator[Finding]:
    """For nnU-Net and nnDetection, the declared classes are whole numbers that count up from 0 without a gap.

    The network has one output for each class, and a label's value is that output's index. Native BraTS, with 0, 1, 2
    and 4, needs its masks rewritten; changing the JSON alone does not help. Other trainers get a note.

    Fix: Rewrite the masks with the mapping that the finding gives, and declare the new values.
    """
    trainer = trainer_of(dataset)
    if not trainer.self_configuring:
        yield from _gap_in_masks(dataset)
        return
    declaration = _with_labels(dataset, any_form=True)
    written = declaration.entries["labels"]
    if len(declaration.labels) < len(written):
        odd = {name: value for name, value in written.items() if name not in declaration.labels}
        message = f"the labels {as_json(odd)} have no whole number as their value"
        yield Finding(message, declaration.path, fix='Write each as "name": 1, or as "name": [1, 2] for a region.')
        return
    declared = _class_values(declaration) if trainer.detects else sorted({0, *_class_values(declaration)})
    ignore = declaration.labels.get("ignore", ())
    if sorted({*declared, *ignore})[: len(declared)] != list(range(len(declared))):
        where = "the instance JSON files" if trainer.detects else "the masks"
        yield Finding(
            f"the labels are {values(declared)}; expected consecutive values, 0 to {len(declared) - 1}",
            declaration.path,
            fix=f"Map {_mapping(_ordered(declared))} in {where}, and declare the new values.",
            repair=None if trainer.detects else renumbering([*_ordered(declared), *ignore], dataset),
        )
    uses = Counter(held for name, held in declaration.labels.items() if name != "ignore")
    if twins := [name for name, held in declaration.labels.items() if len(held) == 1 and uses[held] > 1]:
        message = f"the labels {listed(twins)} share a value; each is expected to have its own"
        yield Finding(message, declaration.path, fix="Give each class its own value.", severity=Severity.WARNING)


def _ordered(declared: list[int]) -> list[int]:
    return sorted(declared, key=lambda value: (value < 0, value))


def _mapping(order: list[int]) -> str:
    """The changes that give these values the numbers 0, 1, 2."""
    return listed([f"{old} to {new}" for new, old in enumerate(order) if old != new], 40)


def _gap_in_masks(dataset: Dataset) -> Iterator[Finding]:
    labels = [case.label for case in dataset.cases if case.label and case.label.stats.whole]
    if dataset.classes or dataset.label_kind != "classes" or len(labels) < _FEWEST_LABELS:
        raise Skip("not for nnU-Net or nnDetection")
    counts = Counter(int(found.value) for label in labels for found in label.stats.classes or ())
    usual = sorted({0, *(value for value, count in counts.items() if count >= _USUAL_SHARE * len(labels))})
    if usual[0] == 0 and any(value not in counts for value in range(len(usual))):
        yield Finding(
            f"the labels use {values(usual)}; a loss that indexes by class expects consecutive values",
            fix=f"Make sure that the loader maps {_mapping(usual)}.",
            repair=renumbering(usual, dataset),
            severity=Severity.INFO,
            explained_by="label-stray" if usual == [0, 255] else None,
        )


@dataset_check("declaration-ignore")
def ignore_label(dataset: Dataset) -> Iterator[Finding]:
    """nnU-Net's "ignore" label is a plain number, one above the highest class.

    nnU-Net asserts both. Only the lower-case key counts: "Ignore" is trained as a class like any other.

    Fix: Give it the value that the finding names, in dataset.json and in the masks.
    """
    declaration = _with_labels(dataset)
    written, expected = declaration.entries["labels"], max(_class_values(declaration), default=0) + 1
    near = [name for name in declaration.labels if name != "ignore" and name.strip().lower() in ("ignore", "ignored")]
    if "ignore" not in written and not near:
        raise Skip("no ignore label is declared")
    for name in near:
        message = f'"{name}" would be trained as a class; only "ignore" marks voxels to leave out'
        renamed = {"ignore" if key == name else key: value for key, value in written.items()}
        repair = repairs.SetEntries({"labels": renamed}) if len(renamed) == len(written) else None
        yield Finding(
            message, declaration.path, fix=f'Rename "{name}" to "ignore".', severity=Severity.WARNING, repair=repair
        )
    if "ignore" in declaration.labels and "ignore" in written:
        if type(written["ignore"]) is not int:
            message = f'"ignore" is {as_json(written["ignore"], 40)}; expected the plain number {expected}'
            held = declaration.labels["ignore"]  # the masks hold it, so it changes only together with them
            repair = repairs.SetEntries({"labels": {**written, "ignore": held[0]}}, level="safe")
            fix = f'Write "ignore": {expected}, and give it that value in the masks.'
            yield Finding(message, declaration.path, fix=fix, repair=None if held[1:] else repair)
        elif written["ignore"] != expected:
            classes = sorted({0, *_class_values(declaration)} - {written["ignore"]})
            order = [*classes, written["ignore"]] if written["ignore"] else []
            moves = _mapping(order)
            yield Finding(
                f'"ignore" is {written["ignore"]}; expected {expected}, one above the highest class',
                declaration.path,
                fix=f"Map {moves} in the masks and in dataset.json." if moves else f'Write "ignore": {expected}.',
                repair=renumbering(order, dataset) if written["ignore"] not in _class_values(declaration) else None,
            )


@dataset_check("declaration-regions")
def regions(dataset: Dataset) -> Iterator[Finding]:
    """regions_class_order paints the regions back into the label map that they were made from.

    nnU-Net paints each region with its entry, in the order of the JSON, later over earlier. Training runs whatever the
    order, and the exported masks then have classes swapped or painted over. Sorting the keys is the usual cause.

    Fix: Write the widest region first, and give each the value that it alone adds.
    """
    declaration = _with_labels(dataset)
    if all(len(held) == 1 for held in declaration.labels.values()):
        raise Skip("no regions are declared")
    named = {name: set(held) for name, held in declaration.labels.items() if name != "ignore" and set(held) != {0}}
    order, repair = declaration.entries.get("regions_class_order"), _region_repair(declaration, named)
    if not isinstance(order, list) or len(order) != len(named) or not all(type(value) is int for value in order):
        found = "missing" if order is None else as_json(order, 80)
        message = f"regions_class_order is {found}; expected a number for each of the {len(named)} regions"
        yield Finding(message, declaration.path, repair=repair)
        return
    painter = {value: name for name, held in named.items() for value in held}
    painted = dict(zip(named, order, strict=True))
    if hidden := [name for name in named if name not in painter.values()]:
        message = f"the region {listed(hidden)} is wholly painted over by later ones, and would never be exported"
        yield Finding(message, declaration.path, repair=repair)
    # Values that no region tells apart have to come out as one; it only matters that it is one of them.
    elif wrong := [
        f"{v} as {painted[name]}" for v, name in sorted(painter.items()) if painter.get(painted[name]) != name
    ]:
        message = f"regions_class_order {as_json(order)} would export {listed(wrong)}; each is expected to stay itself"
        yield Finding(message, declaration.path, repair=repair, severity=Severity.WARNING)


def _region_repair(declaration: Declaration, named: dict[str, set[int]]) -> repairs.Repair:
    widest_first = sorted(named, key=lambda name: -len(named[name]))
    painter = {value: name for name in widest_first for value in named[name]}
    order = [min([v for v in named[name] if painter[v] == name] or named[name]) for name in widest_first]
    written = {name: list(held) if len(held) > 1 else held[0] for name, held in declaration.labels.items()}
    labels = {"background": 0, **{name: written[name] for name in (*widest_first, "ignore") if name in written}}
    return repairs.SetEntries({"labels": labels, "regions_class_order": order})
