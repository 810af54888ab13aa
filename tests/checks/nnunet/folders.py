"""A small preprocessed folder and its raw dataset, written as nnU-Net would but without it."""

import json
import pickle
import shutil

import numpy as np

from preflight import NnunetTraining
from tests.support.nnunet import NAME, STORE, Site, edit_json
from tests.support.phantoms import LABELS, affine, phantom, save_nifti

SHAPE, SPACING = (24, 20, 16), (12.0, 12.0, 13.0)
PROPERTIES = dict.fromkeys(
    (
        "spacing",
        "class_locations",
        "shape_before_cropping",
        "bbox_used_for_cropping",
        "shape_after_cropping_and_before_resampling",
    )
)


def preprocessed_site(folder, cases=3):
    site = Site(folder)
    site.store.mkdir(parents=True)
    for index in range(cases):
        image, label = phantom(index, SHAPE)
        save_nifti(site.image(index), image, affine(SPACING))
        save_nifti(site.label(index), label, affine(SPACING))
        start = site.store / f"case_{index:03d}"
        np.savez(f"{start}.npz", data=image.T[None].astype("float32") / 500, seg=label.T[None].astype("int8"))
        start.with_suffix(".pkl").write_bytes(pickle.dumps(PROPERTIES))
    shutil.copytree(site.label(0).parent, site.preprocessed / "gt_segmentations")
    manifest = {"channel_names": {"0": "CT"}, "labels": LABELS, "numTraining": cases, "file_ending": ".nii.gz"}
    configuration = {
        "data_identifier": STORE,
        "spacing": SPACING[::-1],
        "patch_size": SHAPE[::-1],
        "batch_size": 2,
        "preprocessor_name": "DefaultPreprocessor",
        "resampling_fn_data": "resample_data_or_seg_to_shape",
    }
    documents = {
        site.raw / "dataset.json": manifest,
        site.preprocessed / "dataset.json": manifest,
        site.preprocessed / "dataset_fingerprint.json": {
            "spacings": [SPACING[::-1]] * cases,
            "shapes_after_crop": [SHAPE[::-1]] * cases,
        },
        site.preprocessed / "nnUNetPlans.json": {
            "dataset_name": NAME,
            "plans_name": "nnUNetPlans",
            "transpose_forward": [0, 1, 2],
            "configurations": {"3d_fullres": configuration},
        },
    }
    for path, content in documents.items():
        path.write_text(json.dumps(content))
    return site


def replan(site, **settings):
    edit_json(
        site.preprocessed / "nnUNetPlans.json", lambda plans: plans["configurations"]["3d_fullres"].update(settings)
    )


def relabel(site, index):
    """Correct a raw label after preprocessing."""
    save_nifti(site.label(index), np.roll(phantom(index, SHAPE)[1], 1, 0), affine(SPACING))


def training_on(dataset, name="3d_fullres", fold=None, **facts):
    chosen = next((found for found in dataset.preprocessed.configurations if found.name == name), None)
    return NnunetTraining(dataset=NAME, configuration_name=name, fold=fold, configuration=chosen, **facts)
