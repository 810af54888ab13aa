"""The items of a manifest that lists files, and how MONAI's and the Decathlon's JSON give them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from json import dumps
from typing import Any

from preflight.layouts.common import names
from preflight.layouts.common.columns import is_patient_title, role_of
from preflight.layouts.common.documents import Document, whole_number
from preflight.layouts.common.names import key_role
from preflight.layouts.common.sheets import plain_number
from preflight.layouts.common.tables import is_missing, is_no_path
from preflight.layouts.manifests.paths import is_data_path
from preflight.model.dataset import Category
from preflight.model.dataset_settings import DatasetSettings, several
from preflight.model.lists import shown
from preflight.model.manifest import LeftOut

MOST_NAMED = 20
_NEARLY_ALL = 0.75
_LONGEST_VALUE_SHOWN = 60


@dataclass(frozen=True, kw_only=True)
class Item:
    """One entry or row."""

    source: str
    section: str
    role: names.SplitRole
    place: str
    """For a message: 'line 4', 'item 2 of "training"'."""
    line: int | None = None
    images: list[str]
    labels: list[str]
    helpers: list[str]
    no_label: str | None = None
    """A clause that says what stands in place of its label's path."""
    category: Category | None = None
    patient: str | None = None
    fold: int | None = None
    keys: tuple[str, ...] = ()
    """Those under which it has its images and its label."""


def json_sections(content: object) -> dict[str, list[Any]]:
    sections = content if isinstance(content, dict) else {"training": content}
    return {section: entries for section, entries in sections.items() if isinstance(entries, list)}


def json_items(document: Document, content: object, settings: DatasetSettings) -> tuple[list[Item], list[LeftOut]]:
    """The items of every section that is named like a split, and the other entries. No items: it is no datalist."""
    items: list[Item] = []
    left_out, malformed = [], []
    for section, entries in json_sections(content).items():
        role = names.split_in(section) or (role_of(section) if "label" in section.lower() else None)
        for number, entry in enumerate(entries, 1):
            place = f'item {number} of "{section}"'
            blank = Item(
                source=document.path,
                section=section,
                role=role or "other",
                place=place,
                images=[],
                labels=[],
                helpers=[],
            )
            item = _item(blank, entry if isinstance(entry, dict) else {"image": entry}, settings)
            if role and item and (isinstance(entry, dict) or role == "test" or items):
                items.append(item)
            elif role:
                malformed.append(place)
                left_out.append(
                    LeftOut(path=document.path, key=section, line=number, reason="it names no image", kind="reported")
                )
            elif item and is_data_path(item.images[0]):
                reason, fix = (
                    "the name of its section is that of no split",
                    'Name it "training", "validation" or "test".',
                )
                left_out.append(LeftOut(path=document.path, key=section, line=number, reason=reason, fix=fix))
    if items and malformed:
        detail = f'there is no path under "image" in {shown(malformed, MOST_NAMED)}'
        document.flaw("structure", detail, 'Write each item as {"image": "a.nii.gz", "label": "b.nii.gz"}.')
    supervised = [item for item in items if item.role in ("train", "val") and item.labels]
    _note_odd_keys(document, supervised)
    _note_odd_channels(document, supervised)
    if supervised and not settings.class_column:
        items = [replace(item, category=None) if item.category else item for item in items]
    elif not supervised:
        items = [replace(item, no_label=None) if item.no_label else item for item in items]
    return items if any(item.role != "test" for item in items) or len(items) > len(malformed) else [], left_out


def _note_odd_keys(document: Document, items: Sequence[Item]) -> None:
    """The transforms look the same keys up in every item of a section."""
    counts = Counter((item.section, item.keys) for item in items)
    usual = {section: keys for (section, keys), _ in reversed(counts.most_common())}
    odd = [item for item in items if not set(item.keys).issuperset(usual[item.section])]
    for item in odd[:MOST_NAMED]:
        found, expected = (", ".join(f'"{key}"' for key in keys) for keys in (item.keys, usual[item.section]))
        detail = f"a key is missing in the item of {item.images[0]}: it has {found}, and the others have {expected}"
        document.flaw("structure", detail, f'Give every item of "{item.section}" the keys {expected}.')


def _note_odd_channels(document: Document, items: Sequence[Item]) -> None:
    """Items that list another number of files under one key than nearly all others cannot be batched with them."""
    counts = Counter(len(item.images) for item in items)
    if len(counts) < 2:
        return
    usual, count = counts.most_common(1)[0]
    keys = next(item.keys for item in items if len(item.images) == usual)
    odd = [item for item in items if len(item.images) != usual and item.keys == keys]
    for item in odd[:MOST_NAMED] if count >= _NEARLY_ALL * len(items) else ():
        detail = f"the number of channel files in the item of {item.images[0]} is {len(item.images)}; expected {usual}"
        document.flaw("structure", detail, "List the same channels, in one order, in every item.")


def _item(blank: Item, entry: Mapping[str, Any], settings: DatasetSettings) -> Item | None:
    paths = {key: found for key, value in entry.items() if (found := _paths(value))}
    if isinstance(image := entry.get("image"), str) and not is_no_path(image.strip()):  # it may be a folder of DICOM
        paths["image"] = [image]
    targets = sorted((key for key in entry if key_role(key) == "label"), key=lambda k: (names.label_rank(k), len(k)))
    targets = [settings.label_key] if settings.label_key in entry and settings.label_key else targets
    label_keys = [key for key in targets if key in paths]
    others = [key for key in paths if key not in label_keys]
    image_keys = [key for key in several(settings.image_key) if key in paths] or [
        key for key in others if key_role(key) == "image"
    ]
    if not image_keys and "image" not in entry:
        image_keys = [key for key in others if not key_role(key)]
    if not image_keys:
        return None
    unfilled = targets[0] if targets and not label_keys else None
    class_key = settings.class_column if settings.class_column in entry else unfilled
    class_key = None if any("box" in key.lower() for key in entry) else class_key
    patient_key = settings.patient_column or next(filter(is_patient_title, entry), "")
    patient, split = (_text(entry.get(key or "")) for key in (patient_key, settings.split_column))
    return replace(
        blank,
        section=split if role_of(split) else blank.section,
        role=role_of(split) or blank.role,
        images=_joined(paths, image_keys),
        labels=_joined(paths, label_keys[:1]),
        helpers=_joined(paths, label_keys[1:]),
        no_label=unfilled and f'{blank.place} has {_written(entry[unfilled])} under "{unfilled}"',
        category=_category(blank, entry[class_key]) if class_key else None,
        patient=None if is_missing(patient) else patient,
        fold=whole_number(entry.get(settings.split_column or "fold")),
        keys=(*sorted(image_keys), *label_keys[:1]),
    )


def _category(item: Item, value: object) -> Category | None:
    """A list of 0 and 1 marks the classes by their place."""
    values = value if isinstance(value, list) else [value]
    if any(isinstance(part, list | dict) for part in values):
        return None
    texts = list(map(_text, values))
    if any(map(is_missing, texts)):
        return Category(names=(), source=item.source, missing=_written(value))
    if len(texts) > 1 and {"0", "1"}.issuperset(texts):
        texts = [str(index) for index, text in enumerate(texts) if text == "1"]
    return Category(names=tuple(dict.fromkeys(texts)), source=item.source)


def _text(value: object) -> str:
    return "" if value is None else plain_number(str(int(value) if isinstance(value, bool) else value).strip())


def _written(value: object) -> str:
    return dumps(value, ensure_ascii=False)[:_LONGEST_VALUE_SHOWN]


def _joined(paths: Mapping[str, list[str]], keys: Iterable[str]) -> list[str]:
    return [path for key in keys for path in paths[key]]


def _paths(value: object) -> list[str]:
    """The paths in a value, as opposed to a class or an id."""
    texts: list[Any] = value if isinstance(value, list) else [value]
    is_path = (isinstance(text, str) and _is_path(text.strip()) for text in texts)
    return texts if all(is_path) else []


def _is_path(text: str) -> bool:
    """N/A and a date have a slash too."""
    return bool(names.ending(text)) or ("/" in text and not is_missing(text) and any(map(str.isalpha, text)))
