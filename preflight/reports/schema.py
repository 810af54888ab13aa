"""The JSON report's schema. `python -m preflight.reports.schema > docs/report.schema.json` publishes it."""

from typing import Any

import msgspec

from preflight.model.report import SCHEMA_VERSION, Report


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
