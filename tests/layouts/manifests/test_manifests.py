"""MONAI datalists, the Decathlon, nnU-Net v1 and nnDetection."""

import json
import pickle
import shutil

import numpy as np
import pytest

from tests.support.arranging import Scan, build, image, label, save, write
from tests.support.running import scan_data


def item(number, **changes):
    return {"image": f"./imagesTr/c{number}.nii.gz", "label": f"./labelsTr/c{number}.nii.gz", **changes}


@pytest.fixture
def files(tmp_path):
    return build(tmp_path / "Task04_Tiny", "imagesTr/c{}.nii.gz", "labelsTr/c{}.nii.gz", ids=range(5))


def datalist(root, **sections):
    return write(root / "datalist.json", {"training": [item(n) for n in range(4)], "validation": [item(4)], **sections})


def decathlon(root, **entries):
    labels = {"0": "background", "1": "organ", "2": "tumour"}
    usual = {"modality": {"0": "MRI"}, "labels": labels, "tensorImageSize": "4D", "licence": "CC0", "numTraining": 5}
    return write(root / "dataset.json", {**usual, "training": [item(n) for n in range(5)], "test": [], **entries})


def test_a_datalist_is_found_in_its_folder_or_named(files):
    path = datalist(files)
    for scan in (Scan(files), Scan(path)):
        assert (scan.dataset.layout, scan.dataset.reader.library, scan.alarms) == ("datalist", "nibabel", [])
        assert (scan.status("pair-names"), scan.status("split-overlap")) == ("passed", "passed")


def test_a_datalist_elsewhere(files, tmp_path):
    path = datalist(tmp_path / "code/lists")
    assert "--base-dir" in Scan(path).only("pair-image-missing").fix
    assert Scan(path, base_dir=str(files)).alarms == []
    assert Scan(datalist(files / "lists")).alarms == []


def test_absolute_paths_channels_and_bare_test_images(files):
    build(files, ["t2/c{}.nii.gz", "imagesTs/t{}.nii.gz"])
    items = [item(n, image=[str(files / f"imagesTr/c{n}.nii.gz"), f"t2/c{n}.nii.gz"]) for n in range(4)]
    scan = Scan(datalist(files, training=items, validation=[], test=["imagesTs/t0.nii.gz"]))
    assert scan.paths() == (["imagesTr/c0.nii.gz", "t2/c0.nii.gz"], ["labelsTr/c0.nii.gz"])
    assert (scan.alarms, scan.dataset.cases[-1].test) == ([], True)


@pytest.mark.parametrize("written", ["labelsTr/c4.nii", "labelsTr/C4.nii.gz ", "labelsTr/c4.NII.GZ "])
def test_a_path_that_is_nearly_right(files, written):
    finding = Scan(datalist(files, validation=[item(4, label=written)]).parent).only("pair-label-missing")
    assert finding.fix == "Write labelsTr/c4.nii.gz in datalist.json."


def test_an_item_without_a_label(files):
    path = datalist(files, training=[item(0), item(1), {"image": item(2)["image"]}])
    assert Scan(path).only("pair-label-missing").files == ("imagesTr/c2.nii.gz",)


def test_an_item_without_an_image(files):
    path = datalist(files, training=[item(0), {"label": item(2)["label"]}, 7])
    assert 'item 2 of "training"' in Scan(path).only("manifest-unreadable").message


@pytest.mark.parametrize("target", [1, [0, 1], "tumour"])
def test_classification_labels(files, target):
    scan = Scan(write(files / "list.json", {"training": [item(n, label=target) for n in range(5)]}))
    assert (scan.alarms, scan.dataset.label_kind) == ([], "classification")


def test_images_alone(files):
    scan = Scan(write(files / "list.json", [{"image": item(n)["image"]} for n in range(5)]))
    assert (scan.alarms, scan.status("pair-none")) == ([], "skipped")


def test_two_lists_zipped_out_of_order(files):
    crossed = [item(0), item(1, label=item(2)["label"]), item(2, label=item(1)["label"]), item(3)]
    scan = Scan(datalist(files, training=crossed))
    assert (scan.alarms, [f.case for f in scan.report.findings]) == ([("pair-names", "warning")], ["c1", "c2"])


def test_the_folds_of_auto3dseg(files):
    scan = Scan(write(files / "list.json", {"training": [item(n, fold=n % 2) for n in range(5)]}))
    assert [(s.fold, s.role, s.cases) for s in scan.dataset.splits][:2] == [
        ("0", "train", ("c1", "c3")),
        ("0", "val", ("c0", "c2", "c4")),
    ]
    assert scan.alarms == []


def test_a_case_on_both_sides(files):
    assert Scan(datalist(files, validation=[item(4), item(2)])).only("split-overlap").case == "c2"


def test_a_listed_folder_without_a_series(files):
    write(files / "series/1.txt", "")
    assert "folder" in Scan(datalist(files, validation=[item(4, image="series")])).only("layout-unsupported").message


def test_a_table_of_paths(files):
    rows = [f"c{n};imagesTr/c{n}.nii.gz;labelsTr/c{n}.nii.gz;{'val' if n else 'train'}" for n in range(5)]
    scan = Scan(write(files / "cases.csv", "\r\n".join(["\ufeffID;Image;Mask;Split", *rows, ""])))
    assert (scan.alarms, scan.paths(), len(scan.dataset.splits)) == (
        [],
        (["imagesTr/c0.nii.gz"], ["labelsTr/c0.nii.gz"]),
        2,
    )


def test_a_datalist_that_cannot_be_parsed_is_not_passed_over(files):
    write(files / "datalist.json", '{"training": [{"image": "imagesTr/c0.nii.gz"')
    assert "line 1" in Scan(files).only("manifest-unreadable").message


def test_the_decathlon_with_a_wrong_tensor_size_and_extra_keys(files):
    path = decathlon(files)
    for scan in (Scan(files), Scan(path), Scan(files, layout="decathlon")):
        assert (scan.dataset.layout, scan.dataset.classes[2], scan.alarms) == ("decathlon", "tumour", [])


def test_the_decathlon_with_its_hidden_files(files):
    (decathlon(files).parent / "imagesTr/._c0.nii.gz").write_bytes(b"\x00\x05\x16\x07" + bytes(200))
    assert Scan(files).only("name-hidden", "info").files == ("imagesTr/._c0.nii.gz",)


def test_the_decathlon_without_an_image(files):
    (decathlon(files).parent / "imagesTr/c3.nii.gz").unlink()
    assert "imagesTr/c3.nii.gz" in Scan(files).only("pair-image-missing").message


def test_test_images_that_were_not_downloaded(files):
    decathlon(files, test=["./imagesTs/t1.nii.gz"])
    assert "imagesTs/t1.nii.gz" in Scan(files).only("pair-image-missing", "warning").message


def test_a_case_that_the_decathlon_does_not_list(files):
    decathlon(files, training=[item(n) for n in range(4)], numTraining=4)
    assert Scan(files).only("layout-unused", "warning").files == ("imagesTr/c4.nii.gz", "labelsTr/c4.nii.gz")


def test_nnunet_v1_lists_images_without_their_channel(files):
    shutil.rmtree(files / "imagesTr")
    build(files, ["imagesTr/c{}_0000.nii.gz", "imagesTr/c{}_0001.nii.gz"], ids=range(5))
    scan = Scan(decathlon(files, modality={"0": "T1", "1": "T2"}).parent)
    assert (scan.dataset.layout, scan.alarms, scan.dataset.cases[0].id) == ("nnunet-v1", [], "c0")
    assert [volume.name for volume in scan.dataset.cases[0].images] == ["T1", "T2"]
    assert not [finding for finding in scan.report.findings if finding.check == "split-folds"]
    (files / "imagesTr/c2_0001.nii.gz").unlink()
    assert "c2_0001" in Scan(files).only("pair-image-missing").message


TASK = "task: Task100_Tiny\ndim: 3\ntest_labels: False\nlabels:\n  '0': lesion\nmodalities:\n  '0': CT\n"


def test_the_pickled_folds_of_nnunet_v1(files, tmp_path):
    shutil.rmtree(files / "imagesTr")
    decathlon(build(files, "imagesTr/c{}_0000.nii.gz", ids=range(5)))
    ids = np.array([f"c{n}" for n in range(5)])
    folds = [{"train": np.delete(ids, n), "val": ids[n : n + 1]} for n in range(5)]
    (files / "splits_final.pkl").write_bytes(pickle.dumps(folds))
    scan = Scan(files)
    assert (scan.alarms, len(scan.dataset.splits), scan.dataset.left_out) == ([], 10, ())
    folds[2]["train"] = ids
    (tmp_path / "other.pkl").write_bytes(pickle.dumps(folds))
    assert Scan(files, splits=str(tmp_path / "other.pkl")).only("split-overlap").case == "c2"


@pytest.fixture
def task(tmp_path):
    root = build(tmp_path / "Task100_Tiny", "raw_splitted/imagesTr/c{}_0000.nii.gz", "raw_splitted/labelsTr/c{}.nii.gz")
    for number in range(4):
        write(root / f"raw_splitted/labelsTr/c{number}.json", {"instances": {"1": 0, "2": 0}})
    write(root / "dataset.yaml", TASK)
    return root


def test_nndetection_with_a_negative_case_and_test_images(task):
    save(task / "raw_splitted/labelsTr/c1.nii.gz", label(values=()))
    write(task / "raw_splitted/labelsTr/c1.json", {"instances": {}})
    save(task / "raw_splitted/imagesTs/t_0000.nii.gz", image())
    scan = Scan(task)
    assert (scan.dataset.label_kind, scan.alarms, scan.status("sidecar-instances")) == ("instances", [], "passed")


@pytest.mark.parametrize(
    ("drawn", "instances", "check", "words"),
    [
        ((1, 2), {"1": 0}, "sidecar-instances", "the mask holds 1, 2"),
        ((1,), {"1": 0, "2": 0}, "sidecar-instances", "declares the instances 1, 2"),
        ((1, 3), {"1": 0, "3": 0}, "sidecar-instances", "consecutive"),
        ((1, 2), {"1": 0, "2": 1}, "sidecar-instances", "the class 1"),
        ((1, 2), {"0": 0, "1": 0}, "manifest-unreadable", 'from "1" up'),
        ((1, 2), None, "manifest-unreadable", "is missing"),
    ],
)
def test_instances_against_their_json(task, drawn, instances, check, words):
    save(task / "raw_splitted/labelsTr/c1.nii.gz", label(values=drawn))
    sidecar = write(task / "raw_splitted/labelsTr/c1.json", {"instances": instances})
    if instances is None:
        sidecar.unlink()
    finding = Scan(task).only(check)
    assert (finding.files[0], words in finding.message) == ("raw_splitted/labelsTr/c1.json", True)


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"dim": "3"}, "declaration-keys"),
        ({"target_class": "0"}, "declaration-keys"),
        ({"labels": {"0": "a", "2": "b"}}, "declaration-consecutive"),
        ({"modalities": {"1": "CT"}}, "declaration-channels"),
    ],
)
def test_the_declaration_of_nndetection(task, changes, check):
    (task / "dataset.yaml").unlink()
    usual = {"task": task.name, "dim": 3, "labels": {"0": "lesion"}, "modalities": {"0": "CT"}, "test_labels": False}
    write(task / "dataset.json", json.dumps({**usual, **changes}))
    assert Scan(task).only(check).files == ("dataset.json",)


@pytest.mark.parametrize(("old", "words"), [("'", "no text"), ("test_labels: False", "test_labels")])
def test_yaml_that_nndetection_refuses(task, old, words):
    write(task / "dataset.yaml", TASK.replace(old, ""))
    found = scan_data(task, select=("declaration-*",)).report.findings
    assert {(finding.check, words in finding.message) for finding in found} == {("declaration-keys", True)}


def test_a_dot_in_an_id_of_nndetection(task):
    for path in list(task.glob("raw_splitted/*/c1*")):
        path.rename(path.with_name(path.name.replace("c1", "c.1")))
    assert "c.json" in Scan(task).only("name-reserved").message


def test_a_dot_on_the_path_of_nndetection(task):
    assert "v1.2" in Scan(task.rename(task.with_name("v1.2"))).only("name-folder", "warning").message
