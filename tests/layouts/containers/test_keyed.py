"""HDF5 and .npz files with keys."""

import h5py
import numpy as np
import pytest

from tests.support.arranging import FLAT, Scan, image, keyed, label, save, write
from tests.support.content import only, quiet, scan_as
from tests.support.running import alarms, findings, scan_data

FILES = [f"c{number}.h5" for number in range(4)]


@pytest.mark.parametrize(
    "keys", [("image", "label"), ("raw", "label"), ("data", "seg"), ("x", "y"), ("volumes/raw", "volumes/labels/ids")]
)
@pytest.mark.parametrize("ending", [".h5", ".npz"])
def test_a_case_a_file(tmp_path, keys, ending):
    scan = Scan(keyed(tmp_path, [f"c{number}{ending}" for number in range(3)], keys=keys))
    case = scan.dataset.cases[0]
    assert (scan.alarms, scan.dataset.certain, case.id, (case.images[0].key, case.label.key)) == ([], True, "c0", keys)


@pytest.mark.parametrize(
    "form", ["case_{n}/{role}", "{role}s/case_{n}", "{role}_{n}", "site/a/p{n}/{role}", "train/{role}s/{n}"]
)
def test_many_cases_in_one_file(tmp_path, form):
    arrays = {
        form.format(n=n, role=role): array
        for n in range(4)
        for role, array in (("image", image(n)), ("label", label()))
    }
    scan = Scan(save(tmp_path / "all.h5", **arrays))
    assert scan.alarms == []
    assert [case.label.key for case in scan.dataset.cases] == [form.format(n=n, role="label") for n in range(4)]
    del arrays[form.format(n=2, role="label")]
    assert (
        f"'{form.format(n=2, role='label')}' is missing"
        in Scan(save(tmp_path / "all.h5", **arrays)).only("key-missing").message
    )


def test_sequences_helpers_and_other_arrays(tmp_path):
    extra = {"spacing": np.ones(3), "weight": image(), "mask": label(), "image_small": image("", (6, 5, 4))}
    for name in FILES:
        save(tmp_path / name, t1=image(1), flair=image(2), seg=label(), **extra)
    scan = Scan(tmp_path)
    assert scan.dataset.inferred[:3] == ("image keys: flair, t1", "label key: seg", "helper key: mask")


def test_a_channel_axis(tmp_path):
    [case] = Scan(save(tmp_path / "c.h5", raw=image("", (2, 12, 10, 8)), label=label())).dataset.cases
    assert (case.images[0].channel_count, case.label.key) == (2, "label")


def test_keys_without_names_are_a_guess(tmp_path):
    keyed(tmp_path, ["a.npz", "b.npz"], keys=("arr_0", "arr_1"))
    keyed(tmp_path, ["c.npz"], keys=("arr_0",))
    assert Scan(tmp_path).alarms == [("key-missing", "warning")]
    assert Scan(tmp_path, image_key="arr_0", label_key="arr_1").alarms == [("key-missing", "error")]


@pytest.mark.parametrize(
    ("keys", "fix"), [(("image", "mask"), "'mask' to 'label'"), (("img", "label"), "'img' to 'image'")]
)
def test_a_key_named_otherwise(tmp_path, keys, fix):
    keyed(keyed(tmp_path, FILES), ["odd.h5"], keys=keys)
    finding = Scan(tmp_path).only("key-missing")
    assert (finding.files, fix in finding.fix) == (("odd.h5",), True)


def test_a_folder_with_a_spelling_of_its_own(tmp_path):
    keyed(keyed(tmp_path, [f"a/{name}" for name in FILES]), ["b/d.h5", "b/e.h5"], keys=("raw", "label"))
    assert Scan(tmp_path).alarms == [("key-missing", "warning")]


def test_one_file_does_not_set_the_keys_of_unrelated_ones(tmp_path):
    for name in FILES:
        save(tmp_path / name, **{name: image(name)})
    assert Scan(keyed(tmp_path, ["xy.h5"], keys=("x", "y"))).dataset.layout == "folder"


def test_a_file_without_any_key(tmp_path):
    h5py.File(keyed(tmp_path, FILES) / "odd.h5", "w").close()
    scan = Scan(tmp_path)
    assert scan.alarms == [("key-missing", "error")]
    assert "found no array" in scan.report.findings[0].message


def test_a_configured_key_that_no_file_has_is_one_finding(tmp_path):
    finding = Scan(keyed(tmp_path, FILES), label_key="gt").only("key-missing")
    assert finding.message == "the key 'gt' is missing in every case; found 'image', 'label'"


def test_what_cannot_be_read_is_not_missing(tmp_path):
    (keyed(tmp_path, FILES) / "c1.h5").write_bytes(b"\x89HDF")
    with h5py.File(tmp_path / "c2.h5", "r+") as file:
        del file["label"]
        file["label"] = h5py.ExternalLink("gone.h5", "/label")
    scan = Scan(tmp_path)
    assert (scan.alarms, [case.complete for case in scan.dataset.cases]) == ([], [True, False, False, True])


@pytest.mark.parametrize("folder", ["test", "unlabeled"])
def test_some_folders_need_no_label(tmp_path, folder):
    keyed(keyed(tmp_path, [f"train/{name}" for name in FILES]), [f"{folder}/t.h5"], keys=("image",))
    assert Scan(tmp_path).alarms == []


def test_the_cases_of_an_unlabelled_list_need_no_label(tmp_path):
    keyed(keyed(tmp_path, FILES), ["u.h5"], keys=("image",))
    write(tmp_path / "train_unlabel.list", "u\n")
    assert Scan(tmp_path).alarms == []


def test_the_folder_is_the_id_where_every_file_has_one_name(tmp_path):
    keyed(tmp_path, [f"Training Set/{id}/mri_norm2.h5" for id in ("06SR5", "0RZDK", "1D7CU")])
    write(tmp_path / "train.list", "06SR5\n0RZDK\n")
    write(tmp_path / "train_1_label.list", "06SR5\n")
    write(tmp_path / "test.list", "1D7CU\n")
    scan = Scan(tmp_path)
    assert (scan.alarms, [case.id for case in scan.dataset.cases]) == ([], ["06SR5", "0RZDK", "1D7CU"])


def test_synapse_has_slices_to_train_and_volumes_to_test(tmp_path):
    keyed(tmp_path, [f"train_npz/case0005_slice00{number}.npz" for number in range(3)], FLAT)
    keyed(tmp_path, ["test_vol_h5/case0001.npy.h5"])
    scan = Scan(tmp_path)
    assert (scan.alarms, [case.scan for case in scan.dataset.cases]) == ([], [None, *["case0005"] * 3])
    assert scan.status("key-rank") == "passed"
    keyed(tmp_path, ["test_vol_h5/case0005.npy.h5"])
    assert "case0005" in Scan(tmp_path).only("split-patient", "warning").message


def test_a_case_whose_group_is_empty(tmp_path):
    path = save(
        tmp_path / "all.h5", **{f"p{n}/{k}": a for n in range(4) for k, a in (("image", image(n)), ("label", label()))}
    )
    with h5py.File(path, "a") as file:
        file.create_group("metadata")
    assert Scan(path).alarms == []
    with h5py.File(path, "a") as file:
        file.create_group("p4")
    scan = Scan(path)
    assert scan.alarms == [("key-missing", "error")]
    assert "'p4/image' is missing; found no array" in scan.report.findings[0].message


def test_a_slice_among_volumes(tmp_path):
    keyed(keyed(tmp_path, FILES), ["odd.h5"], FLAT)
    assert "has 2 spatial axes (24x20); expected 3" in Scan(tmp_path).only("key-rank").message


def test_a_flat_label_is_not_blamed_on_its_image(tmp_path):
    save(keyed(tmp_path, FILES) / "odd.h5", image=image("odd"), label=label(FLAT))
    assert alarms(scan_data(tmp_path)) == {"shape-mismatch"}


def _stacks(rows):
    sizes = {"train": (30, rows), "val": (20, 20), "test": (20, 20)}
    images = {f"{part}_images": image(part, (count, 28, 28)) for part, (count, _) in sizes.items()}
    return images | {f"{part}_labels": image(part, (count, 1)) % 3 for part, (_, count) in sizes.items()}


def test_medmnist(tmp_path):
    scan = Scan(save(tmp_path / "mnist.npz", **_stacks(30)))
    assert (scan.alarms, scan.dataset.label_kind, scan.status("key-samples")) == ([], "classification", "passed")
    assert [split.role for split in scan.dataset.splits] == ["train", "val", "test"]
    assert "has 29 rows" in Scan(save(tmp_path / "mnist.npz", **_stacks(29))).only("key-samples").message


@pytest.mark.parametrize("target", [np.int64(1), np.array([0, 1, 0])])
def test_a_class_beside_each_image(tmp_path, target):
    for name in FILES:
        save(tmp_path / name, image=image(name), label=target)
    scan = Scan(tmp_path)
    assert (scan.alarms, scan.dataset.label_kind) == ([], "classification")


def test_stacked_segmentations(tmp_path):
    for name in ("train", "val"):
        save(tmp_path / f"{name}.h5", images=image(name, (9, 24, 20)), masks=label((9, 24, 20)))
    scan = Scan(tmp_path)
    assert (scan.alarms, [split.role for split in scan.dataset.splits]) == ([], ["train", "val"])


def test_the_config_of_pytorch_3dunet(tmp_path):
    keyed(tmp_path, ["a/1.h5", "a/2.h5", "b/3.h5"], keys=("em", "cells"))
    keys = "raw_internal_path: em, label_internal_path: cells"
    config = "loaders: {" + keys + ", train: {file_paths: [a]}, val: {file_paths: [%s]}}"
    scan = Scan(write(tmp_path / "train.yml", config % "b/3.h5"))
    assert (scan.alarms, [split.cases for split in scan.dataset.splits]) == ([], [("1", "2"), ("3",)])
    assert Scan(write(tmp_path / "train.yml", config % "a/2.h5")).alarms == [("split-overlap", "error")]
    assert "b/4.h5" in Scan(write(tmp_path / "train.yml", config % "b/3.h5, b/4.h5")).only("pair-image-missing").message


def test_acdc_is_quiet(shared_data):
    scan = Scan(shared_data / "acdc")
    assert (scan.alarms, scan.status("split-patient"), len({c.patient for c in scan.dataset.cases})) == (
        [],
        "passed",
        5,
    )


def scribbled(folder, change):
    for number in range(6):
        arrays = {"image": image(number), "label": label(), "scribble": 2 * label(), "spacing": np.ones(3)}
        with h5py.File(folder / f"c{number}.h5", "w") as file:
            file.update(change(arrays) if number == 3 else arrays)
    return folder


def test_a_second_label_key_is_checked(tmp_path):
    cut = scribbled(tmp_path, lambda arrays: {**arrays, "scribble": arrays["scribble"][1:]})
    assert only(scan_data(cut), "shape-mismatch", "warning", "c3.h5").location.key == "scribble"
    absent = scribbled(tmp_path, lambda arrays: {key: array for key, array in arrays.items() if key != "scribble"})
    assert "Rename" not in only(scan_data(absent), "key-missing", "warning", "c3.h5", "'scribble'").fix


def test_every_key_is_in_a_case_or_left_out(tmp_path):
    outcome = scan_as(scribbled(tmp_path, dict), image_key="/image", label_key="/label")
    quiet(outcome, "key-missing")
    assert [helper.key for helper in outcome.dataset.cases[0].helpers] == ["scribble"]
    assert [item.key for item in outcome.dataset.left_out] == ["spacing"] * 6


@pytest.mark.parametrize("setting", ["image_key", "label_key"])
def test_a_named_key_that_no_file_has(tmp_path, setting):
    (finding,) = findings(scan_as(scribbled(tmp_path, dict), **{setting: "contour"}), "key-missing")
    assert (finding.severity, "'contour' is missing in every case" in finding.message) == ("error", True)
