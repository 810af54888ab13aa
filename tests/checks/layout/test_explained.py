"""One cause gives one finding, and the other shows once that one is ignored."""

import pytest

from preflight.model.dataset_settings import DatasetSettings
from tests.checks.layout import planted
from tests.support.arranging import build, write
from tests.support.running import scan_data


@pytest.mark.parametrize(
    ("plant", "cause", "effect"),
    [
        (planted.only_an_archive, "layout-unsupported", "layout-empty"),
        (planted.an_entry_without_files_and_files_without_an_entry, "pair-image-missing", "pair-label-missing"),
        (planted.a_patient_on_both_sides_through_a_case_that_is, "split-overlap", "split-patient"),
        (planted.an_empty_split_and_an_unknown_entry, "split-unknown-case", "split-folds"),
        (planted.an_undeclared_instance_and_half_a_voxel, "label-not-integer", "sidecar-instances"),
    ],
)
def test_the_cause_explains_the_effect(tmp_path, plant, cause, effect):
    report = plant(tmp_path)(cause, effect)
    assert {finding.check for finding in report.findings} == {cause}
    assert {finding.check for finding in report.explained} == {effect}


def test_a_case_in_val_and_test_does_not_hide_that_its_patient_is_trained_on(tmp_path):
    root = build(tmp_path, "images/{}.nii.gz", "labels/{}.nii.gz", ids=["p1_a", "p1_b", "p2_a"])
    for name, ids in {"train": "p1_b\np2_a\n", "val": "p1_a\n", "test": "p1_a\n"}.items():
        write(root / f"{name}.txt", ids)
    report = scan_data(
        root, select=["split-overlap", "split-patient"], dataset=DatasetSettings(patient=r"(p\d)")
    ).report
    assert [(f.check, f.severity) for f in report.findings] == [
        ("split-patient", "error"),
        ("split-overlap", "warning"),
    ]
