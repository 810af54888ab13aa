"""Slips in datasets that are arranged as well-known public ones are."""

import json
import shutil

import pytest

from tests.support.arranging import FLAT, Scan, build, keyed, nnunet, write

VOLUMES = [f"patient00{number}_frame01" for number in range(6)]
SLICES = [f"{volume}_slice_{number}" for volume in VOLUMES for number in (1, 2)]


def lines(path, entries):
    write(path, "\n".join(entries) + "\n")


@pytest.fixture
def cardiac(tmp_path):
    keyed(tmp_path, [f"data/{id}.h5" for id in VOLUMES])
    keyed(tmp_path, [f"data/slices/{id}.h5" for id in SLICES], FLAT)
    lines(tmp_path / "splits/1/labeled.txt", [f"data/slices/{id}.h5" for id in SLICES[:2]])
    lines(tmp_path / "splits/1/unlabeled.txt", [f"data/slices/{id}.h5" for id in SLICES[2:8]])
    lines(tmp_path / "splits/val.txt", VOLUMES[4:])
    assert Scan(tmp_path).alarms == []
    return tmp_path


def test_slices_do_not_stand_in_for_a_lost_validation_volume(cardiac):
    (cardiac / f"data/{VOLUMES[4]}.h5").unlink()
    assert VOLUMES[4] in Scan(cardiac).only("split-unknown-case").message


def test_a_training_list_may_name_the_scans_of_slices(tmp_path):
    keyed(tmp_path, [f"volumes/{id}.h5" for id in VOLUMES[4:]])
    keyed(tmp_path, [f"slices/{id}.h5" for id in SLICES[:8]], FLAT)
    lines(tmp_path / "train.list", VOLUMES[:4])
    lines(tmp_path / "val.list", VOLUMES[4:])
    assert Scan(tmp_path).alarms == []


@pytest.mark.parametrize("entry", ["data/{}.h5", "data/slices/{}.npz"])
def test_a_listed_path_with_a_wrong_folder_or_ending(cardiac, entry):
    lines(cardiac / "splits/1/labeled.txt", [f"./data/slices/{SLICES[0]}.h5", entry.format(SLICES[1])])
    assert f"data/slices/{SLICES[1]}.h5" in Scan(cardiac).only("split-unknown-case").fix


def test_a_case_needs_its_label_if_any_list_calls_it_labelled(cardiac):
    keyed(cardiac, [f"data/slices/{SLICES[2]}.h5"], FLAT, ["image"])
    assert Scan(cardiac).alarms == []
    lines(cardiac / "splits/2/labeled.txt", SLICES[:4])
    assert Scan(cardiac).only("key-missing").case == SLICES[2]


def test_the_only_validation_list_names_nothing_that_exists(tmp_path):
    build(tmp_path, "images/c{}.nii.gz", "labels/c{}.nii.gz")
    lines(tmp_path / "train.txt", ["c0", "c1", "c2", "c3"])
    lines(tmp_path / "val.txt", ["c4", "c5"])
    assert Scan(tmp_path).only("split-unknown-case").files == ("val.txt",)


def test_one_file_breaks_the_name_that_all_case_folders_share(tmp_path):
    keyed(tmp_path, [f"set/id{number}/mri_norm2.h5" for number in range(5)] + ["set/id5/mri_norm.h5"])
    assert "mv set/id5/mri_norm.h5 set/id5/mri_norm2.h5" in Scan(tmp_path).only("pair-image-missing").fix


@pytest.fixture
def brains(tmp_path):
    training, validation = "BraTS_TrainingData/Tr_{0}/Tr_{0}_", "BraTS_ValidationData/Va_{0}/Va_{0}_"
    build(tmp_path, [f"{training}t1.nii", f"{training}t2.nii"], f"{training}seg.nii", ids=range(10, 15))
    build(tmp_path, [f"{validation}t1.nii", f"{validation}t2.nii"], ids=(10, 11))
    lines(tmp_path / "BraTS_ValidationData/name_mapping_validation.csv", ["BraTS_2020_subject_ID", "Va_10", "Va_11"])
    return tmp_path / "BraTS_TrainingData"


def test_brats_with_its_unlabelled_validation_data_is_sound(brains):
    assert Scan(brains.parent).alarms == []


def test_an_empty_case_folder(brains):
    (brains / "Tr_15").mkdir()
    (brains / "notes").mkdir()
    assert "Tr_15/Tr_15_t1.nii" in Scan(brains).only("pair-image-missing").message
    assert Scan(brains, exclude=("Tr_15",)).alarms == []


def test_a_label_with_the_id_of_another_case(brains):
    (brains / "Tr_11/Tr_11_seg.nii").rename(brains / "Tr_11/Tr_12_seg.nii")
    assert Scan(brains).only("pair-label-missing").case == "Tr_11"


def test_channels_that_are_named_instead_of_numbered(tmp_path):
    root = nnunet(tmp_path, channels=2, channel_names={"0": "T2", "1": "ADC"})
    for number, name in enumerate(("t2", "adc")):
        (root / f"imagesTr/case_1_000{number}.nii.gz").rename(root / f"imagesTr/case_1_{name}.nii.gz")
    scan = Scan(root)
    assert scan.alarms == [("name-channel-suffix", "error")]
    assert any("case_1_adc.nii.gz imagesTr/case_1_0001" in finding.fix for finding in scan.report.findings)


def test_a_misspelt_label_folder_is_pointed_out(tmp_path):
    root = nnunet(tmp_path)
    (root / "labelsTr").rename(root / "labelTr")
    assert "labelTr/" in Scan(root).only("pair-label-missing").fix


def items(numbers):
    return [{"image": f"imagesTr/c{n}.nii.gz", "label": f"labelsTr/c{n}.nii.gz"} for n in numbers]


def test_nnunet_v1_image_without_its_suffix(tmp_path):
    build(tmp_path, "imagesTr/c{}_0000.nii.gz", "labelsTr/c{}.nii.gz", ids=range(5))
    write(tmp_path / "dataset.json", {"modality": {"0": "MR"}, "training": items(range(5))})
    (tmp_path / "imagesTr/c1_0000.nii.gz").rename(tmp_path / "imagesTr/c1.nii.gz")
    assert Scan(tmp_path).only("name-channel-suffix").files == ("imagesTr/c1.nii.gz",)


def test_a_datalist_item_with_a_key_of_its_own(tmp_path):
    build(tmp_path, "imagesTr/c{}.nii.gz", "labelsTr/c{}.nii.gz")
    odd = json.loads(json.dumps(items([3])).replace('"label"', '"mask"'))
    write(tmp_path / "datalist.json", {"training": items(range(3)) + odd})
    assert "c3.nii.gz" in Scan(tmp_path).only("manifest-unreadable").message


def test_a_datalist_that_validates_without_labels(tmp_path):
    build(tmp_path, "imagesTr/c{}.nii.gz", "labelsTr/c{}.nii.gz")
    write(tmp_path / "datalist.json", {"training": items(range(3)), "validation": [{"image": "imagesTr/c3.nii.gz"}]})
    (tmp_path / "labelsTr/c3.nii.gz").unlink()
    assert Scan(tmp_path).only("pair-label-missing", "warning").case == "c3"


def test_a_3dunet_phase_without_labels_or_files(tmp_path):
    keyed(tmp_path, ["train/a.h5", "train/b.h5"], keys=("raw", "label"))
    keyed(tmp_path, ["val/c.h5"], keys=["raw"])
    config = write(tmp_path / "c.yaml", "\ufeffloaders: {train: {file_paths: [train]}, val: {file_paths: [val]}}")
    assert Scan(config).only("key-missing").files == ("val/c.h5",)
    assert not Scan(config).dataset.flaws
    shutil.move(tmp_path / "val/c.h5", tmp_path / "c.h5")
    assert "val/*.h5" in Scan(config).only("pair-image-missing").message


def test_a_list_of_image_and_label_paths(tmp_path):
    build(tmp_path, "images/c{}.nii.gz", "labels/c{}.nii.gz")
    pairs = [f"images/c{n}.nii.gz labels/c{n}.nii.gz" for n in range(4)]
    lines(tmp_path / "train.txt", pairs)
    assert Scan(tmp_path).alarms == []
    lines(tmp_path / "train.txt", [*pairs[:3], "images/c3.nii.gz labels/c33.nii.gz"])
    assert "labels/c33.nii.gz" in Scan(tmp_path).only("split-unknown-case").message


def test_a_datalist_item_with_a_channel_less(tmp_path):
    build(tmp_path, ["t1/c{}.nii.gz", "t2/c{}.nii.gz"], "labelsTr/c{}.nii.gz")
    listed = [{**item, "image": [f"t1/c{n}.nii.gz", f"t2/c{n}.nii.gz"]} for n, item in enumerate(items(range(4)))]
    listed[2]["image"].pop()
    write(tmp_path / "datalist.json", {"training": listed})
    assert "t1/c2.nii.gz is 1; expected 2" in Scan(tmp_path).only("manifest-unreadable").message


def test_a_case_under_the_dataset_key_with_a_channel_less(tmp_path):
    ids = [f"c{n}" for n in range(5)]
    listed = {id: {"images": [f"imagesTr/{id}_000{n}.nii.gz" for n in (0, 1)]} for id in ids}
    listed = {id: {**case, "label": f"labelsTr/{id}.nii.gz"} for id, case in listed.items()}
    listed["c3"]["images"].pop()
    root = nnunet(tmp_path, ids=ids, channels=2, dataset=listed)
    assert "c3" in Scan(root).only("manifest-unreadable").message


def test_a_channel_suffix_that_was_added_twice(tmp_path):
    root = nnunet(tmp_path)
    (root / "imagesTr/case_1_0000.nii.gz").rename(root / "imagesTr/case_1_0000_0000.nii.gz")
    assert Scan(root).only("name-channel-suffix").fix.endswith(" imagesTr/case_1_0000.nii.gz")


def test_a_key_twice_in_yaml(tmp_path):
    build(tmp_path, "raw_splitted/imagesTr/c{}_0000.nii.gz", "raw_splitted/labelsTr/c{}.nii.gz", ids=[0])
    write(tmp_path / "raw_splitted/labelsTr/c0.json", {"instances": {"1": 0, "2": 0}})
    write(tmp_path / "dataset.yaml", "task: T\ndim: 3\nlabels: {0: a, 0: b}\nmodalities: {0: MR}\n")
    assert ("manifest-repeated-key", "error") in Scan(tmp_path).alarms
