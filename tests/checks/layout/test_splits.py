"""Splits: nnU-Net's folds, list files and tables."""

import pytest

from tests.support.arranging import FLAT, IDS, Scan, build, folds, keyed, label, nnunet, save, write

SLICES = [f"patient{patient}_frame01_slice_{number}" for patient in (1, 2, 3) for number in (1, 2)]


def with_folds(root, content):
    return Scan(write(root / "splits_final.json", content).parent)


def test_five_valid_folds(tmp_path):
    scan = with_folds(nnunet(tmp_path), folds())
    checks = ("split-overlap", "split-unknown-case", "split-stale", "split-folds", "split-class-absent")
    assert (scan.report.findings, {scan.status(check) for check in checks}) == ((), {"passed"})


def test_a_case_on_both_sides_of_several_folds_is_one_finding(tmp_path):
    content = [
        {**fold, "val": list({*fold["val"], "case_0"}), "train": list({*fold["train"], "case_0"})} for fold in folds()
    ]
    assert "likewise in 4 more folds" in with_folds(nnunet(tmp_path), content).only("split-overlap").message


def test_a_removed_case_is_one_finding(tmp_path):
    assert with_folds(nnunet(tmp_path), folds([*IDS, "gone"])).only("split-unknown-case").case == "gone"


@pytest.mark.parametrize("form", ["{}_0000", "{}.nii.gz", "imagesTr/{}_0000.nii.gz"])
def test_entries_that_are_no_bare_ids(tmp_path, form):
    finding = with_folds(nnunet(tmp_path), folds([form.format(id) for id in IDS])).only("split-unknown-case")
    assert (finding.fix, "4 more" in finding.message) == ("Write the bare id, case_1.", True)


def test_a_case_added_after_the_split(tmp_path):
    assert "new" in with_folds(nnunet(tmp_path, ids=[*IDS, "new"]), folds()).only("split-stale", "warning").message


def test_a_case_listed_twice(tmp_path):
    content = folds()
    content[0]["train"].append("case_1")
    assert "case_1 more than once" in with_folds(nnunet(tmp_path), content).only("split-stale", "warning").message


@pytest.mark.parametrize(
    ("content", "severity"), [(folds()[:1], "info"), (folds(count=3), "info"), (folds()[:3], "warning")]
)
def test_fewer_folds(tmp_path, content, severity):
    assert "of the usual 5" in with_folds(nnunet(tmp_path), content).only("split-folds", severity).message


def test_folds_that_repeat_one_split(tmp_path):
    finding = with_folds(nnunet(tmp_path), [*folds()[:4], folds()[1]]).only("split-folds", "warning")
    assert "folds 1, 4 hold the same cases" in finding.message
    assert "no cross-validation" in with_folds(nnunet(tmp_path), folds()[:1] * 5).only("split-folds", "info").message


def test_an_empty_side(tmp_path):
    content = [{"train": IDS, "val": []}, *folds()[1:]]
    assert "val of fold 0 is empty" in with_folds(nnunet(tmp_path), content).only("split-folds").message


@pytest.mark.parametrize("content", [[], folds()[0], [{"train": IDS}], [{"train": [1], "val": [2]}]])
def test_folds_in_another_form(tmp_path, content):
    assert '"train"' in with_folds(nnunet(tmp_path), content).only("manifest-unreadable").fix


def test_too_few_cases_for_five_folds(tmp_path):
    assert "4 training cases" in Scan(nnunet(tmp_path, ids=IDS[:4])).only("split-folds", "warning").message


def test_a_class_that_a_fold_lacks(tmp_path):
    root = nnunet(tmp_path, labels={"background": 0, "organ": 1, "tumour": 2, "nowhere": 3})
    save(root / "labelsTr/case_3.nii.gz", label(values=(1,)))
    message = with_folds(root, folds()).only("split-class-absent", "warning").message
    assert message == "the class tumour is absent from val of fold 3, though it occurs in 4 cases"


@pytest.mark.parametrize(
    "form", ["patient{}_{}", "sub-{}_ses-{}", "la_00{}_visit{}", "BraTS-GLI-0000{}-00{}", "case{}_slice{}"]
)
def test_patients_are_guessed_from_names(tmp_path, form):
    ids = [form.format(patient, visit) for patient in range(5) for visit in range(2)]
    root = nnunet(tmp_path, ids=ids)
    assert "no splits file" in Scan(root).only("split-patient", "warning").message
    assert with_folds(root, folds(ids)).alarms == [("split-patient", "warning")]
    grouped = with_folds(root, folds(ids[::2] + ids[1::2]))
    assert (grouped.alarms, grouped.status("split-patient")) == ([], "passed")


@pytest.mark.parametrize("form", ["study_2020_{:03d}", "BraTS20_Training_{:03d}", "patient{:03d}", "1000{0}_100000{0}"])
def test_names_that_repeat_no_patient(tmp_path, form):
    assert Scan(nnunet(tmp_path, ids=[form.format(number) for number in range(5)])).alarms == []


def test_a_known_patient_on_both_sides_is_an_error(tmp_path):
    ids = ["ann-a", "ann-b", "bo-a", "cy-a", "di-a"]
    root = write(nnunet(tmp_path, ids=ids) / "splits_final.json", folds(ids)).parent
    assert Scan(root).alarms == []
    assert Scan(root, patient="^([a-z]+)-").only("split-patient").case == "ann"


@pytest.fixture
def slices(tmp_path):
    keyed(tmp_path, [f"data/slices/{id}.h5" for id in SLICES], FLAT)
    keyed(tmp_path, [f"data/patient{patient}_frame01.h5" for patient in (1, 2, 3)])
    write(tmp_path / "train_slices.list", "\n".join(SLICES[:4]))
    write(tmp_path / "val.list", "patient3_frame01\n")
    return tmp_path


def test_unions_and_subsets_overlap_by_design(slices):
    write(slices / "all_slices.list", "\n".join(SLICES))
    write(slices / "train.list", "patient1_frame01\npatient2_frame01\n")
    write(slices / "valtest.txt", "data/patient3_frame01.h5")
    write(slices / "train_log.txt", "epoch 1: loss 0.5\n")
    for count in (1, 3):
        write(slices / f"splits/{count}/labeled.txt", "\n".join(f"data/slices/{id}.h5" for id in SLICES[:count]))
        write(slices / f"splits/{count}/unlabeled.txt", "\n".join(f"data/slices/{id}.h5" for id in SLICES[count:4]))
    assert Scan(slices).report.findings == ()
    write(slices / "splits/3/labeled.txt", f"data/slices/{SLICES[5]}.h5")
    assert Scan(slices).only("split-patient", "warning").files == ("splits/3/labeled.txt", "val.list")


@pytest.mark.parametrize(
    ("data", "note"),
    [
        ("\r\n".join(SLICES[:4]).encode(), None),
        ("\r".join(SLICES[:4]).encode(), None),
        ("\n".join(f"data\\slices\\{id}.h5 0" for id in SLICES[:4]).encode(), None),
        ("\n".join(SLICES[:4]).encode("utf-8-sig"), "BOM"),
        ("\r\n".join(SLICES[:4]).encode("utf-16"), "UTF-16"),
        ("\n\n".join(SLICES[:4]).encode(), "line 2 is blank"),
        (" \n".join(SLICES[:4]).encode(), "line 1 has stray spaces"),
    ],
    ids=["CRLF", "CR", "paths", "BOM", "UTF-16", "blank", "spaces"],
)
def test_lists_as_people_save_them(slices, data, note):
    (slices / "train_slices.list").write_bytes(data)
    scan = Scan(slices)
    assert scan.dataset.splits[0].cases == tuple(SLICES[:4])
    assert note in scan.only("manifest-encoding", "info").message if note else scan.report.findings == ()


def test_accents_as_macos_stores_them(tmp_path):
    keyed(tmp_path, ["Zoe\u0308.h5", "Ann.h5"])
    assert Scan(write(tmp_path / "train.txt", "Zo\u00eb\nAnn\n").parent).alarms == []


def test_a_list_names_a_missing_file(slices):
    write(slices / "all_slices.list", "\n".join(SLICES))
    (slices / f"data/slices/{SLICES[1]}.h5").unlink()
    assert Scan(slices).only("split-unknown-case").files == ("train_slices.list", "all_slices.list")


def test_an_excluded_file_is_not_missing_from_its_list(slices):
    assert Scan(slices, exclude=(f"data/slices/{SLICES[1]}.h5",)).alarms == []


def test_a_list_of_another_dataset(slices):
    write(slices / "test.txt", "a1\na2\na3\n")
    assert "nor do 2 more" in Scan(slices).only("split-unknown-case", "warning").message


def test_validation_that_is_also_the_test_set(slices):
    write(slices / "test.list", "patient3_frame01\n")
    assert Scan(slices).only("split-overlap", "warning").files == ("test.list", "val.list")


def test_numbered_lists_are_folds(tmp_path):
    keyed(tmp_path, [f"{id}.h5" for id in IDS])
    for number, fold in enumerate(folds()):
        write(tmp_path / f"train{number}.list", "\n".join(fold["train"]))
        write(tmp_path / f"test{number}.list", "\n".join(fold["val"]))
    assert Scan(tmp_path).alarms == []
    write(tmp_path / "test3.list", "case_3\ncase_0")
    assert Scan(tmp_path).only("split-overlap").files == ("train3.list", "test3.list")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("split.json", {"train": ["c0", "c1", "c2"], "valid": ["c2.png", "c3.png"]}),
        (
            "splits.csv",
            "Exported cases\n\nage,file,Split\n1,c0,train\n2,c1,train\n3,c2,Train\n3,c2,val\n4,c3,val\n10,Total,\n",
        ),
    ],
)
def test_split_files_that_are_found_or_given(tmp_path, name, content):
    root = build(tmp_path / "data", "images/c{}.png", "labels/c{}.png")
    assert Scan(root, splits=str(write(tmp_path / f"other-{name}", content))).only("split-overlap").case == "c2"
    assert Scan(write(root / name, content).parent).only("split-overlap").case == "c2"


def test_slices_of_one_scan_in_two_split_folders(tmp_path):
    for part, numbers in (("train", (1, 2)), ("val", (3,))):
        names = [f"TCGA_{scan}_{number}" for scan in (4941, 4942, 4943) for number in numbers]
        build(tmp_path, f"{part}/images/{{}}.png", f"{part}/masks/{{}}.png", ids=names)
    assert [finding.case for finding in Scan(tmp_path).report.findings] == ["TCGA_4941", "TCGA_4942", "TCGA_4943"]


def test_the_folder_of_one_case_is_no_split(tmp_path):
    build(tmp_path, "{}/image.png", "{}/mask.png", ids=("p01", "p02", "test_04", "VAL06"))
    assert Scan(tmp_path).dataset.splits == ()
