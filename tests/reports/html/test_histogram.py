import math

import pytest

from preflight.reports.html.histogram import histogram


def of(*values, **options):
    return histogram("x", [(value, f"case {index}") for index, value in enumerate(values)], **options)


def test_a_far_value_is_marked_in_its_bar():
    found = of(0.7, 0.8, 0.75, 0.9, 0.8, 5.0)
    assert found.own.outliers == [(5.0, "case 5")] and len(found.breaks) == 1
    assert [bar.cases for bar in found.own.bars if bar.has_outliers] == [["case 5"]]
    assert [len(bar.cases) for bar in found.own.bars] == [1, 1, 2, 1, 1]


@pytest.mark.parametrize("values", [(1, 1, 1, 1, 1, 1.1), (1, 1, 9), (100, 200, 300, 400, 500, 600)])
def test_small_differences_few_cases_and_wide_spreads_have_no_outlier(values):
    assert of(*values).own.outliers == []


def test_float_noise_is_one_bar():
    assert len(of(1.0, 0.99999994, 1.0000001).own.bars) == 1


def test_values_over_several_orders_get_a_log_scale():
    found = of(112, 900, 1000, 1.7e6)
    assert found.logarithmic and [value for _, value in found.ticks] == [1e3, 1e4, 1e5, 1e6]


@pytest.mark.parametrize("values", [(0,), (-1e38, 1e38), (0, 5e-324), (1, math.nan, math.inf), (1e-30, 1e299)])
def test_extreme_values_stay_on_the_axis(values):
    found = of(*values)
    assert found.own.bars and all(0 <= bar.left < 100 for bar in found.own.bars)
    assert all(0 <= position <= 100 for position, _ in found.ticks)
