"""Pairs by name, in the arrangements of public datasets."""

import pytest

from tests.support.arranging import Scan, build, image, label, save

# The images and the label of the case with the id 1.
ARRANGEMENTS = {
    "plain": (["images/c{}.nii.gz"], "labels/c{}.nii.gz"),
    "AMOS without its JSON": (["imagesTr/amos_{:04d}.nii.gz"], "labelsTr/amos_{:04d}.nii.gz"),
    "BTCV": (["Training/img/img{:04d}.nii.gz"], "Training/label/label{:04d}.nii.gz"),
    "LiTS": (["volume-{}.nii"], "segmentation-{}.nii"),
    "LiTS on Kaggle": (["volume_pt1/volume-{}.nii"], "segmentations/segmentation-{}.nii"),
    "FLARE": (["images/FLARE22_Tr_{:04d}_0000.nii.gz"], "labels/FLARE22_Tr_{:04d}.nii.gz"),
    "COVID-19-20": (["Train/volume-covid19-A-{:04d}_ct.nii.gz"], "Train/volume-covid19-A-{:04d}_seg.nii.gz"),
    "ISIC": (["ISIC_Training_Input/ISIC_{:07d}.jpg"], "ISIC_Training_GroundTruth/ISIC_{:07d}_segmentation.png"),
    "CVC-ClinicDB": (["Original/{}.tif"], "Ground Truth/{}.tif"),
    "DRIVE": (["training/images/2{}_training.tif"], "training/1st_manual/2{}_manual1.png"),
    "CHASE": (["Image_0{}L.jpg"], "Image_0{}L_1stHO_mask.png"),
    "BUSI": (["benign/benign ({}).png"], "benign/benign ({})_mask.png"),
    "LGG": (["TCGA_CS_4941/TCGA_CS_4941_{}.tif"], "TCGA_CS_4941/TCGA_CS_4941_{}_mask.tif"),
    "Shenzhen": (["CXR_png/CHNCXR_{:04d}_0.png"], "masks/CHNCXR_{:04d}_0_mask.png"),
    "PROMISE12": (["Case{:02d}.nii.gz"], "Case{:02d}_segmentation.nii.gz"),
    "VOC": (["JPEGImages/2007_{:06d}.jpg"], "SegmentationClass/2007_{:06d}.png"),
    "split below the role": (["images/train/{}.png"], "annotations/train/{}.png"),
    "split in the folder's name": (["train_images/{}.png"], "train_masks/{}_mask.png"),
    "a folder a patient below the role": (["images/p{}/0.png"], "masks/p{}/0.png"),
    "a folder a sequence": (["T1/s{}.nii.gz", "T2/s{}.nii.gz"], "labels/s{}.nii.gz"),
    "a suffix a sequence": (["images/s{}_t1.nii.gz", "images/s{}_t1ce.nii.gz"], "labels/s{}.nii.gz"),
    "one BraTS case after another": (["b_{:03d}_flair.nii", "b_{:03d}_t2.nii"], "b_{:03d}_seg.nii"),
    "below a folder named for the task": (["Liver_segmentation/images/{}.png"], "Liver_segmentation/masks/{}.png"),
    "prefixes": (["img_{}.npy"], "mask_{}.npy"),
    "HDF5 with one array": (["images/c{}.h5"], "labels/c{}.h5"),
    "upper case and accents": (["Images/Étude {}.NII.GZ"], "LABELS/Étude {}.nii.gz"),
    "TCIA pancreas": (["data/PANCREAS_{:04d}.nii.gz"], "TCIA_pancreas_labels-02-05-2017/label{:04d}.nii.gz"),
}
GUESSED = {"TCIA pancreas"}


@pytest.fixture(params=ARRANGEMENTS)
def arrangement(request, tmp_path):
    images, labels = ARRANGEMENTS[request.param]
    build(tmp_path, images, labels)
    return [name.format(1) for name in images], labels.format(1), "warning" if request.param in GUESSED else "error"


def test_every_file_is_paired(arrangement, tmp_path):
    images, mask, _ = arrangement
    scan = Scan(tmp_path)
    assert (scan.alarms, len(scan.dataset.cases), scan.paths(1)) == ([], 4, (images, [mask]))


def test_a_missing_label_is_named(arrangement, tmp_path):
    images, mask, severity = arrangement
    (tmp_path / mask).unlink()
    finding = Scan(tmp_path).only("pair-label-missing", severity)
    assert finding.files == (images[0],)
    assert mask in finding.message


def test_a_missing_image_is_named(arrangement, tmp_path):
    images, mask, severity = arrangement
    for name in images:
        (tmp_path / name).unlink()
    finding = Scan(tmp_path).only("pair-image-missing", severity)
    assert finding.files == (mask,)
    assert images[0].lower() in finding.message.lower()


def test_a_missing_sequence(tmp_path):
    build(tmp_path, *ARRANGEMENTS["a suffix a sequence"])
    (tmp_path / "images/s2_t1ce.nii.gz").unlink()
    assert "images/s2_t1ce.nii.gz" in Scan(tmp_path).only("pair-channel-missing").message


def test_splits_that_each_count_from_one_and_an_unlabelled_test_set(tmp_path):
    build(tmp_path, [f"{part}/images/patient{{}}.png" for part in ("train", "val", "test")])
    build(tmp_path, labels=["train/masks/patient{}.png", "val/masks/patient{}.png"])
    scan = Scan(tmp_path)
    assert scan.alarms == []
    assert {split.role: len(split.cases) for split in scan.dataset.splits} == {"train": 4, "val": 4, "test": 4}
    assert [case.id for case in scan.dataset.cases if case.test] == [f"test/patient{n}" for n in range(4)]
    assert all(case.label.path.startswith(case.id.split("/")[0]) for case in scan.dataset.cases if not case.test)


def test_a_validation_folder_without_labels_is_a_warning(tmp_path):
    build(tmp_path, ["train/images/a{}.png", "val/images/b{}.png"], "train/masks/a{}.png")
    assert Scan(tmp_path).alarms == [("pair-label-missing", "warning")]


def test_few_labelled_images_may_be_meant(tmp_path):
    build(tmp_path, "images/c{}.png", ids=range(9))
    build(tmp_path, labels="labels/c{}.png", ids=range(2))
    assert Scan(tmp_path).alarms == [("pair-label-missing", "warning")]


def test_acdc_as_it_is_downloaded(tmp_path):
    for patient, systole in ((1, 12), (2, 14), (3, 9)):
        stem = f"training/patient{patient:03d}/patient{patient:03d}"
        build(tmp_path, f"{stem}_frame{{:02d}}.nii.gz", f"{stem}_frame{{:02d}}_gt.nii.gz", ids=(1, systole))
        save(tmp_path / f"{stem}_4d.nii.gz", image(stem, (12, 10, 8, 3)))
    scan = Scan(tmp_path)
    assert [case.patient for case in scan.dataset.cases] == [f"patient00{n}" for n in (1, 1, 2, 2, 3, 3)]
    assert len(scan.only("layout-unused", "info").files) == 3
    (tmp_path / "training/patient002/patient002_frame14_gt.nii.gz").unlink()
    assert "patient002/patient002_frame14_gt" in Scan(tmp_path).only("pair-label-missing").message


def test_a_second_kind_of_mask_is_a_helper(tmp_path):
    build(tmp_path, "images/c{}.png", ["labels/c{}.png", "mask/c{}_mask.png"])
    (tmp_path / "mask/c2_mask.png").unlink()
    scan = Scan(tmp_path)
    assert (scan.alarms, scan.paths()[1]) == ([], ["labels/c0.png"])
    assert scan.dataset.cases[0].helper_files == ("mask/c0_mask.png",)
    (tmp_path / "labels/c1.png").unlink()
    assert Scan(tmp_path).only("pair-label-missing").files == ("images/c1.png",)


def test_a_mask_for_each_structure(tmp_path):
    scan = Scan(build(tmp_path, "c{}.nii.gz", ["c{}_liver_mask.nii.gz", "c{}_tumour_mask.nii.gz"]))
    assert (scan.alarms, [mask.name for mask in scan.dataset.cases[0].labels]) == ([], ["liver", "tumour"])


def test_a_folder_of_structures_for_each_image(tmp_path):
    scan = Scan(build(tmp_path, "images/c{}.nii.gz", ["labels/c{}/liver.nii.gz", "labels/c{}/spleen.nii.gz"]))
    assert (scan.alarms, [mask.name for mask in scan.dataset.cases[0].labels]) == ([], ["liver", "spleen"])


def test_ids_that_hold_the_words_of_a_role(tmp_path):
    ids = ["cju0qkwl35piu0gt3l0dewei2", "a0im4", "a00vol4", "mask_of_zorro", "anna"]
    scan = Scan(build(tmp_path, "images/{}.png", "masks/{}.png", ids=ids))
    assert (scan.alarms, {case.id for case in scan.dataset.cases if case.label}) == ([], set(ids))


def test_predictions_do_not_stand_in_for_an_image(tmp_path):
    build(tmp_path, "ct/c{}.nii.gz", ["labels/c{}.nii.gz", "predictions/c{}.nii.gz"])
    (tmp_path / "ct/c1.nii.gz").unlink()
    assert Scan(tmp_path).only("pair-image-missing").files == ("labels/c1.nii.gz",)


def test_roles_that_only_the_values_give_are_no_ground_for_an_error(tmp_path):
    build(tmp_path, "A/c{}.nii.gz", "B/c{}.nii.gz")
    (tmp_path / "B/c1.nii.gz").unlink()
    scan = Scan(tmp_path)
    assert (scan.dataset.certain, scan.alarms) == (False, [("pair-label-missing", "warning")])
    assert scan.dataset.inferred[0].startswith("guessed pairs such as A/c0.nii.gz with B/c0.nii.gz")


def test_a_misnamed_label_is_one_finding_with_its_new_name(tmp_path):
    build(tmp_path, "images/liver_{}.png", "labels/liver_{}.png")
    (tmp_path / "labels/liver_2.png").rename(tmp_path / "labels/livre 2.png")
    assert Scan(tmp_path).only("pair-label-missing").fix.endswith("mv 'labels/livre 2.png' labels/liver_2.png")


def test_a_label_named_against_the_rule_of_the_others(tmp_path):
    build(tmp_path, "images/c{}.png", "labels/c{}.png", ids=range(6))
    (tmp_path / "labels/c2.png").rename(tmp_path / "labels/c2_mask.png")
    assert Scan(tmp_path).only("pair-label-missing", "warning").fix.endswith("mv labels/c2_mask.png labels/c2.png")


def test_labels_whose_images_were_never_downloaded(tmp_path):
    finding = Scan(build(tmp_path, labels="labelsTr/c{}.nii.gz")).only("pair-image-missing")
    assert (finding.message, len(finding.files)) == ("the image is missing for all 4 cases", 4)


def test_an_unreadable_file_is_not_also_missing(tmp_path):
    build(tmp_path, *ARRANGEMENTS["plain"])
    (tmp_path / "labels/c1.nii.gz").write_bytes(b"")
    scan = Scan(tmp_path)
    assert (scan.alarms, [case.complete for case in scan.dataset.cases]) == ([], [True, False, True, True])


def test_one_case_in_two_formats(tmp_path):
    build(tmp_path, *ARRANGEMENTS["plain"])
    save(tmp_path / "labels/c1.nii", label())
    assert "labels/c1.nii" in Scan(tmp_path).only("name-ambiguous", "warning").message


def test_sorted_listings_that_would_pair_otherwise(tmp_path):
    build(tmp_path, "images/{}.png", "masks/{}_mask.png", ids=(1, 2, 10))
    assert "masks/10_mask.png instead of masks/1_mask.png" in Scan(tmp_path).only("pair-names", "info").message


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("classes", lambda number: label(values=(1, 2, 3)[: 1 + number % 3])),
        ("soft", lambda number: label().astype("float32") / 2.5),
        ("instances", lambda number: label(values=range(1, 7 + number))),
    ],
)
def test_the_kind_of_label_is_told_from_the_values(tmp_path, kind, draw):
    build(tmp_path, "images/c{}.nii.gz")
    for number in range(4):
        save(tmp_path / f"masks/c{number}.nii.gz", draw(number))
    assert Scan(tmp_path).dataset.label_kind == kind


def test_hippocampus_lacks_one_label_and_two_images(shared_data):
    missing = [(f.check, f.files) for f in Scan(shared_data / "hippocampus").report.findings if f.severity != "info"]
    assert missing == [
        ("pair-label-missing", ("images/hippocampus_118.nii.gz",)),
        ("pair-image-missing", ("labels/hippocampus_010.nii.gz",)),
        ("pair-image-missing", ("labels/hippocampus_281.nii.gz",)),
    ]
