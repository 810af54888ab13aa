"""What a run left unchecked, in the words of the verdict line."""

from collections.abc import Collection, Sequence

from preflight.model.dataset import Dataset
from preflight.policy.acceptance import Sorted
from preflight.policy.judge import Judgement


def gaps_of_skips(judgements: Sequence[Judgement]) -> list[str]:
    topics: dict[str, dict[str, None]] = {}
    for judgement in judgements:
        for reason, topic in judgement.skips:
            if topic:
                topics.setdefault(reason, {})[topic] = None
    return [f"{reason}: {', '.join(names)} not checked" for reason, names in topics.items()]


def gaps_of_policy(
    deselected: Sequence[str], excluded: Collection[str], found: Sorted, dataset: Dataset | None
) -> list[str]:
    gaps = []
    if deselected:
        gaps.append(f"deselected: {_few(deselected, 'checks')} not run")
    if excluded:
        gaps.append(f"excluded: {_few(sorted(excluded), 'paths')} not checked")
    if dataset:
        # No other check sees a file that cannot be read, so silencing its one finding silences them all.
        alarming = {path for finding in found.standing if finding.severity == "error" for path in finding.files}
        unread = [path for path, file in dataset.files.items() if not file.readable and path not in alarming]
        if unread:
            gaps.append(f"unreadable: {_few(unread, 'files')} not checked")
    return gaps


def _few(names: Sequence[str], plural: str) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{len(names):,} {plural}"
