"""Generated volumes, and small valid datasets made of them."""

import json
from pathlib import Path

import h5py
import nibabel
import numpy as np

from preflight.cli.demo import phantom

SPACING = (7.0, 7.0, 9.0)
LABELS = {"background": 0, "organ": 1, "tumour": 2}

__all__ = ["LABELS", "SPACING", "affine", "hdf5_dataset", "nnunet_dataset", "phantom", "rewrite", "save_nifti"]


def affine(spacing=SPACING, origin=(-140.0, -120.0, -90.0)):
    matrix = np.diag([*spacing, 1.0])
    matrix[:3, 3] = origin
    return matrix


def save_nifti(path, array, matrix=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(array, affine() if matrix is None else matrix, dtype=array.dtype)
    image.set_qform(image.affine, 1)
    image.set_sform(image.affine, 1)
    nibabel.save(image, path)
    return path


def rewrite(path, voxels=lambda array: array, geometry=lambda matrix: matrix):
    """Change a NIfTI file's voxels or affine."""
    image = nibabel.load(path, mmap=False)
    save_nifti(path, voxels(np.asarray(image.dataobj).copy()), geometry(image.affine.copy()))


def nnunet_dataset(parent, cases=6, name="Dataset042_Phantom"):
    """CT in imagesTr/case_NNN_0000.nii.gz, and labels 0, 1, 2 in labelsTr/case_NNN.nii.gz."""
    root = Path(parent) / name
    for index in range(cases):
        image, label = phantom(index)
        save_nifti(root / "imagesTr" / f"case_{index:03d}_0000.nii.gz", image)
        save_nifti(root / "labelsTr" / f"case_{index:03d}.nii.gz", label)
    manifest = {"channel_names": {"0": "CT"}, "labels": LABELS, "numTraining": cases, "file_ending": ".nii.gz"}
    (root / "dataset.json").write_text(json.dumps(manifest, indent=2))
    return root


def hdf5_dataset(parent, cases=6):
    """case_NNN.h5 with the keys image and label, in gzip chunks."""
    root = Path(parent) / "volumes"
    root.mkdir(parents=True)
    for index in range(cases):
        image, label = phantom(index)
        with h5py.File(root / f"case_{index:03d}.h5", "w") as file:
            file.create_dataset("image", data=image.T.astype(np.float32), chunks=(8, 16, 16), compression="gzip")
            file.create_dataset("label", data=label.T, chunks=(8, 16, 16), compression="gzip")
    return root
