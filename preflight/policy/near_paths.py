"""Say why the path of a waiver matches no finding."""

import difflib
import heapq
from collections.abc import Collection, Sequence

from preflight.model.report import ReportedFinding
from preflight.policy.patterns import PathPatterns

_ALIKE = 0.8  # difflib's similarity: a few letters of a path
_MOST_COMPARED = 200


def near_miss(
    pattern: str, own: Sequence[ReportedFinding], others: Sequence[ReportedFinding], files: Collection[str]
) -> str:
    """A sentence, or nothing. `own` are the findings of the waiver's checks that no waiver covers.

    A path that exists is not mistyped, so its neighbour is never suggested: that would waive another case.
    """
    matches = PathPatterns([pattern]).match
    faulty = list(dict.fromkeys(path for finding in own for path in finding.files))
    if pattern in files or any(map(matches, files)):
        checks = dict.fromkeys(finding.check for finding in others if any(map(matches, finding.files)))
        return f"{pattern} has a finding of {' and '.join(checks)} instead." if checks else ""
    nearest = _nearest(pattern, faulty)
    return f"{pattern} matches no file." + (f" Did you mean {nearest}?" if nearest else "")


def _nearest(pattern: str, paths: Sequence[str]) -> str | None:
    """First what differs only in letter case, the folders in front or the ending; then in a few letters."""
    parts = pattern.replace("\\", "/").strip("/").lower().split("/")
    lowered = {path.lower(): path for path in reversed(paths)}
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    for looser in (*(tail if "**" in tail else f"**/{tail}" for tail in tails), f"{parts[-1].partition('.')[0]}[._]*"):
        if any(letter.isalnum() for letter in looser.partition(".")[0]):  # "*.nii" fits anything
            matches = PathPatterns([looser]).match
            if found := next((path for path in paths if matches(path.lower())), None):
                return found
    matcher = difflib.SequenceMatcher(b=tails[0])

    def likeness(path: str) -> float:
        matcher.set_seq1(path)
        return matcher.quick_ratio()

    close = difflib.get_close_matches(tails[0], heapq.nlargest(_MOST_COMPARED, lowered, likeness), 1, _ALIKE)
    return lowered[close[0]] if close else None
