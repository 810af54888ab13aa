"""Phrases that the checks on names share."""

import json

from preflight import Gap, Severity


def as_json(value: object, most: int = 400) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return text if len(text) <= most else f"{text[:most]} ..."


def severity_of(gap: Gap) -> Severity:
    return Severity.ERROR if gap.certain else Severity.WARNING
