"""The gates before an older release and before a fork, and where nnU-Net's own commands would crash."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from preflight.nnunet.arguments import train_call
from preflight.nnunet.installation import find_nnunet
from preflight.nnunet.rehearsal import rehearse
from tests.support.nnunet import SLOW, edit_json, needs_nnunet, private_nnunet, raw_site, write_splits
from tests.support.running import json_report

pytestmark = needs_nnunet

OLD = Path(sys.prefix) / "nnunet-2.5.2"
needs_old = pytest.mark.skipif(not OLD.is_dir(), reason="`make test` installs release 2.5.2")
ON_THE_CPU = ("4", "3d_fullres", "0", "-device", "cpu")


def gate(site, *arguments, env=None):
    run = site.preflight(*arguments, "--format", "json", env=env)
    assert "Traceback" not in run.stderr
    report = json.loads(run.stdout)
    return report, {found["check"]: found for found in report["findings"] if found["severity"] == "error"}


@needs_old
def test_release_2_5_plans_and_rehearses_with_its_data_left_packed(tmp_path):
    # As its users do under torch 2.7 and later, which has no such argument any more.
    scheduler = shutil.copytree(OLD, tmp_path / "old") / "nnunetv2/training/lr_scheduler/polylr.py"
    scheduler.write_text(scheduler.read_text().replace("else -1, False)", "else -1)"))
    site, env = raw_site(tmp_path / "site"), {"PYTHONPATH": str(tmp_path / "old")}
    assert gate(site, "plan", "-d", "4", "-c", "3d_fullres", "-np", "1", "-npfp", "1", env=env)[1] == {}
    (site.store / ".DS_Store").touch()
    edit_json(
        site.preprocessed / "nnUNetPlans.json", lambda p: p["configurations"]["3d_fullres"].update(next_stage="2d")
    )
    before = site.snapshot()

    report, errors = gate(site, "train", *ON_THE_CPU, "--check-only", env=env)

    assert (errors, site.snapshot()) == ({}, before)
    assert {"id": "nnunet-rehearsal", "status": "passed"} in report["checks"]
    newest = gate(site, "train", *ON_THE_CPU, "--check-only", "--no-env")[1]
    assert set(newest) == {"preprocessed-stray", "nnunet-cascade"}


@needs_old
def test_release_2_5_cannot_read_newer_data(site):
    errors = gate(site, "train", *ON_THE_CPU, "--check-only", "--no-env", env={"PYTHONPATH": str(OLD)})[1]
    assert ".b2nd" in errors["preprocessed-stray"]["message"]


@pytest.fixture
def fork(site, tmp_path):
    """It keeps its folders in its source, compiles only when asked, and has a flag and a reader of its own."""
    env = private_nnunet(tmp_path / "fork")
    package = tmp_path / "fork" / "nnunetv2"
    with (package / "paths.py").open("a") as paths:
        paths.write(f"\n_EnvPath.get = lambda self: {site.env!r}.get(self.env_var_name)\n")
    parse, unasked = "    args = parser", "not in os.environ.keys():\n            return "
    for path, old, new in (
        ("run/run_training.py", parse, f"    parser.add_argument('-patch_size', nargs='+')\n{parse}"),
        ("training/nnUNetTrainer/nnUNetTrainer.py", f"{unasked}True", f"{unasked}False"),
        ("imageio/simpleitk_reader_writer.py", "'.gipl'", "'.mhd'"),
    ):
        source = (package / path).read_text()
        assert old in source
        (package / path).write_text(source.replace(old, new))
    return {**env, **dict.fromkeys(("nnUNet_raw", "nnUNet_results"), ""), "nnUNet_preprocessed": str(tmp_path)}


def test_a_fork_is_rehearsed_in_its_own_folders_with_its_own_flag(site, fork):
    before = site.snapshot()
    report, errors = gate(site, "train", *ON_THE_CPU, "-patch_size", "8", "8", "--check-only", env=fork)
    assert (errors, site.snapshot()) == ({}, before)
    assert {"id": "nnunet-rehearsal", "status": "passed"} in report["checks"]
    assert any("ignores nnUNet_preprocessed" in found["message"] for found in report["findings"])
    assert report["facts"]["environment"]["nnunet_would_compile"] is False


def test_a_fork_is_asked_for_its_readers(fork, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", fork["PYTHONPATH"])
    readers = find_nnunet(sys.executable, readers=True).installed.readers
    assert (readers["SimpleITKIO"][-1], readers["SimpleITKIOWithReorient"]) == (".mhd", ())


def test_a_probe_that_does_not_fit_the_installation_is_no_error_of_the_users(site, tmp_path, monkeypatch):
    from preflight import NnunetTraining, Skip
    from preflight_checks.nnunet.training import rehearsal

    (tmp_path / "nnunetv2").mkdir()
    (tmp_path / "nnunetv2" / "__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    found = rehearse(train_call(ON_THE_CPU), None, sys.executable, SLOW)
    with pytest.raises(Skip, match="does not work with this nnU-Net"):
        list(rehearsal(NnunetTraining(dataset="4", configuration_name="2d", fold=0, rehearsal=found)))


@pytest.mark.parametrize("flag", ["-pretrained_weights", "--c"])
def test_weights_of_another_network_are_loaded_as_training_would(site, flag):
    import torch

    path = site.results() / "fold_0" / "checkpoint_latest.pth"
    path.parent.mkdir(parents=True)
    keys = ("optimizer_state", "init_args", "current_epoch", "logging")
    torch.save({"network_weights": {"other": torch.zeros(1)}, **dict.fromkeys(keys, 0)}, path)
    call = train_call([*ON_THE_CPU, flag, *([] if flag == "--c" else [str(path)])])
    found = rehearse(call, str(path), sys.executable, SLOW)
    assert (found.outcome, found.step) == ("failed", f"loading {path}")


def test_the_planner_needs_a_worker_and_equal_splits(site):
    write_splits(site.raw, folds=2)
    write_splits(site.preprocessed, folds=3)
    report = gate(site, "plan", "-d", "4", "--no-env", env={"nnUNet_n_proc_DA": "0"})[0]
    workers, splits = (found["message"] for found in report["findings"] if found["check"] == "nnunet-planner")
    assert {"nnUNet_n_proc_DA is 0" in workers + splits, "differs from" in workers + splits} == {True}


def test_quotes_inside_a_variable_are_named(site):
    errors = gate(site, "plan", "-d", "4", env={"nnUNet_raw": f'"{site.raw.parent}"'})[1]
    assert "quotes" in errors["nnunet-variables"]["message"]


def test_the_fold_all_does_not_read_the_splits(site):
    write_splits(site.raw)
    (site.preprocessed / "splits_final.json").write_text('[{"train": ["gone"], "val": ["case_000"]}]')
    assert gate(site, "train", "4", "3d_fullres", "all", "--check-only", "--no-env")[1] == {}
    assert gate(site, "train", "4", "3d_fullres", "0", "--check-only", "--no-env")[1] != {}


def resenc_plans(site, shift, **settings):
    path = shutil.copy(site.preprocessed / "nnUNetPlans.json", site.preprocessed / "nnUNetResEncUNetMPlans.json")

    def change(plans):
        plans.update(plans_name=path.stem, experiment_planner_used="nnUNetPlannerResEncM")
        plans["foreground_intensity_properties_per_channel"]["0"]["mean"] += shift
        for configuration in plans["configurations"].values():
            configuration.update(settings)

    edit_json(path, change)


def plan_findings(site):
    report = json_report("scan", site.preprocessed, "--no-env", env=site.env)
    return [found for found in report["findings"] if found["check"] in ("preprocessed-plans", "preprocessed-stale")]


def test_plans_that_kept_their_statistics_while_the_shared_data_was_normalised_anew(site):
    resenc_plans(site, 1024)
    [found] = plan_findings(site)
    assert (found["severity"], found["files"]) == ("error", ["nnUNetResEncUNetMPlans.json"])
    assert "-d 4 -pl nnUNetPlannerResEncM`" in found["fix"]
    assert gate(site, "train", "4", "3d_fullres", "0", "--check-only", "--no-env")[1] == {}


def test_plans_that_were_moved_here_for_pretraining_keep_their_statistics(site):
    resenc_plans(site, 1024, data_identifier="own_folder")
    assert plan_findings(site) == []


def test_the_advice_for_stale_data_names_every_planner(site):
    resenc_plans(site, 0)
    site.image(0).unlink()
    site.label(0).unlink()
    [found] = plan_findings(site)
    assert "--clean`, then `nnUNetv2_plan_and_preprocess -d 4 -pl nnUNetPlannerResEncM`" in found["fix"]
