"""Tables of paths, as people save them."""

import zipfile

import openpyxl
import pytest

from tests.support.arranging import Scan, build, write

HEADER = "id,image,label,split,age"
ROWS = [f"c{n},a/c{n}.png,b/c{n}.png,{'train' if n < 4 else 'val'},{50 + n}" for n in range(6)]
CLEAN = "\n".join([HEADER, *ROWS, ""])


@pytest.fixture
def files(tmp_path):
    return build(tmp_path, "a/c{}.png", "b/c{}.png", ids=range(6))


def table(root, text=CLEAN, name="cases.csv", **settings):
    return Scan(write(root / name, text), **settings)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.save(path)
    return path


def is_read_whole(scan):
    assert scan.alarms == []
    assert [scan.paths(n) for n in range(len(scan.dataset.cases))] == [
        ([f"a/c{n}.png"], [f"b/c{n}.png"]) for n in range(6)
    ]
    assert [(split.role, len(split.cases)) for split in scan.dataset.splits] == [("train", 4), ("val", 2)]


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": "\n".join(f"{row.replace(',', ';')},5;0,7;0,7;2,5;1,5;3,5" for row in ROWS),
    "title and units": "\n".join(["Liver study, 2021", "", HEADER, ",path,path,,years", *ROWS]),
    "no header": "\n".join(ROWS),
    "another language": CLEAN.replace(HEADER, "Nr,Bild,Kontur,Gruppe,Alter"),
    "splits in French": CLEAN.replace("train", "Apprentissage").replace("val,", "Validation,"),
    "label first": "\n".join(",".join(reversed(row.split(","))) for row in ROWS),
    "empty rows and a total": CLEAN.replace("\nc3", "\n,,,,\n\nc3") + "Total,,,,315\n",
    "a note of two lines": CLEAN.replace(",51", ',"seen, twice,\nby two"'),
    "dates and addresses": "\n".join(f"{row},3/1{n}/2021,https://example.org/{n}.png" for n, row in enumerate(ROWS)),
    "bare names": CLEAN.replace("a/", "").replace("b/", "").replace("image,label", "a,b"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it(files, form):
    is_read_whole(table(files, SAVED[form]))


def test_a_workbook_with_a_sheet_for_each_split(files):
    is_read_whole(Scan(workbook(files / "one.xlsx", notes=["Read me"], cases=["Study", "", HEADER, *ROWS])))
    bare = [",".join(row.split(",")[1:3]) for row in ROWS]
    is_read_whole(Scan(workbook(files / "two.xlsx", train=bare[:4], val=bare[4:])))


def test_a_table_without_paths(files):
    assert "no row with the path" in table(files, HEADER).only("manifest-unreadable").message


def test_a_workbook_that_cannot_be_read(files):
    assert "Excel workbook" in table(files, name="cases.xlsx").only("manifest-unreadable").message
    with zipfile.ZipFile(files / "large.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(65 << 20))
    assert "limit of 64 MB" in Scan(files / "large.xlsx").only("manifest-unreadable").message


def test_the_tables_in_a_folder_are_its_manifest(files):
    bare = [",".join(row.split(",")[1:3]) for row in ROWS]
    write(files / "train.csv", "\n".join(bare[:4]))
    scan = Scan(write(files / "val.csv", "\n".join(bare[4:])).parent)
    is_read_whole(scan)
    assert scan.dataset.documents == ("train.csv", "val.csv")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        (",51", ',"51', 3, "opens a quote"),
        (",55", ',"55', 7, "opens a quote"),
        (",51\nc2,a/c2.png,b/c2.png,train,52", ',"51\nc2,a/c2.png,b/c2.png,train,52"', 3, "opens a quote"),
        ("a/c0.png", "", 2, 'an empty cell in column "image"'),
        ("a/c5.png,b/c5.png", "NA,NA", 7, '"NA" in column "image"'),
        ("b/c2.png", "nan", 4, '"nan" in column "label"'),
        (",b/c2.png,train,52", "", 4, "is short"),
        ("/", "\\", 2, "backslashes"),
        (",a/", ",/nowhere/study/a/", 2, "another machine"),
        (",b/", ",D:\\study\\b\\", 2, "another machine"),
    ],
)
def test_a_faulty_row_is_named(files, old, new, line, words):
    scan = table(files, CLEAN.replace(old, new))
    [finding] = [f for f in scan.report.findings if f.severity == "error"]
    assert (finding.check, finding.location.line, words in finding.message) == ("manifest-unreadable", line, True)
    assert len(scan.dataset.cases) + sum(item.unit == "row" for item in scan.dataset.left_out) == 6


def test_a_missing_file_names_its_line_and_the_likely_cause(files):
    message = table(files, CLEAN.replace("a/c1.png", "/nowhere/x.png")).only("pair-image-missing").message
    assert ("line 3" in message, "another machine" in message) == (True, True)


@pytest.mark.parametrize("value", ["nan", "", None, float("nan"), "N/A"])
@pytest.mark.parametrize("key", ["image", "label"])
def test_no_path_in_an_item_of_a_datalist(files, key, value):
    items = [{"image": f"a/c{n}.png", "label": f"b/c{n}.png"} for n in range(6)]
    items[2][key] = value
    assert 'item 3 of "training"' in table(files, {"training": items}, "list.json").only("manifest-unreadable").message


def test_columns_and_keys_that_are_named(files):
    assert table(files, image_key="label", label_key="2").paths() == (["b/c0.png"], ["a/c0.png"])
    items = [{"one": f"a/c{n}.png", "two": f"b/c{n}.png"} for n in range(6)]
    assert table(files, items, "list.json", image_key="one", label_key="two").paths() == (["a/c0.png"], ["b/c0.png"])


@pytest.mark.parametrize("setting", ["image_key", "label_key", "patient_column", "split_column", "class_column"])
def test_a_column_that_is_not_there(files, setting):
    message = table(files, **{setting: "contour"}).only("setting-unmatched").message
    assert "contour names no column; there are id, image, label" in message


def test_patients_are_found_or_named(files):
    text = CLEAN.replace(",54", ",050")
    assert table(files, text).alarms == []
    assert table(files, text, patient_column="age").only("split-patient").case == "50"
    assert table(files, text.replace("age\n", "Patient ID\n")).only("split-patient").case == "50"


def test_a_column_of_folds(files):
    text = "\n".join(["image,label,fold", *(f"a/c{n}.png,b/c{n}.png,{n % 3}" for n in range(6))])
    assert [split.cases for split in table(files, text).dataset.splits if split.role == "val"][1] == ("c1", "c4")


def test_a_mistyped_split(files):
    assert "c1" in table(files, CLEAN.replace("train,51", "trian,51")).only("split-stale", "warning").message


def test_a_json_that_only_resembles_the_decathlons(files):
    items = [{"image": f"a/c{n}.png", "label": f"b/c{n}.png"} for n in range(6)]
    dataset = table(files, {"modality": {"0": "ct"}, "training": items}, "dataset.json").dataset
    assert (dataset.layout, dataset.trainer, dataset.channels) == ("datalist", None, ())


def test_a_separator_inside_a_cell(files):
    assert (
        "line 3 has 6 cells"
        in table(files, CLEAN.replace(",51", ",51,5")).only("manifest-unreadable", "warning").message
    )


def test_a_column_of_labels_that_is_empty(files):
    scan = table(files, "\n".join(["image,label", *(f"a/c{n}.png," for n in range(6))]))
    assert scan.alarms == [("manifest-unreadable", "warning")]
