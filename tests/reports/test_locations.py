import msgspec
import pytest

from preflight import Case, Location
from preflight.reports import render, wording
from tests.support.outcomes import finding, outcome


def located(message, **at):
    return msgspec.structs.replace(finding(files=["a.h5"], message=message, case="a"), location=Location(**at))


@pytest.mark.parametrize(
    ("message", "at", "expected"),
    [
        ("the label is empty", {"key": "label", "row": 0}, "a.h5 (key label, row 0)"),
        ("'label' is empty", {"key": "label", "row": 3}, "a.h5 (row 3)"),
        ("a.h5:label is empty in slice 4", {"key": "label", "slice": 4}, "a.h5"),
        ("slice 40 is empty", {"slice": 4}, "a.h5 (slice 4)"),
        ("Line 1,200 has no file", {"line": 1200}, "a.h5"),
    ],
)
def test_only_what_the_message_lacks_is_added(message, at, expected):
    assert wording.subject(located(message, **at)) == expected


@pytest.mark.parametrize("format", ["text", "markdown", "junit", "html", "csv", "github"])
def test_every_format_shows_it(format):
    found = outcome(located("empty", key="raw", row=7), cases=(Case(id="a", files=("a.h5",)),))
    assert "key raw, row 7" in render(found, format)
