"""The command that the page offers, read without a browser."""

import dataclasses
import json

from preflight import shell
from preflight.reports import render
from tests.support.outcomes import finding, outcome


def test_the_command_is_quoted_for_cmd(monkeypatch):
    monkeypatch.setattr(shell, "_WINDOWS", True)
    monkeypatch.setenv("PROMPT", "$P$G")
    monkeypatch.delenv("MSYSTEM", raising=False)
    page = render(dataclasses.replace(outcome(finding()), fix_arguments=(r"C:\data", r"C:\my fixed")), "html")
    data = json.loads(page.partition('id="data">')[2].partition("</script>")[0])
    assert data["decisions"]["command"] == r'preflight fix C:\data "C:\my fixed"'
