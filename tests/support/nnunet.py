"""nnU-Net's three folders for a test, and one dataset that the real nnU-Net has preprocessed."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.phantoms import LABELS, affine, phantom, save_nifti
from tests.support.running import run_cli

NAME = "Dataset004_Phantom"
STORE = "nnUNetPlans_3d_fullres"
LIGHT = ("-c", "3d_fullres", "-np", "1", "-npfp", "1", "--no_pbar")
SLOW = 900

needs_nnunet = [
    pytest.mark.skipif(not importlib.util.find_spec("nnunetv2"), reason="nnunetv2 is not installed"),
    pytest.mark.xdist_group("nnunet"),
]


@dataclass(frozen=True)
class Site:
    folder: Path

    @property
    def env(self):
        roots = {name: str(self.folder / name) for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")}
        return {**roots, "nnUNet_n_proc_DA": "1"}

    @property
    def raw(self):
        return self.folder / "nnUNet_raw" / NAME

    @property
    def preprocessed(self):
        return self.folder / "nnUNet_preprocessed" / NAME

    @property
    def store(self):
        return self.preprocessed / STORE

    def results(self, trainer="nnUNetTrainer", configuration="3d_fullres"):
        return self.folder / "nnUNet_results" / NAME / f"{trainer}__nnUNetPlans__{configuration}"

    def image(self, index):
        return self.raw / "imagesTr" / f"case_{index:03d}_0000.nii.gz"

    def label(self, index):
        return self.raw / "labelsTr" / f"case_{index:03d}.nii.gz"

    def copy(self, folder):
        return Site(shutil.copytree(self.folder, folder))

    def snapshot(self):
        return {path: path.stat().st_mtime_ns if path.is_file() else None for path in self.folder.rglob("*")}

    def preflight(self, *arguments, env=None):
        return run_cli("nnunet", *arguments, env={**self.env, **(env or {})}, timeout=SLOW)

    def nnunet(self, *arguments, env=None):
        """nnU-Net's own planning command."""
        command = [shutil.which("nnUNetv2_plan_and_preprocess", path=Path(sys.executable).parent), "-d", "4"]
        merged = {**os.environ, **self.env, **(env or {})}
        return subprocess.run([*command, *arguments], env=merged, capture_output=True, text=True, timeout=SLOW)


def raw_site(folder):
    """Six small cases of different shapes and spacings, so that nnU-Net resamples."""
    site = Site(folder)
    for index in range(6):
        image, label = phantom(index, (24 + index, 20, 16))
        matrix = affine((12.0 - index / 4, 12.0, 13.0))
        save_nifti(site.image(index), image, matrix)
        save_nifti(site.label(index), label, matrix)
    entries = {"channel_names": {"0": "CT"}, "labels": LABELS, "numTraining": 6, "file_ending": ".nii.gz"}
    (site.raw / "dataset.json").write_text(json.dumps(entries))
    return site


def private_nnunet(folder):
    """The variables under which a copy of nnunetv2 is imported, so that the installed one stays as it is."""
    package = Path(importlib.util.find_spec("nnunetv2").origin).parent
    shutil.copytree(package, folder / "nnunetv2", ignore=shutil.ignore_patterns("preflight_hook*"))
    return {"PYTHONPATH": str(folder)}


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])


def write_splits(folder, folds=2):
    ids = [f"case_{index:03d}" for index in range(6)]
    splits = [{"train": [id for id in ids if id not in ids[n::folds]], "val": ids[n::folds]} for n in range(folds)]
    (folder / "splits_final.json").write_text(json.dumps(splits))
    return folder / "splits_final.json"


def as_cascade(site):
    """Add a configuration "cascade", with the labels standing for what its previous stage has predicted."""
    import blosc2

    stage = {"inherits_from": "3d_fullres", "previous_stage": "3d_fullres"}
    edit_json(site.preprocessed / "nnUNetPlans.json", lambda plans: plans["configurations"].update(cascade=stage))
    predictions = site.results() / "predicted_next_stage" / "cascade"
    predictions.mkdir(parents=True)
    for path in site.store.glob("*_seg.b2nd"):
        label = blosc2.open(str(path), mode="r")[0].astype("uint8")
        blosc2.asarray(label, urlpath=str(predictions / path.name.replace("_seg", "")))
    return predictions
