"""The numbers on the page, against NumPy's."""

import dataclasses
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from preflight.model.report import LeftOutGroup
from tests.support.browsing import IDS, IN_A_BROWSER, array_of, column, illustrated, pairs
from tests.support.phantoms import SPACING, affine, phantom, save_nifti

pytestmark = IN_A_BROWSER


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def summed_up(values):
    return pytest.approx([len(values), np.median(values), np.min(values), np.max(values)], rel=1e-3)


def plotted(page, title, part=".own"):
    return [numbers(text) for text in page.locator(f".plot:has(h3:has-text('{title}')) {part}").all_inner_texts()]


def labels_of(subject, ids):
    return [array_of(Path(subject.dataset.root, f"labelsTr/{id}.nii.gz")) for id in ids]


def test_class_sizes_have_columns_that_sort(show, damaged):
    page = show(damaged)
    page.click("#case-table th button:text-is('1: organ (mL)')")
    ids = column(page)
    voxels = np.array([(label == 1).sum() for label in labels_of(damaged, ids)])
    millilitres = voxels * np.prod(SPACING) / 1000 * [5 if id == "case_004" else 1 for id in ids]
    assert numbers(" ".join(column(page, "1: organ (voxels)"))) == voxels.tolist()
    assert numbers(" ".join(column(page, "1: organ (mL)"))) == pytest.approx(np.sort(millilitres), rel=1e-3)
    page.fill("[name=text]", "CASE_003_0000.nii")
    image = array_of(Path(damaged.dataset.root, "imagesTr/case_003_0000.nii.gz"))
    assert numbers(" ".join(column(page, "Min intensity") + column(page, "Max intensity"))) == [
        image.min(),
        image.max(),
    ]
    page.select_option("[name=verdict]", "fail")
    assert page.inner_text("#table-range") == "No case matches"


def test_of_many_classes_any_can_be_chosen(show, tmp_path):
    def striped(index, image, label):
        return image, ((label > 0) * (1 + np.arange(36) % 6)[:, None]).astype(np.uint8), None

    root = pairs(tmp_path / "data", 3, striped)
    page = show(illustrated(root))
    page.click(".classes a:text('class 6')")
    expected = sorted((array_of(path) == 6).sum() for path in root.glob("labels/*"))
    assert numbers(" ".join(column(page, "class 6 (voxels)"))) == expected


def test_each_split_has_its_cases_patients_and_balance(show, damaged):
    page = show(damaged)
    names = [f"{role} of fold {n}" for n in range(5) for role in ("train", "val")]
    assert page.locator("#splits tbody a").all_inner_texts() == names
    row, labels = page.locator("#splits tr", has_text="val of fold 1"), np.array(labels_of(damaged, IDS[1::5]))
    assert row.locator(".figure").all_inner_texts() == ["2", "2"]
    for text, value in zip(row.locator(".balance > span").all_inner_texts(), (1, 2, 9), strict=True):
        holders = (labels == value).any(axis=(1, 2, 3)).sum()
        assert numbers(text) == pytest.approx([value, holders, 100 * (labels == value).mean()], rel=5e-3)
    page.fill("[name=text]", "fold 0 val")
    assert column(page) == IDS[::5] and column(page, "Split") == ["val of fold 0, train in 4 folds"] * 2
    row.locator("a").click()
    assert column(page) == IDS[1::5]


def test_plots_survive_an_outlier_and_a_label_without_an_image(show, tmp_path):
    shapes = [(30 + 2 * n, 36, 20) for n in range(7)] + [(400, 36, 20)]
    root = pairs(tmp_path / "data", 8, lambda n, *_: (*phantom(n, shapes[n]), affine((1, 1, 1 if n < 4 else 5))))
    labels = np.concatenate([array_of(path).ravel() for path in root.glob("labels/*")])
    save_nifti(root / "labels/s8.nii.gz", phantom(8, (90, 90, 90))[1] // 2)
    page = show(illustrated(root))
    assert plotted(page, "Spacing") == [[8, 1], [8, 1], [8, 3, 1, 5]]
    assert plotted(page, "Size")[0] == summed_up([shape[0] for shape in shapes])
    bars = page.locator(".plot:has-text('Size') .bars").first.locator("a")
    lefts = bars.evaluate_all("bars => bars.map(bar => parseFloat(bar.style.left))")
    assert len(lefts) == 8 and lefts[6] - lefts[0] > 60 and bars.last.get_attribute("class") == "outlier"
    for row, value in zip(page.locator(".classes tbody tr").all_inner_texts(), (1, 2), strict=True):
        assert numbers(row) == pytest.approx([value, 8, 100 * (labels == value).mean()], rel=5e-3)
    images = [array_of(path) for path in root.glob("images/*")]
    note = page.inner_text(".plot:has-text('Intensity') .small")
    assert "sampled" in note and numbers(note)[1:] == [min(map(np.min, images)), max(map(np.max, images))]
    assert plotted(page, "Intensity")[2][1] == pytest.approx(
        np.median([np.percentile(i, 99.5) for i in images]), rel=0.05
    )


def test_volumes_are_not_pooled_with_their_slices_and_are_no_slivers(show, tmp_path):
    (tmp_path / "data/slices").mkdir(parents=True)
    for index in range(2):
        image, label = (array.T for array in phantom(index, (80, 72 + index, 4)))
        parts = {f"patient{index}.h5": ..., **{f"slices/patient{index}_slice_{n}.h5": n for n in range(4)}}
        for name, part in parts.items():
            with h5py.File(tmp_path / "data" / name, "w") as file:
                file["image"], file["label"] = image[part], label[part]
    subject = illustrated(tmp_path / "data")
    volume = next(case.id for case in subject.dataset.cases if len(case.images[0].shape) == 3)
    page = show(subject, f"#case={volume}")
    assert page.locator(".cohort > h3").all_inner_texts() == ["2 trainable 3D cases", "8 trainable 2D cases"]
    assert plotted(page, "Size") == [[2, 4], [2, 72.5, 72, 73], [2, 80], [8, 72.5, 72, 73], [8, 80]]
    boxes = [one.bounding_box() for one in page.locator("#viewer .own .slice").all()]
    assert min(box["height"] / box["width"] for box in boxes) > 0.4 and "stretched" in page.inner_text("#viewer .own")


def test_with_a_reference_both_datasets_are_plotted(show, damaged, tmp_path):
    root = pairs(tmp_path / "data", 5, lambda n, *_: (*phantom(20 + n, (50 + n, 36, 22)), None))
    page = show(illustrated(root, against=Path(damaged.dataset.root)))
    assert plotted(page, "Size")[0] == summed_up(range(50, 55)) and plotted(page, "Size", ".theirs")[0] == [9, 44]
    own, theirs = (
        page.locator(f".plot:has-text('Size') {bar}").first.bounding_box() for bar in (".bars a", ".reference span")
    )
    assert theirs["x"] < own["x"] - 100
    share = 100 * (np.array(labels_of(damaged, IDS[:9])) == 1).mean()
    assert numbers(page.inner_text(".classes tbody tr"))[-2:] == pytest.approx([9, share], rel=5e-3)


def test_classified_pictures_show_their_classes_and_what_was_left_out(show, tmp_path):
    folders = ["train/benign"] * 4 + ["train/malignant"] * 2 + ["val/benign", "val/malignant"]
    for index, folder in enumerate(folders):
        (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
        pixels = (phantom(index)[0][..., 14] // 8 + 140).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / "data" / folder / f"{index}.png")
    subject = illustrated(tmp_path / "data")
    summary = replace(subject.report.summary, left_out=(LeftOutGroup(unit="file", reason="odd", items=("logo.png",)),))
    page = show(dataclasses.replace(subject, report=replace(subject.report, summary=summary)))
    rows = [row.split() for row in page.locator(".classes tbody tr").all_inner_texts()]
    assert rows == [["benign", "5", "62.5%"], ["malignant", "3", "37.5%"]]
    assert numbers(page.inner_text("#splits tr:has-text('train') .balance")) == [4, 66.7, 2, 33.3]
    assert sorted(column(page, "Classes")) == sorted(folder.split("/")[1] for folder in folders)
    assert "logo.png" in page.text_content("#left-out")
