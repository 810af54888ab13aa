"""Group, vote on and show lists of things."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> defaultdict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def thinned(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """At most so many, at equal steps."""
    return items[:: len(items) // most + 1]


def majority(votes: Sequence[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


def shown(texts: Iterable[str], most: int = 8) -> str:
    every = list(texts)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")
