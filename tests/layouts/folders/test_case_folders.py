"""A folder a case, a folder a class, and BIDS."""

import shutil

import pytest

from tests.support.arranging import Scan, build, label, save, write

ARRANGEMENTS = {
    "BraTS 2021": (
        ["B_{0:05d}/B_{0:05d}_flair.nii.gz", "B_{0:05d}/B_{0:05d}_t1.nii.gz"],
        "B_{0:05d}/B_{0:05d}_seg.nii.gz",
    ),
    "BraTS 2023": (
        ["HGG/BraTS-GLI-{0:05d}-000/BraTS-GLI-{0:05d}-000-t1c.nii.gz"],
        "HGG/BraTS-GLI-{0:05d}-000/BraTS-GLI-{0:05d}-000-seg.nii.gz",
    ),
    "KiTS": (["case_{:05d}/imaging.nii.gz"], "case_{:05d}/segmentation.nii.gz"),
    "numbers alone": (["{0}/t1.nii.gz", "{0}/t2.nii.gz"], "{0}/truth.nii.gz"),
    "the number again in the name": (["Patient_{0:02d}/img{0:02d}.nii.gz"], "Patient_{0:02d}/GT.nii.gz"),
    "named as the folder": (["Patient_{0:02d}/Patient_{0:02d}.nii.gz"], "Patient_{0:02d}/GT.nii.gz"),
    "role folders inside": (["p{0}/image/ct.nii.gz"], "p{0}/mask/organ.nii.gz"),
}


@pytest.fixture(params=ARRANGEMENTS)
def arrangement(request, tmp_path):
    images, labels = ARRANGEMENTS[request.param]
    build(tmp_path, images, labels)
    return [name.format(1) for name in images], labels.format(1)


def test_each_folder_is_a_case(arrangement, tmp_path):
    images, mask = arrangement
    scan = Scan(tmp_path)
    assert (scan.dataset.layout, scan.alarms, scan.paths(1)) == ("case-folders", [], (images, [mask]))


def test_a_missing_label(arrangement, tmp_path):
    (tmp_path / arrangement[1]).unlink()
    assert arrangement[1] in Scan(tmp_path).only("pair-label-missing").message


def test_missing_images(arrangement, tmp_path):
    for name in arrangement[0]:
        (tmp_path / name).unlink()
    assert arrangement[0][0] in Scan(tmp_path).only("pair-image-missing").message


def test_a_missing_sequence(tmp_path):
    build(tmp_path, *ARRANGEMENTS["BraTS 2021"])
    (tmp_path / "B_00002/B_00002_flair.nii.gz").unlink()
    assert "B_00002/B_00002_flair.nii.gz" in Scan(tmp_path).only("pair-channel-missing").message


@pytest.mark.parametrize("name", ["W39_1998.09.19_Segm.nii.gz", "final.nii.gz"])
def test_a_label_under_an_odd_name(tmp_path, name):
    build(tmp_path, *ARRANGEMENTS["BraTS 2021"])
    (tmp_path / "B_00002/B_00002_seg.nii.gz").rename(tmp_path / "B_00002" / name)
    assert Scan(tmp_path).only("pair-label-missing").fix.endswith(f"mv B_00002/{name} B_00002/B_00002_seg.nii.gz")


def test_native_brats_values_are_a_note(tmp_path):
    build(tmp_path, ARRANGEMENTS["BraTS 2021"][0])
    for number in range(4):
        save(tmp_path / ARRANGEMENTS["BraTS 2021"][1].format(number), label(values=(1, 2, 4)))
    assert "4 to 3" in Scan(tmp_path).only("declaration-consecutive", "info").fix


def test_a_validation_set_needs_no_labels(tmp_path):
    build(tmp_path, ["Training/a{}/t1.nii.gz", "Validation/b{}/t1.nii.gz"], "Training/a{}/seg.nii.gz")
    scan = Scan(tmp_path)
    assert (scan.alarms, sum(case.test for case in scan.dataset.cases)) == ([], 4)


@pytest.mark.parametrize("downloaded", [0, 1])
def test_kits_without_its_images(tmp_path, downloaded):
    build(tmp_path, labels=["case_{:05d}/segmentation.nii.gz", "case_{:05d}/instances/kidney_instance-1.nii.gz"])
    build(tmp_path, "case_{:05d}/imaging.nii.gz", ids=range(downloaded))
    scan = Scan(tmp_path)
    assert scan.alarms == [("pair-image-missing", "error")]
    assert sum(len(f.files) for f in scan.report.findings if f.check == "pair-image-missing") == 4 - downloaded
    assert [len(case.helpers) for case in scan.dataset.cases] == [1] * 4


def test_kits_whose_last_cases_are_for_testing(tmp_path):
    build(tmp_path, *ARRANGEMENTS["KiTS"])
    build(tmp_path, ARRANGEMENTS["KiTS"][0], ids=range(4, 7))
    assert Scan(tmp_path).alarms == [("pair-label-missing", "warning")]


def test_totalsegmentator(tmp_path):
    build(tmp_path, "s{:04d}/ct.nii.gz", ["s{:04d}/segmentations/liver.nii.gz", "s{:04d}/segmentations/rib_1.nii.gz"])
    write(tmp_path / "meta.csv", "\ufeffimage_id;age;split\ns0000;60;train\ns0001;;train\ns0002;7;val\ns0003;8;test\n")
    scan = Scan(tmp_path)
    assert (scan.alarms, [mask.name for mask in scan.dataset.cases[0].labels]) == ([], ["liver", "rib_1"])
    assert [(s.role, s.cases) for s in scan.dataset.splits][::2] == [
        ("train", ("s0000", "s0001")),
        ("test", ("s0003",)),
    ]
    (tmp_path / "s0001/segmentations/liver.nii.gz").unlink()
    assert "s0001/segmentations/liver.nii.gz" in Scan(tmp_path).only("pair-label-missing", "warning").message


def test_a_brain_mask_beside_the_label_is_a_helper(tmp_path):
    scan = Scan(build(tmp_path, "p{}/t1.nii.gz", ["p{}/seg.nii.gz", "p{}/brain_mask.nii.gz"]))
    assert (scan.paths()[1], scan.dataset.cases[0].helper_files) == (["p0/seg.nii.gz"], ("p0/brain_mask.nii.gz",))


def test_a_label_known_by_its_values_alone_is_a_guess(tmp_path):
    scan = Scan(build(tmp_path, "{}/lgemri.nii.gz", "{}/laendo.nii.gz", ids=["06SR5", "0RZDK", "1D7CU"]))
    assert (scan.dataset.certain, scan.paths()) == (False, (["06SR5/lgemri.nii.gz"], ["06SR5/laendo.nii.gz"]))


def test_an_image_on_another_grid_in_every_case_is_no_channel(tmp_path):
    build(tmp_path, "p{}/SUV.nii.gz", "p{}/SEG.nii.gz")
    build(tmp_path, "p{}/CT.nii.gz", shape=(20, 20, 9))
    assert Scan(tmp_path).paths() == (["p0/SUV.nii.gz"], ["p0/SEG.nii.gz"])


def test_sequences_without_labels_are_a_warning_that_can_be_answered(tmp_path):
    build(tmp_path, ARRANGEMENTS["BraTS 2021"][0])
    assert Scan(tmp_path).alarms == [("pair-none", "warning")]
    assert Scan(tmp_path, label_kind="none").alarms == []


@pytest.mark.parametrize("above", [[""], ["train/", "test/"]])
def test_a_folder_a_class(tmp_path, above):
    scan = Scan(build(tmp_path, [f"{split}{name}/im{{}}.png" for split in above for name in ("NORMAL", "PNEUMONIA")]))
    assert (scan.dataset.label_kind, scan.alarms) == ("classification", [])
    assert "NORMAL, PNEUMONIA" in scan.dataset.inferred[0]


def test_folders_of_patients_are_no_classes(tmp_path):
    assert Scan(build(tmp_path, ["patient1/{}.png", "patient2/{}.png"])).dataset.layout == "folder"


@pytest.fixture
def bids(tmp_path):
    write(tmp_path / "dataset_description.json", {"Name": "Tiny", "BIDSVersion": "1.9.0"})
    build(tmp_path, "sub-0{0}/anat/sub-0{0}_T1w.nii.gz")
    return build(tmp_path, "sub-0{0}/func/sub-0{0}_task-rest_bold.nii.gz", shape=(6, 6, 4, 3))


@pytest.mark.parametrize(
    "name", ["dseg", "label-GM_probseg", "T1w_seg-manual", "space-orig_label-L_desc-T1lesion_mask"]
)
def test_bids_masks_pair_with_their_source(bids, name):
    mask = f"derivatives/manual/sub-0{{0}}/anat/sub-0{{0}}_{name}.nii.gz"
    scan = Scan(build(bids, labels=[mask, "derivatives/prep/sub-0{0}/anat/sub-0{0}_desc-brain_mask.nii.gz"]))
    assert (scan.alarms, scan.paths()) == ([], (["sub-00/anat/sub-00_T1w.nii.gz"], [mask.format(0)]))
    assert (scan.dataset.cases[0].patient, len(scan.dataset.cases[0].helpers)) == ("sub-00", 1)


def test_a_bids_mask_in_another_space_is_not_held_against_the_raw_image(bids):
    build(bids, labels="derivatives/prep/sub-0{0}/anat/sub-0{0}_dseg.nii.gz")
    build(bids, labels="derivatives/prep/sub-0{0}/anat/sub-0{0}_space-MNI_dseg.nii.gz", shape=(9, 9, 9))
    scan = Scan(bids)
    assert (scan.alarms, [len(case.files) for case in scan.dataset.cases]) == ([], [2] * 4)


def test_bids_partners_that_are_missing(bids):
    build(bids, labels="derivatives/manual/sub-0{0}/anat/sub-0{0}_dseg.nii.gz", ids=range(3))
    assert Scan(bids).only("pair-label-missing", "warning").files == ("sub-03/anat/sub-03_T1w.nii.gz",)
    shutil.rmtree(bids / "sub-03")
    (bids / "sub-01/anat/sub-01_T1w.nii.gz").unlink()
    assert Scan(bids).only("pair-image-missing").files == ("derivatives/manual/sub-01/anat/sub-01_dseg.nii.gz",)


def test_bids_without_derivatives(bids):
    scan = Scan(bids)
    assert (scan.alarms, len(scan.dataset.cases)) == ([], 4)
    assert "no image and label pairs found: labels not checked" in scan.report.unchecked


@pytest.mark.parametrize("raw", ["", "rawdata/"])
def test_bids_datasets_side_by_side_keep_their_subjects_apart(tmp_path, raw):
    for site, mask in (("north", "dseg"), ("south", "label-L_mask")):
        write(tmp_path / site / raw / "dataset_description.json", {"Name": site})
        labels = f"{site}/derivatives/manual/sub-0{{0}}/anat/sub-0{{0}}_{mask}.nii.gz"
        build(tmp_path, f"{site}/{raw}sub-0{{0}}/anat/sub-0{{0}}_T1w.nii.gz", labels)
    scan = Scan(tmp_path)
    assert (scan.alarms, len({case.patient for case in scan.dataset.cases})) == ([], 8)
    assert all(len({path[:5] for path in case.files}) == 1 and case.label for case in scan.dataset.cases)
    (tmp_path / f"south/{raw}sub-01/anat/sub-01_T1w.nii.gz").unlink()
    assert Scan(tmp_path).only("pair-image-missing").case.startswith("south/sub-01")


@pytest.mark.parametrize("mask", ["drawn/sub-0{0}/anat/sub-0{0}_dseg.nii.gz", "labels/sub-0{0}_T1w.nii.gz"])
def test_labels_kept_beside_a_bids_dataset(tmp_path, mask):
    write(tmp_path / "study/dataset_description.json", {"Name": "Tiny"})
    scan = Scan(build(tmp_path, "study/sub-0{0}/anat/sub-0{0}_T1w.nii.gz", mask))
    assert (scan.alarms, scan.paths()) == ([], (["study/sub-00/anat/sub-00_T1w.nii.gz"], [mask.format(0)]))
