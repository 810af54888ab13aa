"""Tell the format of files whose names do not give it, as scanners export them."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping

from preflight.layouts.common import names
from preflight.model.plugin import Format
from preflight.reading.storage import Storage

_HEAD_BYTES = 132
_KNOWN_ENDINGS = (".json", ".txt", ".csv", ".tsv", ".xml", ".yaml", ".yml", ".md", ".html", ".py", ".pyc", ".log")


def by_content(
    root: str, by_name: Mapping[str, Format | None], formats: Iterable[Format], storage: Storage
) -> dict[str, Format]:
    """For the names without a format. A file that is named like recognised ones beside it is a damaged one."""
    tests = [(format, format.recognises) for format in formats if format.recognises]
    unknown = [name for name, format in by_name.items() if not format and not name.lower().endswith(_KNOWN_ENDINGS)]
    unknown = [name for name in unknown if tests and not names.is_hidden(name)]
    heads = dict(zip(unknown, storage.map(_head, [os.path.join(root, name) for name in unknown]), strict=True))
    found = {name: format for name, head in heads.items() for format, fits in tests if head and fits(head)}
    rest = [name for name in unknown if name not in found] if found else []
    usual = Counter((_kind_of_name(name), format) for name, format in found.items()) if rest else Counter()
    for name in rest:
        for format, _ in tests:
            if usual[_kind_of_name(name), format] > 1:
                found[name] = format
    return found


def _kind_of_name(path: str) -> tuple[str, str]:
    return names.parent(path), names.outline(names.base(path))


def _head(path: str) -> bytes:
    try:
        if os.path.isfile(path):  # opening a pipe would wait for ever
            with open(path, "rb", buffering=0) as file:
                return file.read(_HEAD_BYTES)
    except OSError:
        pass
    return b""
