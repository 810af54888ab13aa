"""Find the files that a manifest's paths mean."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from preflight.formats import BUILT_IN_FORMATS
from preflight.layouts.common import disk, names
from preflight.layouts.common.documents import Document, file_names
from preflight.layouts.common.draft import normalised
from preflight.model.lists import thinned
from preflight.model.plugin import Folder

SAMPLE = 16

_DATA_ENDINGS = (*(e for known in BUILT_IN_FORMATS for e in known.extensions if e != ".pkl"), ".mnc", ".mgz")
_ABSOLUTE = re.compile(r"/|[a-zA-Z]:/")
_MOST_FOLDERS_TRIED = 64
_MOST_PARTS = 12
_CAUSES = {
    "backslash": ("has backslashes, which separate folders only on Windows", "Write the paths with forward slashes"),
    "absolute": ("is an absolute path of another machine", "Write the paths from the manifest's folder"),
}


def is_data_path(text: str) -> bool:
    """Whether a text ends like an image file, and is no web address."""
    return text.lower().endswith(_DATA_ENDINGS) and "://" not in text and "\n" not in text


class Locator:
    """Finds files although their paths were written on another machine, and remembers where it had to."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._repaired: dict[tuple[Document, str], list[tuple[str, str, str, int | None]]] = defaultdict(list)
        given = folder.settings.base_dir
        given = given and disk.absolute(given if disk.is_folder(given) else folder.root / given)
        self.default = given or ""

    def start(self, paths: Sequence[str], title: str | None = None) -> str | None:
        """The folder from which paths start: the manifest's own, the one above, or for a column one further down."""
        sample = thinned(paths, SAMPLE)
        for start in [self.default] if self.default else ["", ".."]:
            if any(self._find(start, path) for path in sample):
                return start
        relative = [path for path in sample if not _ABSOLUTE.match(path)] if title is not None else []
        homes = islice(self._folders_below(), _MOST_FOLDERS_TRIED) if relative else ()
        hits = {home: sum(bool(self._find(home, path)) for path in relative) for home in homes}
        role = "label" if names.key_role(title or "") == "label" else "image"

        def merit(home: str) -> tuple[bool, bool, bool, bool, int]:
            name = names.base(home)
            own = names.folder_role(name)
            return (
                2 * hits[home] > len(relative),
                name.lower() == (title or "").lower(),
                own == role,
                not own,
                hits[home],
            )

        return max(filter(hits.get, hits), key=merit, default=None)

    def peek(self, start: str, written: str) -> str:
        found = self._find(start, written)
        return found[0] if found else normalised(self._folder, start, written)

    def resolve(self, start: str, written: str, document: Document, place: str, line: int | None) -> str:
        """In the form that `folder.files` goes by."""
        path, cause = self._find(start, written) or (normalised(self._folder, start, written), None)
        if cause:
            self._repaired[document, cause].append((written, path, place, line))
        return path

    def report(self) -> None:
        """One flaw for each document and cause. A table that preflight found by itself may not be in use."""
        named = self._folder.target is not None
        for (document, cause), [(written, meant, place, line), *others] in self._repaired.items():
            what, remedy = _CAUSES[cause]
            detail = f"the path {written} in {place} {what}" + (f"; likewise {len(others):,} more" if others else "")
            document.flaw("structure", detail, f"{remedy}, as in {meant}.", line=line, binding=named)

    def _find(self, start: str, written: str) -> tuple[str, str | None] | None:
        for spelling, cause in _spellings(written):
            path = normalised(self._folder, start, spelling)
            if path in self._folder.files or disk.has_entry(self._folder.root / path):
                return path, cause
        return None

    def _folders_below(self) -> Iterator[str]:
        level = [self.default]
        for _ in range(2):
            inner = (names.join(home, name) for home in level for name in file_names(self._folder.root / home))
            visible = (path for path in inner if not names.is_hidden(path) and not is_data_path(path))
            level = list(
                islice((path for path in visible if disk.is_folder(self._folder.root / path)), _MOST_FOLDERS_TRIED)
            )
            yield from level


def _spellings(written: str) -> Iterator[tuple[str, str | None]]:
    yield written, None
    forward = written.replace("\\", "/")
    if not _ABSOLUTE.match(forward):
        yield from [(forward, "backslash")] if forward != written else ()
    elif not disk.is_folder(names.parent(forward) or "/"):
        parts = [part for part in forward.split("/")[1:] if part][-_MOST_PARTS:]
        yield from (("/".join(parts[start:]), "absolute") for start in range(len(parts)))
    elif forward != written:
        yield forward, "backslash"
