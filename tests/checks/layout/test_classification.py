"""Classes from tables, datalists and folders; tables of splits and patients; detection labels."""

import pytest

from tests.layouts.manifests.test_tables import workbook
from tests.support.arranging import Scan, build, nnunet, write

IDS = [f"{n:03d}" for n in range(1, 9)]
ROWS = [f"{id},{n % 2},{'train' if n < 6 else 'val'}" for n, id in enumerate(IDS)]
CLEAN = "\n".join(["id,label,phase", *ROWS, ""])


@pytest.fixture
def files(tmp_path):
    return build(tmp_path, "images/{}.png", ids=IDS)


def beside(root, text=CLEAN, name="labels.csv", **settings):
    return Scan(write(root / name, text).parent, **settings)


def classes(scan):
    return "".join("+".join(case.category.names) for case in scan.dataset.cases)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n00", "\n"),
        CLEAN.replace(",", ";").replace(";0;", ";0,0;").replace(";1;", ";1,0;"),
        "\n".join(ROWS),
        "\n".join([",Nr,Befund,Teil", *(f"{n},{row[2:]}" for n, row in enumerate(ROWS))]),
    ],
    ids=["clean", "lost zeros", "decimal commas", "no header", "numbered rows"],
)
def test_a_table_beside_the_images(files, text):
    scan = beside(files, text, classes=2)
    assert (scan.alarms, classes(scan), scan.dataset.splits[1].cases) == ([], "01010101", ("007", "008"))


def test_a_workbook_beside_the_images(files):
    assert classes(Scan(workbook(files / "labels.xlsx", cases=CLEAN.splitlines()).parent)) == "01010101"


def test_a_column_for_each_class(files):
    text = "\n".join(["image,a,b", *(f"{id},{n % 2}.0,{1 - n % 2}.0" for n, id in enumerate(IDS))])
    assert classes(beside(files, text)) == "babababa"


@pytest.mark.parametrize(
    ("old", "new", "check", "words"),
    [
        ("003,0", "003,", "class-missing", "an empty cell stands for the class of 1 case: 003 (line 4)"),
        ("003,0", "003,NaN", "class-missing", '"NaN"'),
        ("003,0", "003,2", "class-undeclared", "the class 2 is not declared; expected 0, 1"),
        ("003,0", "003,-1", "class-undeclared", "003 (line 4)"),
    ],
)
def test_a_wrong_class_is_an_error_once_its_column_is_named(files, old, new, check, words):
    assert words in beside(files, CLEAN.replace(old, new), classes=2).only(check, "warning").message
    assert words in Scan(files, classes=2, class_column="label").only(check).message


def test_rows_and_images_without_each_other(files):
    assert "009 in line 10" in beside(files, f"{CLEAN}009,0,val\n").only("split-unknown-case", "warning").message
    assert "line 10" in beside(files, f"{CLEAN},0,val\n").only("manifest-unreadable", "warning").message
    text = "\n".join(row[:5] for row in ROWS[1:])
    assert beside(files, text).only("class-missing", "warning").files == ("images/001.png",)
    assert "conflicting" in beside(files, f"{text}\n001,0\n002,0").only("class-missing", "warning").message


def test_a_class_that_a_split_lacks(files):
    message = beside(files, CLEAN.replace("008,1", "008,0")).only("split-class-absent", "warning").message
    assert message == 'the class 1 is absent from "val", though it occurs in 3 cases'


def test_classes_in_words(files):
    text = CLEAN.replace(",0,", ",benign,").replace(",1,", ",malignant,")
    assert beside(files, text, classes={"benign": 0, "malignant": 1}).alarms == []
    assert "malignant" in Scan(files, classes={"benign": 0, "cyst": 1}).only("class-undeclared", "warning").message
    assert beside(files, text.replace("1,b", "1,B")).only("class-undeclared", "warning").fix == 'Write "benign".'


def test_classes_in_a_datalist(files):
    items = [{"image": f"images/{id}.png", "label": n % 3} for n, id in enumerate(IDS)]
    assert "the class 2" in Scan(write(files / "list.json", items), classes=2).only("class-undeclared").message
    items[0]["label"] = float("nan")
    assert "NaN" in Scan(write(files / "list.json", items)).only("class-missing").message


def test_classes_from_folders(tmp_path):
    build(tmp_path, [f"{home}/{{}}.png" for home in ("train/a", "train/b", "train/c", "val/a", "val/c")], ids=(1, 2))
    write(tmp_path / "counts.csv", "split,class,count\ntrain,a,2\ntrain,b,2\ntrain,c,2\nval,a,2\nval,c,2\n")
    assert "the class b is absent from val/" in Scan(tmp_path).only("split-class-absent", "warning").message
    assert ("class-undeclared", "error") in Scan(tmp_path, classes=2).alarms


def test_two_tables_of_splits_are_not_compared(files):
    write(files / "split_b.csv", "\n".join(f"{id},{'val' if n < 2 else 'train'}" for n, id in enumerate(IDS)))
    assert beside(files, name="split_a.csv").alarms == []


def test_patients_of_a_table_against_the_folds_of_nnunet(tmp_path):
    root = nnunet(tmp_path)
    write(root / "splits_final.json", [{"train": ["case_0", "case_1", "case_2"], "val": ["case_3", "case_4"]}])
    assert beside(root, "\n".join(["case,who", *(f"case_{n},P{n % 4}" for n in range(5))])).alarms == []
    assert Scan(root, patient_column="who").only("split-patient").case == "P0"
    assert "there are case, who" in Scan(root, patient_column="whom").only("setting-unmatched").message


@pytest.mark.parametrize(("name", "text"), [("train.txt", ""), ("train.csv", "id\n"), ("split.json", '{"train": []}')])
def test_an_empty_list_that_was_named(files, name, text):
    assert name in beside(files, text, name, splits=name, label_kind="none").only("setting-unmatched").message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("boxes/001.xml", "<annotation><object><bndbox/></object><size></size></annotation>", "Pascal VOC"),
        ("train.json", {"images": [{"id": 1, "file_name": "001.png"}], "annotations": []}, "COCO"),
        ("boxes/001.txt", "0 0.5 0.5 0.1 0.2\n", "YOLO"),
    ],
)
def test_detection_labels_are_said_to_be_unchecked(files, name, content, words):
    write(files / name, content)
    scan = Scan(files)
    assert (scan.alarms, f"{words} annotations in 1 file: labels not checked" in scan.report.unchecked) == ([], True)


def test_classes_that_count_from_one(files):
    assert "Subtract 1" in beside(files, CLEAN.replace(",0,", ",2,"), classes=2).only("class-undeclared", "warning").fix
    assert Scan(files, classes=(1, 2)).alarms == []


def test_names_that_start_again_in_each_split(tmp_path):
    build(tmp_path, ["train/{}.png", "test/{}.png"])
    write(tmp_path / "test.csv", "\n".join(["file,label", *(f"{n}.png,{n // 2}" for n in range(4))]))
    scan = beside(tmp_path, "\n".join(["file,label", *(f"{n}.png,{n % 2}" for n in range(4))]), "train.csv")
    assert (scan.alarms, classes(scan)) == ([], "00110101")


def test_a_text_in_the_folder_of_a_case_is_no_list(tmp_path):
    build(tmp_path, "c{}/image.png", "c{}/mask.png")
    write(tmp_path / "c1/meta.txt", "c1\nage 50\n")
    assert Scan(tmp_path).report.findings == ()


def test_a_few_images_of_a_long_table(files):
    scan = beside(files, "\n".join(["age,id,label", *(f"{n % 90},{n},{n % 2}" for n in range(2000, 0, -1))]))
    assert classes(scan) == "10101010"
    assert "nor do 1,991 more" in scan.only("split-unknown-case", "warning").message
    assert {case.category.line for case in scan.dataset.cases} == set(range(1994, 2002))
