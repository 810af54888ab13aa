"""What the page needs to turn the reader's marks into waivers and a `preflight fix` command."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple, TypedDict

import xxhash

from preflight.model.finding import Severity
from preflight.model.repairable import level_of
from preflight.model.report import Outcome, ReportedFinding
from preflight.model.text import encodable
from preflight.reports.escaping import plain
from preflight.reports.html.addresses import Addresses
from preflight.reports.repairs import fix_command

_CONFIG = "preflight.toml"


class Choice(NamedTuple):
    address: str
    check: str
    level: str
    """Of its repair; empty where it has none."""
    patterns: list[str]
    """Those of a waiver that covers it."""


class Decisions(TypedDict):
    findings: list[Choice]
    storage: str
    """The name under which the browser keeps this dataset's marks."""
    config: str
    table: str
    command: str
    command_with_waivers: str


def contents(outcome: Outcome, listed: Iterable[ReportedFinding], addresses: Addresses) -> Decisions:
    report = outcome.report
    config = report.facts.get("policy", {}).get("config")
    arguments = _fix_arguments(outcome)
    with_config = [*(one for one in arguments if one != "--no-config"), "--config", _CONFIG]
    subject = outcome.dataset.root if outcome.dataset else report.summary.name
    return Decisions(
        findings=[
            Choice(
                addresses.finding(one),
                one.check,
                level_of(one.repairs) if one.repairs else "",
                _patterns(one, addresses),
            )
            for one in listed
            if one.severity is not Severity.INFO or one.repairs
        ],
        storage=f"preflight-{xxhash.xxh64_hexdigest(ascii((report.command, subject)).encode())}",
        config=plain(config or _CONFIG),
        table="tool.preflight.waivers" if PurePath(config or "").name == "pyproject.toml" else "waivers",
        command=fix_command(arguments),
        command_with_waivers=fix_command(arguments if config else with_config),
    )


def _fix_arguments(outcome: Outcome) -> list[str]:
    if outcome.fix_arguments or not outcome.dataset:
        return list(outcome.fix_arguments or ())
    root = PurePath(outcome.dataset.root)
    return [str(root), str(root.parent / "fixed" / root.name)]


def _patterns(finding: ReportedFinding, addresses: Addresses) -> list[str]:
    """One file speaks for its case. Each pattern matches that one file, whatever its name holds."""
    by_case = {addresses.case_of_file(path) or path: path for path in reversed(finding.files)}
    escaped = (re.sub(r"[*?[]", r"[\g<0>]", encodable(path)).replace("\\", "?") for path in by_case.values())
    return sorted(path if "/" in path else f"./{path}" for path in escaped)
