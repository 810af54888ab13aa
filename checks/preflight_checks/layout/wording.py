"""Phrases that the checks on names share."""

import json
import shlex

from preflight import Gap, Severity


def argument(path: str) -> str:
    """A path as a shell command can take it, even one that starts like an option."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def rename(old: str, new: str) -> str:
    return f"mv {argument(old)} {argument(new)}"


def as_json(value: object, most: int = 400) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return text if len(text) <= most else f"{text[:most]} ..."


def severity_of(gap: Gap) -> Severity:
    return Severity.ERROR if gap.certain else Severity.WARNING
