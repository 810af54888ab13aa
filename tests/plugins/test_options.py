from pathlib import Path
from typing import Literal

import pytest

from preflight import UsageError, dataset_check
from preflight.plugins.options import options_for
from tests.support.policy import fault, gate_of, report_of, statuses


@dataset_check("x-options")
def takes_options(
    dataset: "OnlyForTypeCheckers",  # noqa: F821
    *,
    max_mm: float = 5.0,
    count=3,
    sizes: "tuple[int, ...] | None" = None,
    mode: Literal["fast", "exact"] = "fast",
    atlas: Path | None = None,
    anything=None,
):
    yield fault(message=f"{max_mm!r}")


def test_options_arrive_with_the_types_of_their_parameters():
    given = {"max-mm": 2, "sizes": [1, 2], "atlas": "a.nii", "anything": {"a": 1}}
    expected = {"max_mm": 2.0, "sizes": (1, 2), "atlas": Path("a.nii"), "anything": {"a": 1}}
    assert options_for(takes_options, given) == expected
    assert report_of(takes_options, options={"x-options": {"max_mm": 2}}).findings[0].message == "2.0"


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"max-m": 1}, "no option 'max-m'. Did you mean 'max-mm'?"),
        ({"zzz": 1}, "It takes max-mm, count"),
        ({"max-mm": "5"}, "Expected `float`, got `str`"),
        ({"max-mm": True}, "Expected `float`, got `bool`"),
        ({"max-mm": float("nan")}, "Expected a number"),
        ({"count": 2.5}, "Expected `int`"),
        ({"sizes": ["a"]}, "Expected `int`"),
        ({"mode": "slow"}, "'slow'"),
        ({"atlas": 3}, "atlas"),
    ],
)
def test_a_wrong_option_is_refused(table, complaint):
    with pytest.raises(UsageError, match=r"options\.x-options") as raised:
        gate_of(takes_options, options={"x-options": table})
    assert complaint in str(raised.value)


def test_options_for_a_misspelt_check_are_refused():
    with pytest.raises(UsageError, match="Did you mean 'x-options'"):
        gate_of(takes_options, options={"x-option": {}})


def test_a_check_is_skipped_until_its_required_option_is_set():
    check = dataset_check("x-site")(lambda dataset, *, site_name: [fault(message=site_name)])
    (result,) = report_of(check).checks
    assert (result.status, result.reason) == ("skipped", "it needs site-name under [options.x-site] in the config")
    assert statuses(report_of(check, options={"x-site": {"site-name": "north"}})) == {"x-site": "failed"}
