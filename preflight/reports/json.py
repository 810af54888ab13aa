"""The JSON report: `Report`, field for field. `python -m preflight.reports.json` prints its schema."""

import re
from typing import Any

import msgspec

from preflight.model.dataset import Dataset
from preflight.model.report import SCHEMA_VERSION, Outcome, Report
from preflight.reports import Style
from preflight.reports.escaping import LOG_COMMAND, plain

# JSON allows these as they are, but a terminal acts on them: C1 controls, line separators, changes of direction.
_ACTIVE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def render(outcome: Outcome, style: Style) -> str:
    try:
        encoded = msgspec.json.encode(outcome.report)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(_encodable(msgspec.to_builtins(outcome.report)))
    text = msgspec.json.format(encoded).decode()
    if outcome.dataset and outcome.dataset.cases:
        text = text.removesuffix("null\n}") + _profile(outcome.dataset) + "\n}"
    return LOG_COMMAND.sub(_escape, _ACTIVE.sub(_escape, text)) + "\n"


def _profile(dataset: Dataset) -> str:
    """With a line for each case, where indenting would take hundreds."""
    from preflight.measure.profile import profile_of

    profile = profile_of(dataset, to_save=True)
    head = msgspec.json.encode(msgspec.structs.replace(profile, cases=())).removesuffix(b"}")
    return (head + b',"cases":[\n    ' + b",\n    ".join(map(msgspec.json.encode, profile.cases)) + b"\n  ]}").decode()


def _escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def _encodable(value: object) -> object:
    """Spell out the bytes of names that are not UTF-8, wherever they stand."""
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", lambda match: plain(match[0]), value)
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list | tuple) else value


def schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(Report)["$defs"]
    report = definitions.pop("Report")
    report["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **report,
        "title": "preflight report",
        "description": "What --format json prints. Fields may be added without a new schema_version.",
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(msgspec.json.format(msgspec.json.encode(schema())).decode())
