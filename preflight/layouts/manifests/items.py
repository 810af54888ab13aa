"""The items of a manifest that lists files: MONAI's and the Decathlon's JSON, or a table with a column a role."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from preflight.layouts.common import names
from preflight.layouts.common.documents import Document, whole_number
from preflight.layouts.common.names import SPLIT_COLUMNS, key_role

_MOST_NAMED = 20
_NEARLY_ALL = 0.75


@dataclass(frozen=True)
class Item:
    """One entry, with its paths as they are written."""

    section: str
    images: list[str]
    labels: list[str]
    helpers: list[str]
    classified: bool = False
    fold: int | None = None
    keys: tuple[str, ...] = ()
    """Those under which it has its images and its label."""

    @property
    def role(self) -> names.SplitRole:
        return names.split_role(names.words(self.section)) or "other"


def json_items(document: Document, content: object) -> list[Item]:
    """The items of every section that is named like a split. Empty where the content is no datalist."""
    sections = content if isinstance(content, dict) else {"training": content}
    items: list[Item] = []
    malformed = []
    for section, entries in sections.items():
        role = names.split_role(names.words(section))
        for number, entry in enumerate(entries if role and isinstance(entries, list) else (), 1):
            item = _item(section, entry if isinstance(entry, dict) else {"image": entry})
            if item and (isinstance(entry, dict) or role == "test" or items):
                items.append(item)
            else:
                malformed.append(f'item {number} of "{section}"')
    if items and malformed:
        more = f", nor have {len(malformed) - 1:,} more" if len(malformed) > 1 else ""
        detail = f'{malformed[0]} has no path under "image"{more}'
        document.flaw("structure", detail, 'Write each item as {"image": "a.nii.gz", "label": "b.nii.gz"}.')
    supervised = [item for item in items if item.role in ("train", "val") and item.labels]
    _note_odd_keys(document, supervised)
    _note_odd_channels(document, supervised)
    return items if any(item.role != "test" for item in items) or len(items) > len(malformed) else []


def _note_odd_keys(document: Document, items: Sequence[Item]) -> None:
    """The transforms look the same keys up in every item of a section."""
    counts = Counter((item.section, item.keys) for item in items)
    usual = {section: keys for (section, keys), _ in reversed(counts.most_common())}
    odd = [item for item in items if not set(item.keys).issuperset(usual[item.section])]
    for item in odd[:_MOST_NAMED]:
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
    for item in odd[:_MOST_NAMED] if count >= _NEARLY_ALL * len(items) else ():
        detail = f"the number of channel files in the item of {item.images[0]} is {len(item.images)}; expected {usual}"
        document.flaw("structure", detail, "List the same channels, in one order, in every item.")


def table_items(document: Document) -> list[Item]:
    rows = document.rows()
    first = next((n for n, row in enumerate(rows) if any(names.ending(cell) for cell in row) and n), len(rows))
    header = [title.lower() for title in rows[first - 1]] if rows else []
    records = (dict(zip(header, row, strict=False)) for row in rows[first:] if 2 * len(row) >= len(header))
    found = (_item(next((record[c] for c in SPLIT_COLUMNS if record.get(c)), "training"), record) for record in records)
    return [item for item in found if item]


def _item(section: str, entry: Mapping[str, Any]) -> Item | None:
    paths = {key: found for key, value in entry.items() if (found := _paths(value))}
    if isinstance(entry.get("image"), str) and entry["image"]:  # it may be a folder of DICOM
        paths["image"] = [entry["image"]]
    label_keys = sorted((key for key in paths if key_role(key) == "label"), key=lambda k: (names.label_rank(k), len(k)))
    image_keys = [key for key in paths if key_role(key) == "image"] or [key for key in paths if not key_role(key)]
    if not image_keys:
        return None
    return Item(
        section,
        _joined(paths, image_keys),
        _joined(paths, label_keys[:1]),
        _joined(paths, label_keys[1:]),
        classified=not label_keys and any(key_role(key) == "label" and entry[key] not in (None, "") for key in entry),
        fold=whole_number(entry.get("fold")),
        keys=(*sorted(image_keys), *label_keys[:1]),
    )


def _joined(paths: Mapping[str, list[str]], keys: Iterable[str]) -> list[str]:
    return [path for key in keys for path in paths[key]]


def _paths(value: object) -> list[str]:
    """The paths in a value, as opposed to a class or an id."""
    texts: list[Any] = value if isinstance(value, list) else [value]
    is_path = (isinstance(text, str) and ("/" in text or names.ending(text.strip())) for text in texts)
    return texts if all(is_path) else []
