import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A wrong call: a bad flag or config, an unknown check, a path that does not exist."""


class StorageError(OSError):
    """The mount that holds the data is dead or stalled, so nothing can be said about its files."""

    def __init__(self, cause: str, slow: bool = False) -> None:
        super().__init__(cause)
        self.slow = slow

    def __str__(self) -> str:
        advice = "or allow slow storage more time with --timeout" if self.slow else "and mount it again if it is dead"
        return f"{self.args[0]}. Check the mount, {advice}."


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; empty where none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def describe(error: BaseException) -> str:
    """An exception on one line."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
