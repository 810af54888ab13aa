"""Small folders and recorded commands, each with two faults that could hide one another."""

import pickle
import shutil

import blosc2
import numpy as np

from preflight import NnunetPlanning, NnunetSetup, forecast_preprocessing
from preflight.model.nnunet.commands import Checkpoint, Loading, PreviousStage, Rehearsal, Run
from preflight.model.nnunet.prediction import InputCase, NnunetPrediction, Trained
from preflight.model.nnunet.preprocessed import Change, Installed
from tests.checks.nnunet.folders import preprocessed_site, relabel, replan, training_on
from tests.support.nnunet import NAME, cut, edit_json, raw_site
from tests.support.phantoms import affine, rewrite
from tests.support.planted import data, facts, plants
from tests.support.running import scan_data


def both(first, second):
    """Each of the two checks must report beside the other."""
    return lambda plant: plants(first, beside=second)(plants(second, beside=first)(plant))


def dataset_of(folder):
    return scan_data(folder, select=("preprocessed-plans",)).dataset


def training(site, **call):
    dataset = dataset_of(site.preprocessed)
    return facts(training_on(dataset, **call), dataset=dataset)


@both("preprocessed-spacing", "preprocessed-stale")
def new_plans_and_new_labels_for_every_case(folder):
    site = preprocessed_site(folder)
    replan(site, spacing=[6, 6, 6])
    for index in range(3):
        relabel(site, index)
    return data(site.preprocessed)


@both("preprocessed-plans", "preprocessed-name")
def a_broken_configuration_in_plans_for_another_dataset(folder):
    site = preprocessed_site(folder)
    replan(site, inherits_from="nothing")
    edit_json(site.preprocessed / "nnUNetPlans.json", lambda plans: plans.update(dataset_name="Dataset001_Other"))
    return data(site.preprocessed)


@both("preprocessed-ground-truth", "preprocessed-missing")
def a_case_without_its_data_and_its_label(folder):
    site = preprocessed_site(folder)
    (site.store / "case_001.npz").unlink()
    (site.preprocessed / "gt_segmentations" / "case_001.nii.gz").unlink()
    return data(site.preprocessed)


@both("preprocessed-properties", "preprocessed-stray")
def other_properties_and_a_backup_of_the_old(folder):
    site = preprocessed_site(folder)
    (site.store / "case_001.pkl").rename(site.store / "case_001.bak")
    (site.store / "case_001.pkl").write_bytes(pickle.dumps({"spacing": [1, 1, 1]}))
    return data(site.preprocessed)


@both("preprocessed-case-id", "preprocessed-missing")
def a_case_named_like_a_segmentation_without_its_own(folder):
    site = preprocessed_site(folder, cases=1)
    with np.load(site.store / "case_000.npz") as arrays:
        blosc2.asarray(arrays["data"], urlpath=str(site.store / "case_seg.b2nd"))
    (site.store / "case_000.npz").unlink()
    (site.store / "case_000.pkl").rename(site.store / "case_seg.pkl")
    return data(site.preprocessed)


@both("nnunet-configuration", "preprocessed-plans")
def truncated_plans(folder):
    site = preprocessed_site(folder)
    cut(site.preprocessed / "nnUNetPlans.json")
    return training(site)


@both("nnunet-configuration", "preprocessed-missing")
def planned_and_not_preprocessed(folder):
    site = preprocessed_site(folder)
    shutil.rmtree(site.store)
    return training(site)


@both("nnunet-fold", "nnunet-configuration")
def too_few_cases_for_folds_and_too_many_gpus(folder):
    return training(preprocessed_site(folder), fold=0, gpus=4)


@both("nnunet-cascade", "checkpoint-overwrite")
def a_cascade_without_predictions_over_an_earlier_run(folder):
    run = Run(folder="fold_all", mode="fresh", existing=("checkpoint_best.pth",))
    previous = PreviousStage(folder="predicted_next_stage", cases=3, missing=("case_001",))
    return training(preprocessed_site(folder), run=run, previous_stage=previous)


@both("checkpoint-sound", "checkpoint-disk")
@both("checkpoint-sound", "checkpoint-plans")
def a_checkpoint_cut_by_a_full_disk_under_new_plans(folder):
    latest = Checkpoint(path="fold_all/checkpoint_latest.pth", size=1000, damage="truncated")
    state = {"existing": ("checkpoint_latest.pth",), "loaded": (latest,), "replanned": ("patch_size",), "free_disk": 0}
    return training(preprocessed_site(folder), run=Run(folder="fold_all", mode="continue", **state))


@both("nnunet-workers", "nnunet-batches")
def too_many_workers_for_the_cpus_and_for_shared_memory(folder):
    return training(preprocessed_site(folder), loading=Loading(workers=12, cpus=2, shm_free=1000))


@both("nnunet-rehearsal", "nnunet-gpu-memory")
def a_step_that_fills_the_gpu_and_gives_nan(folder):
    rehearsal = Rehearsal(outcome="passed", loss="nan", peak_memory=99 * 10**8, free_memory=10**10)
    return training(preprocessed_site(folder), rehearsal=rehearsal)


@both("nnunet-resampled-size", "nnunet-preprocessing-memory")
@both("nnunet-forecast", "nnunet-preprocessing-disk")
@both("nnunet-stale-fingerprint", "nnunet-preprocessing-memory")
def a_spacing_that_was_changed_to_a_huge_one(folder):
    site = raw_site(folder)
    for path in (site.image(1), site.label(1)):
        rewrite(path, geometry=lambda _: affine((600.0, 600.0, 600.0)))
    dataset = dataset_of(site.raw)
    planning = NnunetPlanning(
        forecasts=(forecast_preprocessing(dataset, disk=True),),
        processes={"3d_fullres": 2},
        memory=8 * 10**9,
        disk=10**6,
        reuses_fingerprint=True,
        changes=(Change("certain", "imagesTr/case_001_0000.nii.gz", "its spacing has changed", "case_001"),),
    )
    return facts(planning, dataset=dataset)


@both("predict-model", "predict-input")
@both("predict-intensity", "predict-size")
@both("predict-memory", "predict-overwrite")
def a_prediction_with_every_fault(folder):
    case = InputCase(
        id="case_000", image="a.nii.gz", spacing=(9, 9, 9), lengths=(9, 9, 9), shape=(9, 9, 9), scores=1, export=10**10
    )
    prediction = NnunetPrediction(
        model="model",
        checkpoints=(Checkpoint(path="fold_0/checkpoint_final.pth"),),
        ending=".nii.gz",
        trained=Trained(windows={0: (5000, 6000)}, spacings=((1, 1),) * 3, lengths=((9, 9),) * 3),
        cases=(case,),
        previous_stage="3d_lowres",
        overwritten=("out/a.nii.gz",),
        memory=10**9,
    )
    return facts(prediction, dataset=dataset_of(raw_site(folder).raw))


@both("nnunet-planner", "nnunet-stale-fingerprint")
def no_workers_and_an_old_fingerprint(folder):
    change = Change("certain", "imagesTr/case_001_0000.nii.gz", "its spacing has changed", "case_001")
    planning = NnunetPlanning(installed=Installed(workers=0), reuses_fingerprint=True, changes=(change,))
    return facts(planning, dataset=dataset_of(raw_site(folder).raw))


@both("nnunet-variables", "nnunet-dataset-id")
@both("nnunet-variables", "nnunet-write-access")
def one_read_only_folder_for_everything(_):
    setup = NnunetSetup(
        variables=dict.fromkeys(("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"), "/data"),
        source="nnUNet_raw",
        destination="nnUNet_preprocessed",
        namesakes=(f"/data/{NAME}", "/data/Dataset004_Old"),
        output="/data",
        write_error="Read-only file system",
    )
    return facts(setup)
