"""Every layout with pairs becomes an nnU-Net dataset with the same values in the same places."""

import json

import h5py
import numpy as np
import pytest
import SimpleITK
import tifffile
from PIL import Image

from tests.support.exporting import CASES, export, pairs, plane, refused, save_picture, scan
from tests.support.fixing import edit_json
from tests.support.phantoms import affine, nnunet_dataset, save_nifti


def second_channel(image):
    return np.abs(image.astype(np.float32) * 0.37 + 400)


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def case_folders(root):
    for n in CASES:
        for name, array in zip(("imaging", "segmentation"), scan(n), strict=True):
            save_nifti(root / f"c{n}" / f"{name}.nii.gz", array)
    return root


def datalist(root):
    items = [{"image": f"images/c{n}.nii.gz", "label": f"labels/c{n}.nii.gz"} for n in CASES]
    return write_json(pairs(root) / "datalist.json", {"training": items})


def table(root):
    rows = "".join(f"images/c{n}.nii.gz,labels/c{n}.nii.gz\n" for n in CASES)
    (pairs(root) / "cases.csv").write_text(f"image,label\n{rows}")
    return root / "cases.csv"


def nrrd(root):
    for path in list(pairs(root).rglob("*.gz")):
        SimpleITK.WriteImage(SimpleITK.ReadImage(str(path)), str(path).replace(".nii.gz", ".nrrd"))
        path.unlink()
    return root


def version_1(root):
    for n in CASES:
        save_nifti(root / f"imagesTr/c{n}_0000.nii.gz", scan(n)[0])
        save_nifti(root / f"labelsTr/c{n}.nii.gz", scan(n)[1])
    items = [{"image": f"./imagesTr/c{n}.nii.gz", "label": f"./labelsTr/c{n}.nii.gz"} for n in CASES]
    labels = {"0": "background", "1": "organ", "2": "tumour"}
    write_json(root / "dataset.json", {"modality": {"0": "CT"}, "labels": labels, "training": items, "test": []})
    return root


@pytest.mark.parametrize("build", [pairs, case_folders, datalist, table, nrrd, version_1])
def test_volumes_with_a_header(tmp_path, build):
    out = export(build(tmp_path / "data"))
    assert out.ids() == [f"c{n}" for n in CASES]
    assert all(out.holds(f"c{n}", *scan(n)) and np.allclose(out.affine(f"c{n}"), affine()) for n in CASES)
    assert out.json()["channel_names"] == {"0": "CT"}
    assert list(out.json()["labels"].values()) == [0, 1, 2]
    assert "spacing" not in out.notes


def test_the_segments_of_3d_slicer_name_the_classes(tmp_path):
    for path in nrrd(tmp_path / "data").glob("labels/*"):
        label = SimpleITK.ReadImage(str(path))
        for number, name in enumerate(("liver", "lesion")):
            label.SetMetaData(f"Segment{number}_Name", name)
            label.SetMetaData(f"Segment{number}_LabelValue", str(number + 1))
        SimpleITK.WriteImage(label, str(path))
    assert export(tmp_path / "data").json()["labels"] == {"background": 0, "liver": 1, "lesion": 2}


def test_decathlon_is_split_and_its_test_cases_are_kept(tmp_path):
    root = tmp_path / "Task01"
    for n in range(6):
        image, label = scan(n)
        both = np.stack([image, second_channel(image)], -1).astype(np.float32)
        save_nifti(root / f"images{'Tr' if n in CASES else 'Ts'}/c{n}.nii.gz", both)
        if n in CASES:
            save_nifti(root / f"labelsTr/c{n}.nii.gz", label)
    entries = {
        "licence": "CC0",
        "modality": {"0": "venous", "1": "T2"},
        "labels": {"0": "background", "1": "organ", "2": "tumour"},
        "training": [{"image": f"./imagesTr/c{n}.nii.gz", "label": f"./labelsTr/c{n}.nii.gz"} for n in CASES],
        "test": ["./imagesTs/c5.nii.gz"],
    }
    write_json(root / "dataset.json", entries)
    out = export(root)
    assert out.json() == {
        "licence": "CC0",
        "channel_names": {"0": "CT", "1": "T2"},
        "labels": {"background": 0, "organ": 1, "tumour": 2},
        "numTraining": 5,
        "file_ending": ".nii.gz",
    }
    assert out.holds("c2", *scan(2))
    assert np.array_equal(out.image("c5", 1, "Ts"), second_channel(scan(5)[0]))


def test_nnunet_keeps_its_regions_reader_and_normalisation(tmp_path):
    root = nnunet_dataset(tmp_path, cases=5)
    kept = {
        "channel_names": {"0": "noNorm"},
        "labels": {"background": 0, "whole": [1, 2], "tumour": 2},
        "regions_class_order": [1, 2],
        "overwrite_image_reader_writer": "NibabelIOWithReorient",
    }
    edit_json(root / "dataset.json", **kept)
    assert export(root).json().items() >= kept.items()


def test_nndetection_instances_become_their_classes(tmp_path):
    root = tmp_path / "Task000_Lesions"
    for n in CASES:
        save_nifti(root / f"raw_splitted/imagesTr/c{n}_0000.nii.gz", scan(n)[0])
        save_nifti(root / f"raw_splitted/labelsTr/c{n}.nii.gz", scan(n)[1])
        write_json(root / f"raw_splitted/labelsTr/c{n}.json", {"instances": {"1": 1, "2": 0}})
    entries = {"task": root.name, "dim": 3, "modalities": {"0": "CT"}, "labels": {"0": "benign", "1": "malignant"}}
    write_json(root / "dataset.json", entries)
    out = export(root)
    assert out.json()["labels"] == {"background": 0, "benign": 1, "malignant": 2}
    assert np.array_equal(out.label("c1"), np.array([0, 2, 1])[scan(1)[1]])


@pytest.mark.parametrize("form", ["hdf5", "one file", "npz", "channels first"])
def test_bare_volumes_keep_their_axes_and_say_that_they_have_no_spacing(tmp_path, form):
    (root := tmp_path / "data").mkdir()
    for n in CASES:
        image, label = scan(n)[0].T, scan(n)[1].T.astype(np.int64)
        if form == "npz":
            np.savez(root / f"c{n}.npz", image=image, label=label)
        elif form == "channels first":
            np.savez(root / f"c{n}.npz", image=np.stack([image, second_channel(image)]), label=label[None])
        else:
            with h5py.File(root / ("all.h5" if form == "one file" else f"c{n}.h5"), "a") as file:
                group = file.create_group(f"c{n}") if form == "one file" else file
                group["image"], group["label"] = image, label
    out = export(root)
    assert all(out.holds(f"c{n}", *scan(n)) for n in CASES)
    assert len(out.json()["channel_names"]) == 1 + (form == "channels first")
    assert "no spacing for 5 cases" in out.notes


def test_slices_beside_their_volumes_are_left_out_and_their_split_is_kept(tmp_path):
    (root := tmp_path / "data" / "slices").mkdir(parents=True)
    for n in CASES:
        image, label = (array.T for array in scan(n))
        np.savez(root.parent / f"scan{n}.npz", image=image, label=label)
        for k in (7, 8) if n < 4 else ():
            np.savez(root / f"scan{n}_slice_{k}.npz", image=image[k], label=label[k])
    (root.parent / "train.list").write_text("".join(f"scan{n}_slice_{k}\n" for n in range(4) for k in (7, 8)))
    (root.parent / "val.list").write_text("scan4\n")
    out = export(root.parent)
    assert out.json("splits_final.json") == [{"train": ["scan0", "scan1", "scan2", "scan3"], "val": ["scan4"]}]
    assert "8 slices left out" in out.notes


def test_each_row_of_a_stack_is_a_case(tmp_path):
    (root := tmp_path / "data").mkdir()
    for part, rows in (("train", range(5)), ("val", range(5, 8))):
        np.save(root / f"X_{part}.npy", np.stack([plane(n)[0] for n in rows])[..., None])
        np.save(root / f"y_{part}.npy", np.stack([plane(n)[1] for n in rows]))
    out = export(root)
    assert out.holds("train_row3", *plane(3))
    assert out.holds("val_row1", *plane(6))
    assert out.json("splits_final.json")[0]["val"] == ["val_row0", "val_row1", "val_row2"]


def tinted(grey):
    return np.stack([grey, grey // 2, 255 - grey], -1)


def pictures(root, image=lambda n, grey: grey, label=lambda n, label: label, endings=(".png", ".png")):
    for n in CASES:
        save_picture(root / f"images/p{n}{endings[0]}", image(n, plane(n)[0]))
        save_picture(root / f"masks/p{n}{endings[1]}", label(n, plane(n)[1]))
    return root


def test_jpeg_in_colour_with_masks_of_255(tmp_path):
    root = pictures(tmp_path / "data", lambda n, g: tinted(g), lambda n, m: (m > 0) * np.uint8(255), (".jpg", ".gif"))
    out = export(root)
    assert out.holds("p1", np.asarray(Image.open(root / "images/p1.jpg")), plane(1)[1] > 0)
    assert out.json()["channel_names"] == {"0": "R", "1": "G", "2": "B"}
    assert out.json()["labels"] == {"background": 0, "foreground": 1}


def test_pictures_of_several_modes_get_one(tmp_path):
    def image(n, grey):
        colour = Image.fromarray(tinted(grey))
        return {1: grey, 2: colour.convert("RGBA"), 3: colour.quantize()}.get(n, colour)

    root = pictures(tmp_path / "data", image)
    out = export(root)
    for n in CASES:
        assert out.holds(f"p{n}", np.asarray(Image.open(root / f"images/p{n}.png").convert("RGB")), plane(n)[1])


def test_grey_saved_in_colour_is_one_channel(tmp_path):
    out = export(pictures(tmp_path / "data", *[lambda n, array: np.stack([array] * 3, -1)] * 2))
    assert out.holds("p4", *plane(4))


def test_pictures_with_fractions_become_tiff(tmp_path):
    out = export(pictures(tmp_path / "data", lambda n, grey: grey / np.float32(7), endings=(".tif", ".png")))
    assert out.json()["file_ending"] == ".tif"
    assert out.holds("p2", plane(2)[0] / np.float32(7), plane(2)[1])


def test_the_colours_of_masks_become_classes(tmp_path):
    colours = np.array([(255, 255, 255), (255, 0, 0), (0, 0, 255)], np.uint8)
    out = export(pictures(tmp_path / "data", label=lambda n, label: colours[label]))
    assert out.json()["labels"] == {"background": 0, "#0000ff": 1, "#ff0000": 2}
    assert all(np.array_equal(out.label(f"p{n}"), np.array([0, 2, 1])[plane(n)[1]]) for n in CASES)


def test_grey_borders_do_not_become_classes(tmp_path):
    root = pictures(tmp_path / "data", label=lambda n, label: (label > 0) * np.uint8(255), endings=(".png", ".jpg"))
    assert "label-blurred" in refused(root, drop=True)[0].fix
    out = export(root, "label-blurred")
    assert all(out.holds(f"p{n}", plane(n)[0], plane(n)[1] > 0) for n in CASES)


def test_tiff_stacks_keep_the_spacing_of_their_sidecars(tmp_path):
    root = tmp_path / "Dataset003_Cells"
    for n in CASES:
        for folder, suffix, array in zip(("imagesTr", "labelsTr"), ("_0000", ""), scan(n), strict=True):
            (root / folder).mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(root / folder / f"c{n}{suffix}.tif", array.T)
            write_json(root / folder / f"c{n}.json", {"spacing": [9, 8, 7]})
    labels = {"background": 0, "a": 1, "b": 2}
    entries = {"channel_names": {"0": "CT"}, "labels": labels, "numTraining": 5, "file_ending": ".tif"}
    write_json(root / "dataset.json", entries)
    out = export(root)
    assert out.holds("c0", *scan(0))
    assert np.abs(np.diag(out.affine("c0"))).tolist() == [7, 8, 9, 1]
    assert "spacing" not in out.notes
