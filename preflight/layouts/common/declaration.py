"""Read what a dataset.json declares, however it is written. The checks judge how it is written."""

from typing import Any

from preflight.layouts.common.documents import Document, whole_number
from preflight.model.manifest import Declaration


def read_declaration(document: Document) -> Declaration | None:
    entries = document.mapping()
    return None if entries is None else declaration_of(document.path, entries)


def declaration_of(path: str, entries: dict[str, Any]) -> Declaration:
    written = entries.get("labels")
    written = written if isinstance(written, dict) else {}
    has_names = any(isinstance(value, str) and whole_number(value) is None for value in written.values())
    inverted = has_names and all(whole_number(key) is not None for key in written)
    if inverted:
        labels: dict[str, tuple[int, ...]] = {}
        for value, name in written.items():
            labels[f"{name} {value}" if str(name) in labels else str(name)] = (int(value),)
    else:
        labels = {str(name): values for name, value in written.items() if (values := _values(value))}
    return Declaration(path=path, entries=entries, labels=labels, inverted=inverted)


def declared_classes(declaration: Declaration | None) -> dict[str, Any]:
    """The Dataset fields that follow from the labels. Labels that are partly unreadable declare nothing."""
    if not declaration or not declaration.labels or len(declaration.labels) < len(declaration.entries["labels"]):
        return {}
    classes = {0: "background"}
    # A value takes its name from the narrowest region that holds it.
    for name, values in sorted(declaration.labels.items(), key=lambda label: -len(label[1])):
        classes.update(dict.fromkeys(values, name))
    ignore = declaration.labels.get("ignore")
    return {
        "classes": dict(sorted(classes.items())),
        "classes_source": declaration.path,
        "ignore_label": ignore[0] if ignore else None,
    }


def declared_channels(declaration: Declaration | None) -> tuple[str, ...]:
    """The channel names, in the order of their numbers."""
    entries = declaration.entries if declaration else {}
    written = entries.get("channel_names") or entries.get("modality") or entries.get("modalities")
    if isinstance(written, list):
        return tuple(map(str, written))
    if not isinstance(written, dict):
        return ()
    if all(whole_number(name) is None and whole_number(number) is not None for name, number in written.items()):
        written = {number: name for name, number in written.items()}  # the wrong way round, as labels are written
    return tuple(str(written[key]) for key in sorted(written, key=lambda key: whole_number(key) or 0))


def _values(value: object) -> tuple[int, ...]:
    found = [whole_number(item) for item in (value if isinstance(value, list) else [value])]
    return () if None in found else tuple(number for number in found if number is not None)
