"""A config that names a check of a plugin which is not loaded."""

import pytest

from preflight import UsageError
from preflight.model.report import Summary
from preflight.policy.choices import Choices, open_gate
from tests.support.policy import THICK_SLICES, fault, gate_of, report_of, saying, write

CONFIGS = [
    "[options.acme-thick-slices]\nmax-mm = 3.0",
    "[severity]\nacme-thick-slices = 'error'",
    "[[waivers]]\ncheck = 'acme-thick-slices'\nreason = 'seen'",
    "select = ['gpu', 'acme-thick-slices']",
    "ignore = ['acme-thick-slices']",
]


def gaps(target, **choices):
    return " ".join(open_gate(target, Choices(**choices)).report("env", Summary(name="a")).unchecked)


@pytest.mark.parametrize("text", CONFIGS)
def test_only_a_scan_needs_the_plugin(tmp_path, text):
    config = write(tmp_path / "preflight.toml", text)
    with pytest.raises(UsageError, match=r"'acme-thick-slices'.*--plugin"):
        gaps(tmp_path)
    assert "--plugin: acme-thick-slices not checked" in gaps(None, config=config)
    assert "--plugin: acme-thick-slices not checked" in gaps(tmp_path, reads_data=False)
    assert "acme" not in gaps(tmp_path, select=["file"])
    assert "acme" not in gaps(tmp_path, plugins=[write(tmp_path / "acme.py", THICK_SLICES)])


@pytest.mark.parametrize("text", ["ignore = ['file-truncted']", "[options.file-truncted]"])
def test_a_misspelt_name_is_refused_by_every_command(tmp_path, text):
    with pytest.raises(UsageError, match="Did you mean 'file-truncated'"):
        gaps(None, config=write(tmp_path / "preflight.toml", text))


def test_selecting_only_the_plugin_never_selects_everything(tmp_path):
    with pytest.raises(UsageError, match="--plugin"):
        gaps(None, config=write(tmp_path / "preflight.toml", "select = ['acme']"))


def test_its_baseline_entries_are_not_stale_in_a_run_without_a_dataset(tmp_path):
    report_of(saying("acme-a", fault("images/a.nii")), record_to=tmp_path / "baseline.json")
    assert not gate_of(baseline=str(tmp_path / "baseline.json")).report("env", Summary(name="a")).findings
