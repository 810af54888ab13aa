"""The predict gate, on a model that the real trainer has saved."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from preflight.model.errors import UsageError
from preflight.nnunet.arguments import Checker, predict_call
from preflight.nnunet.prediction import check_prediction
from preflight.policy.choices import Choices, open_gate
from preflight.reading.reader import ReadOptions
from tests.support.nnunet import SLOW, cut, edit_json, needs_nnunet
from tests.support.phantoms import affine, phantom, rewrite, save_nifti
from tests.support.running import alarms, findings

pytestmark = needs_nnunet

SAVE = """
import torch
from nnunetv2.run.run_training import get_trainer_from_args
trainer = get_trainer_from_args("4", "3d_fullres", 0, device=torch.device("cpu"))
trainer.on_train_start()
trainer.save_checkpoint(trainer.output_folder + "/checkpoint_final.pth")
"""


@pytest.fixture(scope="module")
def trained(planned, tmp_path_factory):
    """A model travels without its data."""
    site = planned.copy(tmp_path_factory.mktemp("trained") / "site")
    env = {**os.environ, **site.env, "nnUNet_n_proc_DA": "0"}
    subprocess.run([sys.executable, "-c", SAVE], env=env, check=True, capture_output=True, timeout=SLOW)
    shutil.rmtree(site.raw.parent)
    shutil.rmtree(site.preprocessed.parent)
    for index in range(3):
        save_nifti(
            site.folder / f"new/c{index}_0000.nii.gz", phantom(20 + index, (26, 20, 16))[0], affine((11, 12, 13))
        )
    return site


@pytest.fixture
def site(trained, tmp_path, monkeypatch):
    copy = trained.copy(tmp_path / "site")
    monkeypatch.setenv("nnUNet_results", copy.env["nnUNet_results"])
    monkeypatch.chdir(copy.folder)
    return copy


def check(flags="-f 0"):
    checker = Checker(lambda at: open_gate(at, Choices()), ReadOptions(workers=0, cache=False), sys.executable, False)
    return check_prediction(predict_call(f"-i new -o out -d 4 -c 3d_fullres {flags}".split()), checker)


def only(outcome, id):
    assert alarms(outcome) == {id}
    [finding] = findings(outcome, id)
    return finding


def test_good_input_is_predicted_and_a_second_run_would_overwrite_it(site):
    (site.folder / "new/older").mkdir()
    (site.folder / "new/older/c0.nii.gz").touch()
    assert check().report.findings == ()
    flags = "-i new -o out -d 4 -c 3d_fullres -f 0 -device cpu -npp 0 -nps 0 --disable_tta --no-env"
    run = site.preflight("predict", *flags.split())
    assert run.returncode == 0, run.stdout + run.stderr
    assert len(only(check(), "predict-overwrite").files) == 3
    assert alarms(check("-f 0 --continue_prediction")) == set()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "`-f 0`"),
        ("-f 0 -chk checkpoint_best.pth", "`-chk checkpoint_final.pth`"),
        ("-f 0 -tr Other", "`-tr nnUNetTrainer -p nnUNetPlans -c 3d_fullres`"),
    ],
)
def test_what_is_asked_for_must_have_been_trained(site, flags, words):
    assert words in only(check(flags), "predict-model").fix


@pytest.mark.parametrize("name", ["fold_0/checkpoint_final.pth", "plans.json", "dataset.json"])
def test_a_model_that_was_cut_in_a_copy(site, name):
    cut(site.results() / name)
    assert only(check(), "predict-model").files[0].endswith(name)


def test_a_model_without_its_fingerprint_predicts_with_less_checked(site):
    (site.results() / "dataset_fingerprint.json").unlink()
    outcome = check()
    assert (alarms(outcome), "spacing and size not checked" in "".join(outcome.report.unchecked)) == (set(), True)


@pytest.mark.parametrize(
    ("spoil", "id"),
    [
        (cut, "file-truncated"),
        (lambda path: path.rename(path.with_name("c1.nii.gz")), "name-channel-suffix"),
        (lambda path: shutil.copy(path, path.with_name("c1_0001.nii.gz")), "channel-count"),
        (lambda path: rewrite(path, geometry=lambda _: affine((11, 12, 1.3))), "predict-size"),
        (lambda path: rewrite(path, voxels=lambda array: array.astype("f4") * 1000 + 2e6), "predict-intensity"),
    ],
)
def test_input_against_the_model(site, spoil, id):
    spoil(site.folder / "new/c1_0000.nii.gz")
    report = check().report
    assert any(found.check == id and "c1" in found.files[0] for found in (*report.findings, *report.explained))


def test_input_that_is_all_on_another_scale(site):
    for path in (site.folder / "new").iterdir():
        rewrite(path, voxels=lambda array: ((array - array.min()) / np.ptp(array)).astype("f4"))
    assert alarms(check()) & {"predict-intensity", "image-hounsfield"}


def test_input_with_another_ending_is_not_predicted(site):
    edit_json(site.results() / "dataset.json", lambda entries: entries.update(file_ending=".nrrd"))
    assert "name-ending" in alarms(check())
    shutil.rmtree(site.folder / "new")
    with pytest.raises(UsageError, match="no folder"):
        check()
    (site.folder / "new").mkdir()
    assert "predict nothing" in only(check(), "predict-input").message


def test_a_cascade_needs_the_labels_of_its_previous_stage(site):
    edit_json(site.results() / "plans.json", lambda p: p["configurations"]["3d_fullres"].update(previous_stage="2d"))
    assert "-prev_stage_predictions" in only(check(), "predict-input").fix
    assert "3 cases" in only(check("-f 0 -prev_stage_predictions low"), "predict-input").message


def test_the_dataset_json_of_a_raw_dataset_is_not_replaced_unasked(site):
    (site.folder / "out").mkdir()
    (site.folder / "out/dataset.json").write_text("{}")
    assert only(check(), "predict-overwrite").files[0].endswith("dataset.json")
