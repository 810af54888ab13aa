"""Inputs on which coverage-guided fuzzing made a parser fail."""

import h5py
import pytest

from preflight import UsageError
from preflight.policy.config import read_config
from tests.support.phantoms import phantom, save_nifti
from tests.support.running import findings, read_file, scan_data


def test_the_length_of_a_variable_length_string_is_not_believed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["name"] = "x"
        offset = file["name"].id.get_offset()
    with (tmp_path / "a.h5").open("r+b") as file:
        file.seek(offset)
        file.write((500_000_000).to_bytes(4, "little"))
    file = read_file(tmp_path / "a.h5")
    assert (file.problems, list(file.notes)) == ((), ["name"])


@pytest.mark.parametrize("value", ["!!bool x", "!!timestamp x", '!!int ""'])
def test_a_misused_yaml_tag(tmp_path, value):
    save_nifti(tmp_path / "raw_splitted" / "imagesTr" / "a_0000.nii.gz", phantom(0)[0])
    (tmp_path / "dataset.yaml").write_text(f"task: {value}\n")
    assert "not valid YAML" in findings(scan_data(tmp_path), "manifest-unreadable")[0].message


def test_an_endless_integer_in_a_config(tmp_path):
    (tmp_path / "preflight.toml").write_text("a = " + "9" * 5000)
    with pytest.raises(UsageError, match="not valid TOML"):
        read_config(tmp_path / "preflight.toml")
