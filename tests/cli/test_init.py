import re

import pytest

from preflight.cli.starter_config import starter_config
from preflight.model.dataset_settings import DatasetSettings
from preflight.plugins.registry import discover
from preflight.policy.config import read_config
from preflight.policy.gate import Gate
from tests.support.phantoms import hdf5_dataset, nnunet_dataset, phantom, save_nifti
from tests.support.policy import truncate, write
from tests.support.running import run_cli, scan_data


def damaged_nnunet(parent):
    dataset = nnunet_dataset(parent, cases=3, name="Dataset042_Caf\u00e9 {x}")
    truncate(dataset / "imagesTr" / "case_000_0000.nii.gz")
    return dataset


def paired_folders(parent):
    for index in range(3):
        for kind, array in zip(("images", "labels"), phantom(index), strict=True):
            save_nifti(parent / "pairs" / kind / f"{index}.nii.gz", array)
    return parent / "pairs"


def single_file(parent):
    return save_nifti(parent / "scan.nii.gz", phantom(0)[0])


@pytest.mark.parametrize("make", [damaged_nnunet, hdf5_dataset, paired_folders, single_file])
def test_the_config_changes_no_finding_and_its_comments_are_valid_settings(tmp_path, make):
    dataset = make(tmp_path)
    before = scan_data(dataset)
    text = starter_config(before.report, before.dataset, DatasetSettings())
    assert len(text.splitlines()) < 35
    written = read_config(write(tmp_path / "written.toml", text))
    assert scan_data(dataset, dataset=written.dataset).report.findings == before.report.findings

    uncommented = re.sub(r"^# (?=\[|(?!baseline)[\w-]+ = )", "", text, flags=re.MULTILINE)
    settings = Gate(discover(), read_config(write(tmp_path / "uncommented.toml", uncommented))).settings
    assert (len(settings.waivers), len(settings.severity), settings.dataset.rank) == (1, 1, 3)
    assert scan_data(dataset, dataset=settings.dataset).report.verdict == before.report.verdict


def test_init_writes_what_it_found_and_was_told_and_never_overwrites(tmp_path):
    dataset = hdf5_dataset(tmp_path, cases=2)
    assert run_cli("init", dataset, "--classes", "3", cwd=tmp_path).returncode == 0
    found = read_config(tmp_path / "preflight.toml").dataset
    assert (found.image_key, found.label_key, list(found.class_names)) == ("image", "label", [0, 1, 2])

    mine = write(tmp_path / "preflight.toml", "# mine")
    again = run_cli("init", dataset, cwd=tmp_path)
    assert (again.returncode, "--force" in again.stderr, mine.read_text()) == (2, True, "# mine")
    assert run_cli("init", dataset, "--force", cwd=tmp_path).returncode == 0
    assert "# classes = [0, 1, 2]" in mine.read_text()


def test_init_writes_nothing_for_a_folder_without_data(tmp_path):
    assert run_cli("init", ".", cwd=tmp_path).returncode == 1
    assert list(tmp_path.iterdir()) == []


def test_a_stray_value_is_not_proposed_as_a_class(tmp_path):
    for index in range(6):
        image, label = phantom(index)
        label[0, 0, 0] = 7 * (index == 3)
        save_nifti(tmp_path / f"data/images/case_{index}.nii.gz", image)
        save_nifti(tmp_path / f"data/labels/case_{index}.nii.gz", label)
    run_cli("init", "data", cwd=tmp_path)
    assert "# classes = [0, 1, 2] " in (tmp_path / "preflight.toml").read_text()
