"""Each repair gives back the good data that its fault was planted in."""

import gzip
import json
import shutil
import struct

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from tests.support.fixing import contents, edit_json, fix, meaning
from tests.support.phantoms import LABELS, affine, hdf5_dataset, nnunet_dataset, phantom, rewrite, save_nifti

CASES = 8
IMAGE, LABEL, MANIFEST = "imagesTr/case_003_0000.nii.gz", "labelsTr/case_003.nii.gz", "dataset.json"
FOLDS = "splits_final.json"
IDS = [f"case_{index:03d}" for index in range(CASES)]


def ct(parent):
    root = nnunet_dataset(parent, CASES)
    (root / FOLDS).write_text(json.dumps([{"train": IDS[:6], "val": IDS[6:]}]))
    return root


def binary(parent):
    root = ct(parent)
    every_label(root, lambda label: (label > 0).astype("u1"))
    edit_json(root / MANIFEST, labels={"background": 0, "organ": 1})
    return root


def mr(parent):
    root = ct(parent)
    for index, id in enumerate(IDS):
        image = phantom(index)[0].astype("f4") + 1100
        save_nifti(root / f"imagesTr/{id}_0000.nii.gz", image)
        save_nifti(root / f"imagesTr/{id}_0001.nii.gz", (2000 - image) ** 2 / 50)
    edit_json(root / MANIFEST, channel_names={"0": "T1", "1": "T2"})
    return root


def pictures(parent):
    root = parent / "Dataset043_Pictures"
    for index, id in enumerate(IDS):
        image, label = (array[:, :, 27] for array in phantom(index, (96, 96, 40)))
        for name, array in ((f"imagesTr/{id}_0000", (image + 1100) // 8), (f"labelsTr/{id}", label > 0)):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array.astype("u1")).save(root / f"{name}.png")
    manifest = {"channel_names": {"0": "grey"}, "labels": {"background": 0, "organ": 1}, "file_ending": ".png"}
    (root / MANIFEST).write_text(json.dumps(manifest | {"numTraining": CASES}))
    return root


def loose_pictures(parent):
    root, made = parent / "pictures", pictures(parent)
    for old, new in (("imagesTr", "images"), ("labelsTr", "masks")):
        (root / new).mkdir(parents=True)
        for path in (made / old).iterdir():
            path.rename(root / new / path.name.replace("_0000", ""))
    return root


def hdf5(parent):
    root = hdf5_dataset(parent, CASES)
    (root / "train.txt").write_text("".join(f"{id}\n" for id in IDS[:6]))
    (root / "val.txt").write_text("".join(f"{id}\n" for id in IDS[6:]))
    return root


def datalist(parent):
    root = ct(parent).rename(parent / "listed")
    items = [{"image": f"./imagesTr/{id}_0000.nii.gz", "label": f"./labelsTr/{id}.nii.gz"} for id in IDS]
    (root / MANIFEST).write_text(json.dumps({"training": items[:6], "validation": items[6:]}))
    (root / FOLDS).unlink()
    return root


def split_folders(parent):
    root = parent / "study"
    for index, id in enumerate(IDS):
        for folder, array in zip(("images", "labels"), phantom(index), strict=True):
            save_nifti(root / ("train" if index < 6 else "val") / folder / f"{id}.nii.gz", array)
    return root


def every_label(root, change):
    for path in (root / "labelsTr").iterdir():
        rewrite(path, change)


def turn(path, *orientation):
    image = nibabel.load(path).as_reoriented(np.array(orientation))
    save_nifti(path, np.asarray(image.dataobj), image.affine)


def both(change):
    return lambda root: [change(root / name) for name in (IMAGE, LABEL)]


def patch(path, offset, code, *values):
    raw = bytearray(gzip.decompress(path.read_bytes()))
    struct.pack_into(code, raw, offset, *values)
    path.write_bytes(gzip.compress(raw))


def rebytes(path, change):
    path.write_bytes(change(path.read_bytes()))


def swap(one, other):
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second), other.write_bytes(first)


def repaint(path, change):
    with Image.open(path) as picture:
        changed = change(picture)
    changed.save(path)


def with_palette(picture):
    painted = picture.copy()
    painted.putpalette([0, 0, 0, 200, 30, 30])
    return painted


def rekey(path, change, *keys):
    with h5py.File(path, "r+") as file:
        for key in keys:
            array = file.pop(key)[()]
            file[key] = change(array)


def swap_keys(path):
    with h5py.File(path, "r+") as file:
        file["image"], file["label"] = file.pop("label")[()], file.pop("image")[()]


def misspell_key(path):
    with h5py.File(path, "r+") as file:
        file.move("label", "Label")


def as_nrrd(path):
    SimpleITK.WriteImage(SimpleITK.ReadImage(str(path)), str(path).replace(".nii.gz", ".nrrd"))
    path.unlink()


def all_as_metaimage(root):
    for path in list(root.glob("*/*.nii.gz")):
        SimpleITK.WriteImage(SimpleITK.ReadImage(str(path)), str(path).replace(".nii.gz", ".mhd"))
        path.unlink()
    edit_json(root / MANIFEST, file_ending=".mhd")


def join_channels(root):
    paths = [root / IMAGE, root / IMAGE.replace("_0000", "_0001")]
    save_nifti(paths[0], np.stack([nibabel.load(path).get_fdata(dtype="f4") for path in paths], -1))
    paths[1].unlink()


def count_from_one(root):
    for path in sorted((root / "imagesTr").iterdir(), reverse=True):
        path.rename(path.with_name(path.name.replace("_0001.", "_0002.").replace("_0000.", "_0001.")))


def leave_a_gap(root):
    every_label(root, lambda label: np.where(label == 2, 4, label).astype("u1"))
    edit_json(root / MANIFEST, labels={**LABELS, "tumour": 4})


def duplicate(root):
    for name in (IMAGE, LABEL):
        shutil.copy(root / name, root / name.replace("003", "099"))
    edit_json(root / MANIFEST, numTraining=CASES + 1)
    edit_json(root / FOLDS, lambda folds: [{**folds[0], "val": [*folds[0]["val"], "case_099"]}])


def crop(path):
    image = nibabel.load(path).slicer[10:, 4:, 2:]
    save_nifti(path, np.asarray(image.dataobj), image.affine)


def refine(path):
    halves = np.diag([0.5, 0.5, 1, 1])
    halves[:2, 3] = -0.25
    rewrite(path, lambda label: label.repeat(2, 0).repeat(2, 1), lambda matrix: matrix @ halves)


def in_metres(path):
    rewrite(path, geometry=lambda matrix: np.diag([1e-3, 1e-3, 1e-3, 1]) @ matrix)
    patch(path, 123, "B", 1)


def nan_for_zero(image):
    assert (image == 0).any()
    return np.where(image == 0, np.nan, image).astype("f4")


def nan_in_corner(label):
    label = label.astype("f4")
    label[0, 0, 0] = np.nan
    return label


def soft(parent):
    root = hdf5(parent)
    for path in root.glob("*.h5"):
        rekey(path, lambda label: label / np.float32(2), "label")
    return root


def with_ignore(parent):
    root = mr(parent)
    every_label(root, lambda label: np.where(np.arange(22) == 0, 3, label).astype("u1"))
    edit_json(root / MANIFEST, labels={**LABELS, "ignore": 3})
    return root


def ignore_255(root):
    every_label(root, lambda label: np.where(label == 3, 255, label).astype("u1"))
    edit_json(root / MANIFEST, labels={**LABELS, "ignore": 255})


def with_regions(parent):
    root = ct(parent)
    edit_json(root / MANIFEST, labels={**LABELS, "organ": [1, 2]}, regions_class_order=[1, 2])
    return root


def folds(root, train, val):
    (root / FOLDS).write_text(json.dumps([{"train": train, "val": val}]))


def lists(root, train, val):
    for name, ids in (("train.txt", train), ("val.txt", val)):
        (root / name).write_text("".join(f"{id}\n" for id in ids))


def table(root, training):
    rows = (f"{id},{'train' if index < training else 'val'},{index}\r\n" for index, id in enumerate(IDS))
    (root / "splits.csv").write_bytes("".join(["id,split,age\r\n", *rows]).encode())
    return root


def with_table(parent):
    return table(hdf5_dataset(parent, CASES), 6)


def fold_keys(root, first):
    items = [{"image": f"imagesTr/{id}_0000.nii.gz", "label": f"labelsTr/{id}.nii.gz"} for id in IDS]
    edit_json(
        root / MANIFEST, lambda _: {"training": [item | {"fold": int(n >= first)} for n, item in enumerate(items)]}
    )
    return root


def with_folds(parent):
    return fold_keys(datalist(parent), 6)


def move_folders(root):
    for folder in ("images", "labels"):
        (root / f"train/{folder}/case_005.nii.gz").rename(root / f"val/{folder}/case_005.nii.gz")


H5, PNG, MASK = "case_003.h5", "labelsTr/case_003.png", "masks/case_003.png"
WHITE, NEGATED = (lambda picture: picture.point(lambda v: 255 * v)), (lambda label: 1 - label)
ONE_PATIENT = {"patient": r"(?<=case_00)[0-26-9]|case(?=_00[345])"}

SAFE = {
    "not gzipped": (ct, "file-compression", lambda r: rebytes(r / IMAGE, gzip.decompress)),
    "gzipped twice": (ct, "file-wrong-content", lambda r: rebytes(r / IMAGE, gzip.compress)),
    "no channel suffix": (ct, "name-channel-suffix", lambda r: (r / IMAGE).rename(r / IMAGE.replace("_0000", ""))),
    "ending in capitals": (ct, "name-ending", lambda r: (r / LABEL).rename(r / LABEL.replace("nii.gz", "NII.GZ"))),
    "another format": (ct, "name-ending", lambda r: as_nrrd(r / IMAGE)),
    "all in MetaImage": (ct, "declaration-ending", all_as_metaimage),
    "BMP named PNG": (pictures, "file-wrong-content", lambda r: Image.open(r / PNG).copy().save(r / PNG, "BMP")),
    "label in capitals": (ct, "pair-label-missing", lambda r: (r / LABEL).rename(r / LABEL.replace("case", "CASE"))),
    "channels from 1": (mr, "pair-channel-missing", count_from_one),
    "hidden": (ct, "name-hidden", lambda r: (r / "imagesTr/._case_000_0000.nii.gz").write_bytes(b"\0\5\x16\7 ")),
    "UTF-16": (ct, "manifest-encoding", lambda r: rebytes(r / MANIFEST, lambda raw: raw.decode().encode("utf-16"))),
    "untidy list": (hdf5, "manifest-encoding", lambda r: rebytes(r / "val.txt", lambda t: t.replace(b"\n", b" \n\n"))),
    "labels of v1": (ct, "declaration-keys",
        lambda r: edit_json(r / MANIFEST, labels={v: n for n, v in LABELS.items()})),
    "channels reversed": (mr, "declaration-channels",
        lambda r: edit_json(r / MANIFEST, channel_names={"T2": 1, "T1": 0})),
    "count": (ct, "declaration-count", lambda r: edit_json(r / MANIFEST, numTraining=12)),
    "declared ending": (ct, "declaration-ending", lambda r: edit_json(r / MANIFEST, file_ending=".nrrd")),
    "background": (binary, "declaration-background", lambda r: edit_json(r / MANIFEST, labels={"BG": 0, "organ": 1})),
    "entry with ending": (ct, "split-unknown-case", lambda r: folds(r, IDS[:6], [IDS[6], IDS[7] + ".nii.gz"])),
    "entry of no case": (hdf5, "split-unknown-case", lambda r: lists(r, [*IDS[:6], "case_077"], IDS[6:])),
    "listed path": (datalist, "pair-label-missing",
        lambda r: rebytes(r / MANIFEST, lambda t: t.replace(b"3.nii.gz", b"3.nii"))),
    "axis order": (ct, "geometry-axis-order", lambda r: turn(r / LABEL, (2, -1), (0, 1), (1, -1))),
    "rounded spacing": (ct, "geometry-spacing", lambda r: rewrite(r / LABEL, geometry=lambda _: affine((7.002, 7, 9)))),
    "nearly whole": (ct, "label-not-integer", lambda r: rewrite(r / LABEL, lambda label: label * np.float32(0.9999))),
    "scaled label": (ct, "label-not-integer", lambda r: patch(r / LABEL, 112, "<2f", 0.996, 0.001)),
    "255": (binary, "label-undeclared", lambda r: rewrite(r / LABEL, lambda label: label * 255)),
    "255, undeclared": (loose_pictures, "label-stray", lambda r: repaint(r / MASK, WHITE)),
    "all 255": (loose_pictures, "label-stray", lambda r: [repaint(path, WHITE) for path in r.glob("masks/*")]),
    "RGBA mask": (pictures, "label-channels", lambda r: repaint(r / PNG, lambda p: WHITE(p).convert("RGBA"))),
    "RGB mask, no trainer": (loose_pictures, "label-channels", lambda r: repaint(r / MASK, lambda p: p.convert("RGB"))),
    "palette": (pictures, "label-channels", lambda r: repaint(r / PNG, with_palette)),
    "RGB image": (pictures, "channel-count",
        lambda r: repaint(r / "imagesTr/case_003_0000.png", lambda p: p.convert("RGB"))),
    "4D": (mr, "channel-count", join_channels),
    "big-endian": (hdf5, "dtype-byte-order", lambda r: rekey(r / H5, lambda array: array.astype(">f4"), "image")),
}  # fmt: skip
JUDGED = {
    "lost header": (ct, "geometry-lost", lambda r: rewrite(r / LABEL, geometry=lambda _: np.eye(4))),
    "shifted header": (ct, "geometry-misaligned",
        lambda r: rewrite(r / LABEL, geometry=lambda _: affine(origin=(9, 9, 9)))),
    "other spacing": (ct, "geometry-spacing", lambda r: rewrite(r / LABEL, geometry=lambda _: affine((5, 5, 9)))),
    "the image's spacing": (ct, "geometry-spacing",
        lambda r: rewrite(r / IMAGE, geometry=lambda _: affine((70, 70, 90)))),
    "no spacing": (ct, "spacing-invalid", both(lambda path: patch(path, 80, "<f", 0))),
    "voxel offset": (ct, "nifti-header", lambda r: patch(r / IMAGE, 108, "<f", 0)),
    "intercept without slope": (ct, "nifti-header", lambda r: patch(r / LABEL, 112, "<2f", 0, 5)),
    "padding": (ct, "file-trailing-data", lambda r: rebytes(r / IMAGE, lambda raw: raw + gzip.compress(b"more" * 99))),
    "two forms": (ct, "geometry-qform-sform", both(lambda path: patch(path, 268, "<f", 55))),
    "sform's scale": (datalist, "geometry-pixdim", both(lambda path: patch(path, 280, "<f", 3))),
    "metres": (ct, "spacing-units", both(in_metres)),
    "microns, unstated": (ct, "spacing-outlier",
        both(lambda p: rewrite(p, geometry=lambda m: np.diag([1e3] * 3 + [1]) @ m))),
    "finer label": (ct, "shape-mismatch", lambda r: refine(r / LABEL)),
    "cropped label": (ct, "shape-mismatch", lambda r: crop(r / LABEL)),
    "transposed label": (ct, "shape-mismatch", lambda r: rewrite(r / LABEL, np.transpose)),
    "transposed key": (hdf5, "shape-mismatch", lambda r: rekey(r / H5, np.transpose, "label")),
    "transposed case": (hdf5, "shape-axis-order", lambda r: rekey(r / H5, np.transpose, "image", "label")),
    "minority": (ct, "geometry-orientation", both(lambda path: turn(path, (1, -1), (0, -1), (2, 1)))),
    "mirrored": (ct, "label-mirrored", lambda r: rewrite(r / LABEL, lambda label: label[::-1])),
    "classes swapped": (ct, "label-swapped", lambda r: rewrite(r / LABEL, lambda label: np.uint8([0, 2, 1])[label])),
    "inverted": (binary, "label-inverted", lambda r: rewrite(r / LABEL, NEGATED)),
    "grey levels": (ct, "label-undeclared", lambda r: rewrite(r / LABEL, lambda label: np.uint8([0, 127, 255])[label])),
    "slope": (ct, "label-undeclared", lambda r: patch(r / LABEL, 112, "<2f", 3, 0)),
    "divided by 255": (ct, "label-not-integer", lambda r: rewrite(r / LABEL, lambda label: label / np.float32(255))),
    "soft": (binary, "label-not-integer", lambda r: rewrite(r / LABEL, lambda label: label * np.float32(0.7) + 0.2)),
    "one-hot": (ct, "label-channels", lambda r: rewrite(r / LABEL, lambda label: np.eye(3, dtype="u1")[label])),
    "image for label": (ct, "label-is-image", lambda r: swap(r / IMAGE, r / LABEL)),
    "keys swapped": (hdf5, "label-is-image", lambda r: swap_keys(r / H5)),
    "key misspelt": (hdf5, "key-missing", lambda r: misspell_key(r / H5)),
    "channels swapped": (mr, "channel-swapped", lambda r: swap(r / IMAGE, r / IMAGE.replace("_0000", "_0001"))),
    "uint16": (hdf5, "dtype-awkward", lambda r: rekey(r / H5, lambda array: array.astype("u2"), "label")),
    "twin file": (ct, "name-ambiguous", lambda r: nibabel.save(nibabel.load(r / LABEL), r / LABEL[:-3])),
    "NaN in a label": (ct, "label-not-integer", lambda r: rewrite(r / LABEL, nan_in_corner)),
    "NaN": (ct, "image-nonfinite", lambda r: rewrite(r / IMAGE, nan_for_zero)),
    "no intercept": (ct, "image-hounsfield", lambda r: rewrite(r / IMAGE, lambda image: image + 1024)),
    "not named CT": (ct, "channel-normalisation", lambda r: edit_json(r / MANIFEST, channel_names={"0": "CTA"})),
    "per cent": (soft, "label-probability",
        lambda r: rekey(r / H5, lambda v: v * 100, "label"), {"label_kind": "soft"}),
    "ignore of 255": (with_ignore, "declaration-ignore", ignore_255),
    "regions": (with_regions, "declaration-regions", lambda r: edit_json(r / MANIFEST, regions_class_order=[2, 1])),
    "gap": (ct, "declaration-consecutive", leave_a_gap),
    "duplicate": (ct, "duplicate-scan", duplicate),
    "on both sides": (ct, "split-overlap", lambda r: folds(r, IDS[:7], IDS[6:])),
    "listed twice": (hdf5, "split-stale", lambda r: lists(r, [*IDS[:6], IDS[2]], IDS[6:])),
    "patient in folds": (ct, "split-patient", lambda r: folds(r, IDS[:5], IDS[5:]), ONE_PATIENT),
    "patient in lists": (hdf5, "split-patient", lambda r: lists(r, IDS[:5], IDS[5:]), ONE_PATIENT),
    "patient in a table": (with_table, "split-patient", lambda r: table(r, 5), ONE_PATIENT),
    "patient in MONAI's folds": (with_folds, "split-patient", lambda r: fold_keys(r, 5), ONE_PATIENT),
    "patient in folders": (split_folders, "split-patient", move_folders, ONE_PATIENT),
}  # fmt: skip


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    made = {}

    def copy(build, to):
        if build not in made:
            root = build(tmp_path_factory.mktemp("good"))
            made[build] = root, contents(root)
        return made[build], shutil.copytree(made[build][0], to / made[build][0].name)

    return copy


@pytest.mark.parametrize("name", [*SAFE, *JUDGED])
def test_the_good_data_comes_back(name, good, tmp_path):
    build, check, plant, *settings = (SAFE | JUDGED)[name]
    settings = settings[0] if settings else {}
    (original, files), root = good(build, tmp_path)
    plant(root)
    said = []
    report, copy = fix(root, *([check] if name in JUDGED else []), said=said, **settings)
    assert not said
    assert check in {change.check for change in report.changes}, report.findings
    assert [finding for finding in report.findings if finding.severity != "info" or finding.repairs] == []
    repaired = contents(copy)
    assert repaired.keys() == files.keys()
    differing = [path for path in files if files[path] != repaired[path]]
    assert meaning(copy, differing) == meaning(original, differing)


@pytest.mark.parametrize("name", ["lost header", "mirrored", "NaN", "gap", "duplicate", "on both sides"])
def test_no_judgement_is_made_unasked(name, good, tmp_path):
    build, check, plant = JUDGED[name]
    root = good(build, tmp_path)[1]
    plant(root)
    report, copy = fix(root)
    assert contents(copy) == contents(root)
    assert [finding.check for finding in report.findings if finding.repairs] == [check]


UNKNOWABLE = {
    "a binarised mask among classes": lambda label: (label > 0).astype("u1") * 255,
    "a stray value": lambda label: np.where(label == 2, 7, label).astype("u1"),
    "classes that were interpolated": lambda label: (label + np.roll(label, 1, 0)) / np.float32(2),
    "layers that overlap": lambda label: np.stack([label > 0, label > 1], -1).astype("u1"),
}


@pytest.mark.parametrize("name", UNKNOWABLE)
def test_what_only_the_source_knows_stays(name, good, tmp_path):
    root = good(ct, tmp_path)[1]
    rewrite(root / LABEL, UNKNOWABLE[name])
    report, copy = fix(root, "label-undeclared", "label-not-integer", "label-channels")
    assert (report.verdict, contents(copy)) == ("fail", contents(root))


def test_a_gap_is_not_closed_onto_a_stray_value(good, tmp_path):
    root = good(ct, tmp_path)[1]
    stray = (root / LABEL).read_bytes()
    leave_a_gap(root)
    (root / LABEL).write_bytes(stray)
    assert contents(fix(root, "declaration-consecutive")[1]) == contents(root)


def test_jpeg_masks_become_black_and_white_png(good, tmp_path):
    (original, _), root = good(loose_pictures, tmp_path)
    for path in root.glob("masks/*"):
        WHITE(Image.open(path)).save(path.with_suffix(".jpg"), quality=90)
        path.unlink()
    assert meaning(fix(root, "label-blurred")[1]) == meaning(original)


def test_a_sheared_header_gets_right_angles(good, tmp_path):
    (original, _), root = good(ct, tmp_path)
    for name in (IMAGE, LABEL):
        patch(root / name, 284, "<f", 0.05)
        patch(root / name, 252, "<h", 0)
    report, copy = fix(root, "geometry-sheared")
    assert report.verdict == "pass"
    assert meaning(copy, [IMAGE])[IMAGE][0] == meaning(original, [IMAGE])[IMAGE][0]
    assert np.allclose(nibabel.load(copy / IMAGE).affine, affine(), atol=0.05)


def test_a_spacing_sidecar_is_turned_round(tmp_path):
    root = tmp_path / "Dataset044_Tiff"
    for index, id in enumerate(IDS[:5]):
        for name, array in zip((f"imagesTr/{id}_0000", f"labelsTr/{id}"), phantom(index), strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(root / f"{name}.tiff", array.T)
            (root / name).with_name(f"{id}.json").write_text('{"spacing": [7, 7, 9]}')
    manifest = {"channel_names": {"0": "CT"}, "labels": LABELS, "numTraining": 5, "file_ending": ".tiff"}
    (root / MANIFEST).write_text(json.dumps(manifest))
    copy = fix(root, "sidecar-spacing")[1]
    assert {tuple(json.loads(path.read_text())["spacing"]) for path in copy.glob("*/*.json")} == {(9, 7, 7)}


def test_segments_are_renumbered_by_their_names(tmp_path):
    root = nnunet_dataset(tmp_path, 3)
    edit_json(root / MANIFEST, file_ending=".nrrd")
    rewrite(root / "labelsTr/case_001.nii.gz", lambda label: np.uint8([0, 2, 1])[label])
    for path in list(root.glob("*/*.nii.gz")):
        image = SimpleITK.ReadImage(str(path))
        for number, name in enumerate(("tumour", "organ") if "001" in path.name else ("organ", "tumour")):
            image.SetMetaData(f"Segment{number}_Name", name)
            image.SetMetaData(f"Segment{number}_LabelValue", str(number + 1))
        SimpleITK.WriteImage(image, str(path).replace(".nii.gz", ".nrrd"))
        path.unlink()
    report, copy = fix(root, "label-segment-names")
    label = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(copy / "labelsTr/case_001.nrrd")))
    assert report.verdict == "pass" and np.array_equal(label.T, phantom(1)[1])
