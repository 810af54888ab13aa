"""One self-contained page. All but the case table is drawn here, so that it reads without scripts too."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from preflight.model.report import Outcome
from preflight.reports import Style, wording
from preflight.reports.escaping import clipped, plain, plain_lines
from preflight.reports.groups import by_check, by_fix, case_rows
from preflight.reports.html import gallery, overview, table

_ASSETS = Path(__file__).with_name("assets")
_PAGE_BYTES = 9_500_000
_FINDINGS_LISTED = 1200
"""Over all checks. The case table leads to the rest."""


def render(outcome: Outcome, style: Style) -> str:
    report = outcome.report
    rows = case_rows(outcome)
    groups = by_check(report.findings)
    script = _asset("page.js")
    context = {
        "report": report,
        "groups": groups,
        "listed": None if style.verbose else max(10, min(200, _FINDINGS_LISTED // max(1, len(groups)))),
        "rows": rows,
        "overview": overview.describe(outcome.dataset, rows) if outcome.dataset and rows else None,
        "table": table.contents(rows),
        "panels": overview.panels(report.facts),
        "css": Markup(_asset("page.css")),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    template = _environment().get_template("page.html")
    page = template.render(context, gallery=gallery.arrange(rows, None, 0))
    if outcome.pictures is None:
        return page
    room = max(_PAGE_BYTES - len(page.encode()), gallery.MIN_BYTES)
    return template.render(context, gallery=gallery.arrange(rows, outcome.pictures, room))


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
    environment.filters.update(lines=_lines, data_url=gallery.data_url, number=overview.number)
    return environment


def _as_text(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _lines(text: str, names: Iterable[str] = ()) -> Markup:
    """The first line as prose, and any others, which are commands, JSON or a stack, as they stand."""
    first, *rest = plain_lines(clipped(text), names)
    return escape(first) + (Markup("<pre>{}</pre>").format("\n".join(rest)) if rest else "")
