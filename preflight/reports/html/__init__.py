"""One self-contained page. Findings, plots and the first flagged cases read without scripts too."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup, escape

from preflight.model.report import Outcome
from preflight.reports import Style, wording
from preflight.reports.escaping import LOG_COMMAND, clipped, plain, plain_lines
from preflight.reports.groups import FindingGroup, by_check, by_fix, case_rows
from preflight.reports.html import decisions, gallery, machine, overview, table
from preflight.reports.html.addresses import Addresses

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("shared.js", "cases.js", "viewer.js", "decisions.js", "page.js")
_PAGE_BYTES = 24_500_000
_LEAST_PICTURE_BYTES = 3_000_000
"""Even a dataset whose findings and table fill the page gets some pictures."""
_FINDINGS_LISTED = 20_000
_SHOWN_AT_FIRST = 5


def render(outcome: Outcome, style: Style) -> str:
    report, dataset, environment = outcome.report, outcome.dataset, _environment()
    rows, groups = case_rows(outcome), by_check(report.findings)
    addresses = Addresses(report, rows)
    most = None if style.verbose else _most_of_a_check(groups)
    parts = [(group, *group.split(_SHOWN_AT_FIRST, most)) for group in groups]
    listed = [finding for _, first, rest in parts for finding in (*first, *rest)]
    summed_up = overview.describe(dataset, rows) if dataset and rows else None
    cases = dataset and summed_up and table.contents(dataset, rows, summed_up, addresses, set(map(id, listed)))
    choices = decisions.contents(outcome, listed, addresses)
    script = "".join(map(_asset, _SCRIPTS))
    context = {
        "report": report,
        "parts": parts,
        "most": most,
        "rows": rows,
        "addresses": addresses,
        "overview": summed_up,
        "table": cases,
        "can_decide": bool(choices["findings"]),
        "panels": machine.panels(report.facts),
        "css": Markup(_asset("page.css")),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    data = htmlsafe_json_dumps({"cases": cases, "decisions": choices}, separators=(",", ":"))
    data = Markup(LOG_COMMAND.sub(r"\\u0023", data))
    findings = Markup(environment.get_template("findings.html").render(context))
    pictures = None
    if outcome.pictures and rows:
        macros: Any = environment.get_template("pictures.html").module
        room = max(_PAGE_BYTES - len(data) - len(findings), _LEAST_PICTURE_BYTES)
        pictures = gallery.arrange(rows, outcome.pictures, room, macros.stored)
    return environment.get_template("page.html").render(context, data=data, findings=findings, gallery=pictures)


def _most_of_a_check(groups: Iterable[FindingGroup]) -> int:
    """What small groups leave of the page's limit goes to the large ones."""
    sizes, room = sorted((len(group.findings) for group in groups), reverse=True), _FINDINGS_LISTED
    while sizes and sizes[-1] <= room // len(sizes):
        room -= sizes.pop()
    return max(_SHOWN_AT_FIRST, room // len(sizes)) if sizes else _FINDINGS_LISTED


def embedded(outcome: Outcome) -> str:
    """The page inside a notebook, where its styles and script must not reach the rest."""
    page = escape(render(outcome, Style()))
    look = "width:100%;height:720px;border:1px solid #8884;border-radius:8px;resize:vertical"
    return f'<iframe title="preflight report" sandbox="allow-scripts" style="{look}" srcdoc="{page}"></iframe>'


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(wording=wording, by_fix=by_fix)
    environment.filters.update(lines=_lines, data_url=gallery.data_url, number=wording.figure, quoted=_quoted)
    return environment


def _as_text(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _quoted(text: str) -> str:
    return quote(plain(text), safe="")


def _lines(text: str, names: Iterable[str] = ()) -> Markup:
    """The first line as prose, and any others, which are commands, JSON or a stack, as they stand."""
    first, *rest = plain_lines(clipped(text), names)
    return escape(first) + (Markup("<pre>{}</pre>").format("\n".join(rest)) if rest else "")
