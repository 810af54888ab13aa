"""Datasets and helpers for looking at the HTML report in a real browser."""

import json
import shutil

import nibabel
import numpy as np
import pytest

from preflight.reading.pictures import with_pictures
from tests.support.phantoms import nnunet_dataset, phantom, rewrite, save_nifti
from tests.support.running import scan_data

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
IN_A_BROWSER = [pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH"), pytest.mark.xdist_group("browser")]
IDS = [f"case_{index:03d}" for index in range(10)]


def illustrated(root, **settings):
    return with_pictures(scan_data(root, **settings))


def damaged_dataset(parent):
    """Ten cases in five folds. 1 has an undeclared value, 4 thick slices, 7 a mirrored label and 9 a cut image."""
    root = nnunet_dataset(parent, len(IDS))
    rewrite(root / "labelsTr/case_001.nii.gz", lambda label: np.where(label == 2, 9, label).astype(np.uint8))
    for name in ("imagesTr/case_004_0000.nii.gz", "labelsTr/case_004.nii.gz"):
        rewrite(root / name, geometry=lambda matrix: matrix @ np.diag([1, 1, 5, 1]))
    rewrite(root / "labelsTr/case_007.nii.gz", lambda label: label[::-1])
    cut = root / "imagesTr/case_009_0000.nii.gz"
    cut.write_bytes(cut.read_bytes()[:9000])
    folds = [{"train": [id for id in IDS if id not in IDS[n::5]], "val": IDS[n::5]} for n in range(5)]
    (root / "splits_final.json").write_text(json.dumps(folds))
    return root


def pairs(root, count, change=lambda index, image, label: (image, label, None)):
    """`change` gives a case's image, label and affine."""
    for index in range(count):
        image, label, matrix = change(index, *phantom(index))
        save_nifti(root / f"images/s{index}.nii.gz", image, matrix)
        save_nifti(root / f"labels/s{index}.nii.gz", label, matrix)
    return root


def array_of(path):
    return np.asarray(nibabel.load(path).dataobj)


def column(page, name="Case"):
    return page.evaluate(
        """name => {
            const table = document.getElementById("case-table");
            const index = [...table.tHead.rows[0].cells].findIndex(cell => cell.textContent === name);
            return [...table.tBodies[0].rows].map(row => row.cells[index].textContent);
        }""",
        name,
    )


def opened(page):
    """The case in the viewer."""
    return page.inner_text("#viewer-name .path") if page.locator("#viewer").is_visible() else None
