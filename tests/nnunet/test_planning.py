"""What the plan gate finds before nnU-Net starts."""

import json
import os
import shutil
import sys

import pytest
from msgspec.structs import replace

from preflight import NnunetPlanning, NnunetSetup, forecast_preprocessing
from preflight.model.errors import UsageError
from preflight.nnunet import planning
from preflight.nnunet.arguments import Checker, plan_call
from preflight.policy.choices import Choices, open_gate
from preflight.reading.reader import ReadOptions
from preflight_checks.nnunet import folder as variables, forecast
from tests.support.nnunet import needs_nnunet
from tests.support.phantoms import affine, rewrite
from tests.support.running import alarms, findings, scan_data

pytestmark = needs_nnunet


def check(*flags, machine=False):
    checker = Checker(lambda at: open_gate(at, Choices()), ReadOptions(workers=0, cache=False), sys.executable, machine)
    return next(planning.check_datasets(["4"], plan_call(["-d", "4", *flags]), checker))


def stale(checked):
    return [(f.severity, f.files[0]) for f in findings(checked.outcome, "nnunet-stale-fingerprint")]


def brighten(path):
    rewrite(path, voxels=lambda array: array + 1)


def test_unchanged_data_passes_even_when_touched(site):
    site.image(1).touch()
    checked = check("-np", "1", machine=True)
    assert alarms(checked.outcome) == set()
    assert checked.planning.reuses_fingerprint
    assert checked.outcome.workers == 0  # the pictures of its HTML report obey --workers too
    assert "2d: spacing" in findings(checked.outcome, "nnunet-forecast")[0].message


def test_changed_values_need_clean_even_under_the_old_time(site):
    status = site.image(1).stat()
    brighten(site.image(1))
    os.utime(site.image(1), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stale(check()) == [("error", "imagesTr/case_001_0000.nii.gz")]
    assert alarms(check("--clean").outcome) == set()
    assert alarms(check("--cle").outcome) == set()


def test_a_renamed_case_needs_clean(site):
    site.image(5).rename(site.image(9))
    site.label(5).rename(site.label(9))
    assert len(stale(check())) == 4


def test_without_a_digest_the_fingerprint_tells_a_spacing_and_times_hint_at_values(site):
    (site.preprocessed / "preflight_raw_digest.json").unlink()
    assert stale(check()) == []
    brighten(site.image(1))
    assert stale(check()) == [("warning", "imagesTr/case_001_0000.nii.gz")]
    for path in (site.image(2), site.label(2)):
        rewrite(path, geometry=lambda _: affine((11.0, 12.0, 13.0)))
    assert stale(check()) == [("error", "imagesTr/case_002_0000.nii.gz")]


def test_fix_rerun_pass_even_when_preprocessing_then_fails(site):
    brighten(site.image(1))
    with pytest.raises(RuntimeError), planning.recording([check("--clean")]):
        (site.preprocessed / "dataset_fingerprint.json").touch()
        raise RuntimeError
    assert stale(check()) == []


def test_a_run_that_makes_no_fingerprint_leaves_the_old_digest(site):
    brighten(site.image(1))
    with planning.recording([check("--clean")]):
        pass
    assert stale(check()) == [("error", "imagesTr/case_001_0000.nii.gz")]


@pytest.mark.parametrize("name", ["nnUNet_raw", "nnUNet_preprocessed"])
def test_an_unset_variable_fails(site, monkeypatch, name):
    monkeypatch.delenv(name)
    outcome = check().outcome
    assert outcome.report.verdict == "fail"
    assert f"{name} is not set" in findings(outcome, "nnunet-variables")[0].message


def test_planning_needs_no_results_folder(site, monkeypatch):
    monkeypatch.delenv("nnUNet_results")
    outcome = check().outcome
    assert (outcome.report.verdict, alarms(outcome)) == ("pass", {"nnunet-variables"})


def test_an_id_that_two_names_share_fails(site):
    (site.folder / "nnUNet_results" / "Dataset004_Old").mkdir(parents=True)
    assert "Dataset004_Old" in findings(check().outcome, "nnunet-dataset-id")[0].message


def test_an_unknown_id_is_a_wrong_call(site):
    shutil.rmtree(site.raw)
    with pytest.raises(UsageError, match="Dataset004_<name> does not exist"):
        check()


def test_a_destination_that_takes_no_file_fails(site, monkeypatch):
    monkeypatch.setenv("nnUNet_preprocessed", str(site.raw / "dataset.json" / "below"))
    assert "cannot write" in findings(check().outcome, "nnunet-write-access")[0].message


def test_one_folder_for_raw_and_preprocessed_fails():
    same = {"nnUNet_raw": "/data", "nnUNet_preprocessed": "/data", "nnUNet_results": "/results"}
    [finding] = variables.variables(NnunetSetup(variables=same, source="nnUNet_raw", destination="nnUNet_preprocessed"))
    assert "both /data" in finding.message


def test_the_forecast_gives_the_spacing_and_the_shapes_that_nnunet_does(site):
    import blosc2

    plans = json.loads((site.preprocessed / "nnUNetPlans.json").read_text())
    dataset = scan_data(site.raw).dataset
    for name in ("2d", "3d_fullres"):
        assert forecast_preprocessing(dataset, name).spacing == pytest.approx(plans["configurations"][name]["spacing"])
    assert forecast_preprocessing(dataset, "3d_lowres") is None
    predicted = forecast_preprocessing(dataset, disk=True)
    assert any(case.growth != 1 for case in predicted.cases)
    for case in predicted.cases:
        assert blosc2.open(str(site.store / f"{case.case}.b2nd"), mode="r").shape == (1, *case.shape)
    assert 1 / 3 < predicted.disk / sum(path.stat().st_size for path in site.store.iterdir()) < 3


def coarsen(site, factor):
    for path in (site.image(3), site.label(3)):
        rewrite(path, geometry=lambda _: affine((12.0 * factor,) * 3))


def test_a_plain_scan_names_a_case_that_resampling_blows_up(site):
    assert findings(scan_data(site.raw), "nnunet-resampled-size") == []
    coarsen(site, 30)
    [finding] = findings(scan_data(site.raw), "nnunet-resampled-size")
    assert (finding.severity, finding.files) == ("warning", ("imagesTr/case_003_0000.nii.gz",))


def test_a_case_that_no_machine_holds_stops_the_plan(site):
    coarsen(site, 1000)
    outcome = check("--clean", "-c", "3d_fullres", machine=True).outcome
    [finding] = findings(outcome, "nnunet-preprocessing-memory")
    assert (finding.severity, finding.case) == ("error", "case_003")
    assert "at any -np" in finding.message
    own_planner = check("--clean", "-pl", "OwnPlanner", machine=True).outcome
    assert {finding.severity for finding in findings(own_planner, "nnunet-preprocessing-memory")} == {"warning"}


def test_the_np_that_fits_is_named(site):
    facts = check("-c", "2d", "3d_fullres", "-np", "1", "6", "-overwrite_target_spacing", "0.5", "0.5", "0.5").planning
    three = facts.forecasts[1].memory(3)
    [finding] = forecast.preprocessing_memory(replace(facts, memory=three))
    assert (finding.fix, finding.severity) == ("Use -np 1 3.", None)
    assert facts.forecasts[1].cases[0].case in finding.message
    assert not list(forecast.preprocessing_memory(replace(facts, memory=facts.forecasts[1].memory(6))))


@pytest.mark.parametrize(("share", "severities"), [(2, []), (0.9, [None]), (0.1, ["error"])])
def test_too_little_disk_space(site, share, severities):
    predicted = forecast_preprocessing(scan_data(site.raw).dataset, disk=True)
    facts = NnunetPlanning(forecasts=(predicted,), disk=int(share * predicted.disk))
    assert [finding.severity for finding in forecast.preprocessing_disk(facts)] == severities
