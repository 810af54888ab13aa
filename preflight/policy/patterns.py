"""Match paths of a dataset against the patterns of `exclude` and of waivers."""

import re
from collections.abc import Iterable

from preflight.model.text import composed

_WILDCARD = re.compile(r"(\*\*+/|\*\*+|\*|\?|\[!?[^\]/!][^\]/]*\])")
_MEANINGS = {"*": "[^/]*", "?": "[^/]"}


class PathPatterns:
    """As in .gitignore: a bare name matches at any depth, a path from the root, and a folder all that it holds."""

    def __init__(self, patterns: Iterable[str]) -> None:
        # Each pattern is also taken literally, which serves names with brackets and keeps long lists of files quick.
        self._paths: set[str] = set()
        self._names: set[str] = set()
        expressions = []
        for pattern in map(composed, patterns):
            pattern = pattern.replace("\\", "/").rstrip("/")
            anchored = "/" in pattern
            (self._paths if anchored else self._names).add(pattern.removeprefix("./"))
            pattern = pattern.removeprefix("./").lstrip("/")
            if anchored:
                self._paths.add(pattern)
            if _WILDCARD.search(pattern):
                expressions.append(("" if anchored else "(?:.*/)?") + _translate(pattern))
        self._wild = re.compile(f"(?:{'|'.join(expressions)})(?:/|\\Z)", re.DOTALL) if expressions else None

    def match(self, path: str) -> bool:
        path = composed(path)
        if self._names and not self._names.isdisjoint(path.split("/")):
            return True
        if self._wild and self._wild.match(path):
            return True
        while self._paths and path:
            if path in self._paths:
                return True
            path = path.rpartition("/")[0]
        return False


def _translate(pattern: str) -> str:
    pieces = _WILDCARD.split(pattern)
    return "".join(_wildcard(piece) if n % 2 else re.escape(piece) for n, piece in enumerate(pieces))


def _wildcard(piece: str) -> str:
    if piece.startswith("**"):
        return "(?:.*/)?" if piece.endswith("/") else ".*"
    if piece in _MEANINGS:
        return _MEANINGS[piece]
    negated = piece[1] == "!"
    members = re.escape(piece[1 + negated : -1])
    ranges = re.sub(r"(\w)\\-(\w)", lambda ends: f"{ends[1]}-{ends[2]}" if ends[1] <= ends[2] else ends[0], members)
    return f"[^/{ranges}]" if negated else f"[{ranges}]"
