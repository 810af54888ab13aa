"""The generated data of the speed benchmark. Each set is written once and kept."""

import gzip
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import nibabel
import numpy as np
from PIL import Image

from tests.benchmarks.timing import MOST_RUNS
from tests.support.phantoms import LABELS, affine, phantom, save_nifti

HUGE_SHAPE = (2048, 1024, 1024)


def kept(write):
    """Make `write(root, ...)` a function of the parent folder that writes only what is not there yet."""

    def dataset(parent, *arguments):
        root = parent / "_".join([write.__name__, *map(str, arguments)]) / "Dataset001_Bench"
        if not (root.parent / "complete").exists():
            print(f"generating {root.parent.name}", flush=True)
            shutil.rmtree(root.parent, ignore_errors=True)
            root.mkdir(parents=True)
            write(root, *arguments)
            (root.parent / "complete").touch()
        elif MOST_RUNS:
            _warm(root)
        return root

    return dataset


def _warm(root):
    for path in filter(Path.is_file, root.rglob("*")):
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def _each(write, count):
    with ProcessPoolExecutor() as pool:
        list(pool.map(write, range(count), chunksize=max(1, count // 200)))


def _manifest(root, channel, cases):
    manifest = {"channel_names": {"0": channel}, "labels": LABELS, "numTraining": cases, "file_ending": ".nii.gz"}
    (root / "dataset.json").write_text(json.dumps(manifest))


def _save_pair(root, index, image, label, spacing):
    save_nifti(root / "imagesTr" / f"case_{index:05d}_0000.nii.gz", image, affine(spacing))
    save_nifti(root / "labelsTr" / f"case_{index:05d}.nii.gz", label, affine(spacing))


def _ct_case(root, index):
    image, label = phantom(index, (512, 512, 170))
    x, y = np.ogrid[-1:1:512j, -1:1:512j]
    image[x * x + y * y > 1] = -1024  # outside a scanner's field of view there is no noise
    _save_pair(root, index, image, label, (0.75, 0.75, 2.5))


@kept
def ct(root, cases):
    _each(partial(_ct_case, root), cases)
    _manifest(root, "CT", cases)


def _turned_case(root, turned, index):
    """The first cases are large and stored as LPS. They are a minority, so more follow, small and RAS."""
    if index >= turned:
        _save_pair(root, index, *phantom(index, (64, 64, 40)), (6, 6, 10))
        return
    _ct_case(root, index)
    for path in root.glob(f"*/case_{index:05d}*"):
        nibabel.save(nibabel.load(path).as_reoriented(np.array([[0, -1], [1, -1], [2, 1]])), path)


@kept
def turned_ct(root, turned):
    _each(partial(_turned_case, root, turned), 2 * turned + 1)
    _manifest(root, "CT", 2 * turned + 1)


def _mr_case(root, index):
    image, label = phantom(index, (33 + index % 7, 46 + index % 11, 30 + index % 13))
    _save_pair(root, index, (image + 1100).astype(np.float32) * np.float32(0.731), label, (1, 1, 1))


@kept
def small_mr(root, cases):
    """Like the hippocampus set of the Medical Segmentation Decathlon."""
    _each(partial(_mr_case, root), cases)
    _manifest(root, "MRI", cases)


def _save_h5(path, image, label):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", data=image, compression="gzip")
        file.create_dataset("label", data=label, compression="gzip")


def _cardiac_scan(root, index):
    image, label = phantom(index, (200 + 8 * (index % 5), 256, 9))
    stored = np.round((image.T + 1100) / 5)
    image, label = (stored / stored.max()).astype(np.float64 if index % 2 else np.float32), label.T
    name = f"patient{index // 2:03d}_frame{index % 2 + 1:02d}"
    _save_h5(root / f"{name}.h5", image, label)
    for number, planes in enumerate(zip(image, label, strict=True), 1):
        _save_h5(root / "slices" / f"{name}_slice_{number}.h5", *planes)


@kept
def cardiac(root):
    """Like ACDC as SSL4MIS stores it: 200 volumes and their 1,800 slices, in h5py's own chunks."""
    (root / "slices").mkdir()
    _each(partial(_cardiac_scan, root), 200)


def _huge_layers():
    layer = phantom(0, (*HUGE_SHAPE[1:], 64))[0].T
    return (layer + np.int16(start % 97) for start in range(0, HUGE_SHAPE[0], 64))


@kept
def huge_nifti(root):
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.int16), affine((0.3, 0.3, 0.3))).header
    header.set_data_shape(HUGE_SHAPE[::-1])
    header["vox_offset"] = 352
    with gzip.open(root / "huge.nii.gz", "wb", compresslevel=1) as file:
        file.write(header.binaryblock + bytes(4))
        for layer in _huge_layers():
            file.write(layer.tobytes())


@kept
def huge_hdf5(root):
    with h5py.File(root / "huge.h5", "w") as file:
        dataset = file.create_dataset("image", HUGE_SHAPE, "i2", chunks=(64, 64, 64), compression=1)
        for index, layer in enumerate(_huge_layers()):
            dataset[64 * index : 64 * (index + 1)] = layer


def _tiny_case(root, index):
    _save_pair(root, index, *phantom(index, (20, 20, 16)), (15, 15, 15))


@kept
def tiny(root, files):
    _each(partial(_tiny_case, root), files // 2)
    _manifest(root, "CT", files // 2)


@kept
def keys(root, count):
    random = np.random.default_rng(0)
    with h5py.File(root / "cases.h5", "w") as file:
        for index in range(count // 2):
            image, label = _squares(random, 1)
            file[f"case_{index:05d}/image"], file[f"case_{index:05d}/label"] = image[0], label[0]


@kept
def stack(root, count):
    random, part = np.random.default_rng(0), count // 100
    with h5py.File(root / "stack.h5", "w") as file:
        images, masks = (file.create_dataset(key, (count, 28, 28), np.uint8) for key in ("images", "masks"))
        for start in range(0, count, part):
            images[start : start + part], masks[start : start + part] = _squares(random, part)


def _squares(random, count):
    """Noisy pictures with a bright square, and their masks."""
    down, across = abs(np.arange(28) - random.integers(6, 22, (2, count, 1))) < 5
    masks = (down[:, :, None] & across[:, None, :]).astype(np.uint8)
    return 100 * masks + random.integers(1, 100, masks.shape, np.uint8), masks


def _picture_pair(root, index):
    for folder, (picture,) in zip(("images", "masks"), _squares(np.random.default_rng(index), 1), strict=True):
        Image.fromarray(picture).save(root / folder / f"case_{index:05d}.png")


@kept
def pictures(root, files):
    for folder in ("images", "masks"):
        (root / folder).mkdir()
    _each(partial(_picture_pair, root), files // 2)


def _noted_case(root, index):
    folder = root / f"case_{index:05d}"
    for name, array in zip(("image", "label"), phantom(index, (20, 20, 16)), strict=True):
        save_nifti(folder / f"{name}.nii.gz", array, affine((15, 15, 15)))
    (folder / "meta.txt").write_text(f"{folder.name}\nage {index % 90}\n")


@kept
def noted_cases(root, cases):
    """A folder a case, each with a text file that is named like a list."""
    _each(partial(_noted_case, root), cases)


def _dicom_series(root, index, slices=200):
    """With the 250 tags of a real scanner, from a file that pydicom ships."""
    import pydicom

    from tests.support.dicom import SHIPPED, texts, uid_of

    one, folder = pydicom.dcmread(SHIPPED / "CT_small.dcm"), root / f"P{index:02}"
    folder.mkdir()
    one.PatientID, one.PatientName, one.Rows, one.Columns = f"P{index}", "", 512, 512
    one.StudyInstanceUID, one.SeriesInstanceUID, one.FrameOfReferenceUID = (uid_of(index, n) for n in "abc")
    for number, plane in enumerate(phantom(index, (512, 512, slices))[0].T):
        one.SOPInstanceUID, one.InstanceNumber = uid_of(index, number), number + 1
        one.ImagePositionPatient = texts((-170, -170, 1.25 * number))
        one.PixelData = (plane + 1024).astype("<i2").tobytes()
        one.save_as(folder / f"{number:04}.dcm")


@kept
def dicom(root, series):
    _each(partial(_dicom_series, root), series)
