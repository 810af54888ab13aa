"""Match paths of a dataset against the patterns of `exclude` and of waivers."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from preflight.model.errors import UsageError
from preflight.model.text import composed

_WILDCARD = re.compile(r"(\*\*+/|\*\*+|\*|\?|\[!?[^\]/!][^\]/]*\])")
_MOST_DOUBLE_STARS = 8  # each doubles the patterns that stand for one


class PathPatterns:
    """As in .gitignore: a bare name matches at any depth, a path from the root, and a folder all that it holds."""

    def __init__(self, patterns: Iterable[str]) -> None:
        # Each pattern is also taken literally, which serves names with brackets and keeps long lists of files quick.
        self._paths: set[str] = set()
        self._names: set[str] = set()
        wild: list[str] = []
        for pattern in map(composed, patterns):
            pattern = pattern.replace("\\", "/").rstrip("/")
            anchored = "/" in pattern
            (self._paths if anchored else self._names).add(pattern.removeprefix("./"))
            pattern = pattern.removeprefix("./").lstrip("/")
            if anchored:
                self._paths.add(pattern)
            if _WILDCARD.search(pattern):
                wild += (("/" if anchored else "**/") + line for line in _in_git_syntax(pattern))
        self._wild = _compile(wild) if wild else None

    def match(self, path: str) -> bool:
        path = composed(path)
        if self._names and not self._names.isdisjoint(path.split("/")):
            return True
        if self._wild and self._wild.match(f"{path}/"):
            return True
        while self._paths and path:
            if path in self._paths:
                return True
            path = path.rpartition("/")[0]
        return False


def _compile(lines: list[str]) -> re.Pattern[str]:
    """One expression for all, which is much quicker than trying each."""
    from pathspec import GitIgnoreSpec

    joined = "|".join(line.regex.pattern for line in GitIgnoreSpec.from_lines(lines).patterns if line.regex)
    # Group names would repeat, and pathspec lets a set such as [!0-9] match a slash.
    return re.compile(re.sub(r"(?<!\\)\(\?P<\w+>", "(?:", joined).replace("[^\0", "[^/"), re.DOTALL)


def _in_git_syntax(pattern: str) -> Iterator[str]:
    """Lines that together mean the same. Here `**` crosses folders wherever it stands, and nothing is an escape."""
    if len(re.findall(r"\*\*+", pattern)) > _MOST_DOUBLE_STARS:
        raise UsageError(f"the pattern {pattern!r} has more than the limit of {_MOST_DOUBLE_STARS} times **")
    pieces = enumerate(_WILDCARD.split(pattern))
    spellings = (_wildcard(piece) if n % 2 else [re.sub(r"[\[\s]", "[\0\\g<0>]", piece)] for n, piece in pieces)
    return map("".join, product(*spellings))


def _wildcard(piece: str) -> list[str]:
    if piece.startswith("**"):
        return ["", "*/**/"] if piece.endswith("/") else ["*", "*/**/*"]
    if not piece.startswith("["):
        return [piece]
    negation = "!" if piece[1] == "!" else ""
    members = piece[1 + len(negation) : -1]
    ranges = [ends for ends in re.findall(r"\w-\w", members) if ends[0] <= ends[2]]
    singles = re.sub(r"\w-\w", lambda ends: "" if ends[0] in ranges else ends[0], members)
    # No name holds a NUL. In front, it keeps a ^ from meaning "not". A hyphen is itself only at the end.
    return [f"[{negation}\0{''.join(ranges)}{''.join(sorted(set(singles) - {'-'}))}{'-' * ('-' in singles)}]"]
