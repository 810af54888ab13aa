"""Match paths of a dataset against the patterns of `exclude` and of waivers."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from preflight.model.errors import UsageError
from preflight.model.text import composed

_STARS_IN_A_NAME = re.compile(r"(?<=[^/*])\*{2,}|\*{2,}(?=[^/*])")
_MOST_DOUBLE_STARS = 8  # each doubles the lines that stand for a pattern


class PathPatterns:
    """As in .gitignore: a bare name matches at any depth, a path from the root, and a folder all that it holds."""

    def __init__(self, patterns: Iterable[str]) -> None:
        # Each pattern is also taken literally, which serves names with brackets and keeps long lists of files quick.
        self._paths: set[str] = set()
        self._names: set[str] = set()
        self._wild: list[Callable[[str], bool]] = []
        for pattern in map(composed, patterns):
            pattern = pattern.replace("\\", "/").rstrip("/")
            anchored = "/" in pattern
            (self._paths if anchored else self._names).add(pattern.removeprefix("./"))
            pattern = pattern.removeprefix("./").lstrip("/")
            if anchored:
                self._paths.add(pattern)
            if re.search(r"[*?[]", pattern):
                from pathspec import GitIgnoreSpec

                lines = _git_lines(pattern, anchored)
                with suppress(re.error, ValueError):  # "scan [2021-01].nii" holds no valid range, so it is only a name
                    self._wild.append(GitIgnoreSpec.from_lines(lines).match_file)

    def match(self, path: str) -> bool:
        path = composed(path)
        if self._names and not self._names.isdisjoint(path.split("/")):
            return True
        # For pathspec, `**` would stop at a line break in a folder's name.
        if self._wild and any(matches(path.replace("\n", "\0") + "/") for matches in self._wild):
            return True
        while self._paths and path:
            if path in self._paths:
                return True
            path = path.rpartition("/")[0]
        return False


def _git_lines(pattern: str, anchored: bool) -> list[str]:
    """Git takes `**` inside a name, as in `a/**.nii`, for `*`. Here it crosses folders wherever it stands."""
    if pattern.count("**") > _MOST_DOUBLE_STARS:
        raise UsageError(f"the pattern {pattern!r} has more than the limit of {_MOST_DOUBLE_STARS} times **")
    first, *rest = _STARS_IN_A_NAME.split(re.sub(r"\*+$", "*", pattern))  # a folder covers all that it holds anyway
    lines = [("/" if anchored else "**/") + first]
    for piece in rest:
        lines = [line + stars + piece for line in lines for stars in ("*", "*/**/*")]
    return [f"{line}/" for line in lines]  # every path is matched as a folder, which keeps a space at the end
