"""Datasets made from a list of cases that a test has changed, and what to expect of their scans."""

import functools
import gzip
import json
import struct
from dataclasses import dataclass, field

import h5py
import nibabel
import numpy as np
import SimpleITK as sitk
from PIL import Image

from preflight.model.dataset_settings import DatasetSettings
from tests.support.phantoms import LABELS, affine, phantom, save_nifti
from tests.support.running import alarms, findings, scan_data

_phantom = functools.cache(phantom)


@dataclass
class Scan:
    channels: list
    label: np.ndarray
    matrix: np.ndarray = field(default_factory=affine)
    label_matrix: np.ndarray | None = None

    @property
    def image(self):
        return self.channels[0]

    @image.setter
    def image(self, array):
        self.channels[0] = array


def ct(count=6, shape=(44, 36, 22)):
    return [Scan([image.copy()], label.copy()) for image, label in (_phantom(seed, shape) for seed in range(count))]


def mr(count=6, channels=1):
    """The second channel has the opposite contrast within the body."""
    scans = ct(count)
    for scan in scans:
        first = np.clip(scan.image + 1050.0, 1, None).astype(np.float32)
        scan.channels = [first, np.where(first > 500, 1800 - first, first).astype(np.float32)][:channels]
    return scans


def planes(count=6):
    """8-bit pictures through the tumour."""
    scans = ct(count, (64, 56, 12))
    for scan in scans:
        scan.image, scan.label = np.clip((scan.image[..., 7] + 1100) / 7, 0, 255).astype(np.uint8), scan.label[..., 7]
    return scans


def save(path, array, matrix):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".nii" in path.name:
        save_nifti(path, array, matrix)
    elif path.suffix == ".nrrd":
        image = sitk.GetImageFromArray(array.T)
        image.SetSpacing(nibabel.affines.voxel_sizes(matrix).tolist())
        sitk.WriteImage(image, path)
    else:
        Image.fromarray(array).save(path)


def _save_label(path, scan):
    save(path, scan.label, scan.matrix if scan.label_matrix is None else scan.label_matrix)


def nnunet(parent, scans, channels=("CT",), ending=".nii.gz", reader=None, **manifest):
    root = parent / "Dataset042_Phantom"
    for index, scan in enumerate(scans):
        for number, channel in enumerate(scan.channels):
            save(root / f"imagesTr/case_{index}_{number:04d}{ending}", channel, scan.matrix)
        _save_label(root / f"labelsTr/case_{index}{ending}", scan)
    declared = {"channel_names": dict(enumerate(channels)), "labels": LABELS, "numTraining": len(scans)}
    declared |= {"overwrite_image_reader_writer": reader} if reader else {}
    (root / "dataset.json").write_text(json.dumps({**declared, "file_ending": ending, **manifest}))
    return root


def paired(parent, scans, ending=".nii.gz", label_ending=None):
    for index, scan in enumerate(scans):
        save(parent / f"images/case_{index}{ending}", scan.image, scan.matrix)
        _save_label(parent / f"labels/case_{index}{label_ending or ending}", scan)
    return parent


def write_h5(path, image, label):
    with h5py.File(path, "w") as file:
        file["image"], file["label"] = image, label


def hdf5(parent, scans):
    for index, scan in enumerate(scans):
        write_h5(parent / f"case_{index}.h5", scan.image, scan.label)
    return parent


def sliced(parent, scans, depths=range(10, 20)):
    for index, scan in enumerate(scans):
        for z in depths:
            write_h5(parent / f"patient{index:03d}_slice_{z}.h5", scan.image[..., z], scan.label[..., z])
    return parent


def pair_of(root, index):
    return root / f"imagesTr/case_{index}_0000.nii.gz", root / f"labelsTr/case_{index}.nii.gz"


def patch_header(paths, code, offset, *values):
    """Write a NIfTI field that nibabel would repair."""
    for path in paths:
        raw = bytearray(gzip.decompress(path.read_bytes()))
        struct.pack_into(code, raw, offset, *values)
        path.write_bytes(gzip.compress(raw, 1))


def set_forms(paths, qform, sform, sform_code=1):
    for path in paths:
        image = nibabel.load(path)
        image = nibabel.Nifti1Image(np.asarray(image.dataobj), None, image.header)
        image.header.set_qform(qform, 0 if qform is None else 1)
        image.header.set_sform(sform, 0 if sform is None else sform_code)
        nibabel.save(image, path)


def restored(array, matrix, order):
    """The same anatomy in another storage order, with the header to say so."""
    image = nibabel.Nifti1Image(array, matrix).as_reoriented(np.array(order))
    return np.asarray(image.dataobj), image.affine


def scan_as(root, **dataset):
    return scan_data(root, dataset=DatasetSettings(**dataset))


def only(outcome, check, severity, *words):
    """The check's one finding of that severity, beside which nothing else is shown but notes.

    Others may have seen the fault too, if they say that this check explains it.
    """
    matching = [found for found in findings(outcome, check) if found.severity == severity]
    assert len(matching) == 1, _summary(outcome)
    assert alarms(outcome) == (set() if severity == "info" else {check}), _summary(outcome)
    finding = matching[0]
    assert "passed" not in [status(outcome, hidden.check) for hidden in outcome.report.explained]
    text = " ".join((*finding.files, finding.message, finding.fix))
    assert [word for word in words if word not in text] == [], text
    return finding


def status(outcome, check):
    return next(result.status for result in outcome.report.checks if result.id == check)


def quiet(outcome, *checks):
    """No error or warning at all, and these checks judged something and had nothing to say."""
    assert alarms(outcome) == set(), _summary(outcome)
    for check in checks:
        assert (check, status(outcome, check), findings(outcome, check)) == (check, "passed", []), check


def _summary(outcome):
    return [f"{found.severity} {found.check}: {found.message}" for found in outcome.report.findings]
