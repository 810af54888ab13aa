"""The statistical checks on real anatomy."""

import numpy as np
import pytest

from tests.benchmarks.planted_faults import exchanged, false_alarms, in_label, read, recall


@pytest.fixture(scope="module")
def hippocampus(shared_data):
    return read(shared_data / "hippocampus")


def loud(dataset):
    return {check for check, severity in false_alarms(dataset) if severity != "info"}


def test_hippocampus_differs_only_in_its_intensity_scales(hippocampus):
    assert loud(hippocampus) == {"image-scale"}


def test_acdc_is_quiet(shared_data):
    assert loud(read(shared_data / "acdc")) == set()


@pytest.mark.parametrize(
    ("check", "change"),
    [
        *(("label-mirrored", lambda label, axis=axis: np.flip(label, axis)) for axis in range(3)),
        ("label-swapped", exchanged(1, 2)),
    ],
)
def test_planted_faults_are_found_nine_times_in_ten(hippocampus, check, change):
    cases = [case for case in hippocampus.cases if case.images and case.label][::13]
    assert recall(hippocampus, cases, [check], in_label(change)).total() >= 0.9 * len(cases)
