"""Opening a case, and what its pictures show in a browser."""

import io
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support import dicom
from tests.support.browsing import IDS, IN_A_BROWSER, column, illustrated, opened, pairs
from tests.support.phantoms import phantom, save_nifti

pytestmark = IN_A_BROWSER
LOADED = "images => Promise.all(images.map(image => image.decode().then(() => image.naturalWidth)))"


def red_pixels(page, film):
    """Their columns, as shares of the width of the film's first view."""
    view = page.locator(f"#viewer .{film} .slice").first
    view.locator("img").evaluate_all(LOADED)
    pixels = np.array(Image.open(io.BytesIO(view.screenshot())).convert("RGB")).astype(int)
    return np.nonzero(pixels[..., 0] - pixels[..., 1] > 60)[1] / pixels.shape[1]


def test_a_case_opens_from_its_row_tile_plot_and_finding(show, damaged):
    page = show(damaged)
    for link, id in {
        "#case-table tr:has-text('case_003') [data-name=Shape]": "case_003",
        ".sheet a:has-text('case_005')": "case_005",
        ".plot:has-text('Spacing') a.outlier": "case_004",
        "#findings a:text('labelsTr/case_001.nii.gz') >> nth=0": "case_001",
    }.items():
        page.click(link)
        widths = page.locator("#viewer .own img:not(.overlay)").evaluate_all(LOADED)
        assert opened(page) == id and len(widths) == 3 and all(widths)
        page.go_back()
        assert opened(page) is None


def test_the_keyboard_steps_through_every_case_in_the_tables_order(show, damaged):
    page = show(damaged, "#cases&sort=Case&order=descending")
    page.locator("#case-table tbody a").first.press("Enter")
    seen = []
    for _ in IDS:
        seen.append((opened(page), page.locator("#viewer .own .slice").count()))
        page.keyboard.press("ArrowRight")
    assert seen == [(id, 3) for id in IDS[::-1]]
    page.keyboard.press("ArrowLeft")
    page.reload()
    assert opened(page) == "case_001" and page.inner_text("#viewer-place") == "9 of 10"


def test_three_views_keep_one_scale_and_enlarge(show, damaged):
    page = show(damaged, "#case=case_001")
    boxes = [one.bounding_box() for one in page.locator("#viewer .own .slice").all()]
    views = damaged.pictures.cases["case_001"].own[0].views
    scales = [box[side] / getattr(v, side) for box, v in zip(boxes, views, strict=True) for side in ("width", "height")]
    assert max(scales) == pytest.approx(min(scales), rel=0.02)
    page.click("#viewer .own .views")
    assert page.locator("#viewer .slice").first.bounding_box()["width"] > 1.8 * boxes[0]["width"]


def test_a_suspect_stands_beside_its_repair_and_a_typical_case(show, damaged):
    page = show(damaged, "#case=case_007")
    own, repaired, typical = page.locator("#viewer h4").all_inner_texts()
    assert (own, repaired) == ("This case", "After the repair of label-mirrored")
    assert typical.removeprefix("A typical case: ") in set(IDS) - set(damaged.findings_by_case())
    wrong, mended, usual = (red_pixels(page, film).mean() for film in ("own", "repaired", "typical"))
    assert mended == pytest.approx(1 - wrong, abs=0.02) and mended == pytest.approx(usual, abs=0.05) and wrong > 0.6
    page.keyboard.press("l")
    assert not red_pixels(page, "own").size and not page.is_checked("#overlay")


def test_it_says_when_an_image_could_not_be_drawn(show, damaged):
    assert "The image could not be drawn" in show(damaged, "#case=case_009").inner_text("#viewer .own")


def test_the_faulty_channel_and_voxel_are_shown_and_named(show, tmp_path):
    for index in range(6):
        image, label = phantom(index)
        channels = np.stack([image, image + 2000, image * 3], axis=-1).astype(np.float32)
        channels[5, 6, 2, 2] = np.nan if index == 3 else 0
        save_nifti(tmp_path / f"data/images/s{index}.nii.gz", channels)
        save_nifti(tmp_path / f"data/labels/s{index}.nii.gz", label)
    page = show(illustrated(tmp_path / "data"), "#case=s3")
    own = page.inner_text("#viewer .own")
    assert all(words in own for words in ("channel 2", "axial slice 2", "NaN or Inf, at voxel (5, 6, 2)"))
    assert page.locator("#viewer .own .slice > b").count() == 3 and "channel 2" in page.inner_text("#viewer .typical")
    assert page.locator(".plot h3", has_text="Intensity").count() == 3


def test_a_structure_keeps_its_colour_in_every_case_and_in_the_table(show, tmp_path):
    for index in range(4):
        image, label = phantom(index)
        save_nifti(tmp_path / f"data/s{index}/ct.nii.gz", image)
        for name, mask in {"aorta": (image > 630) & (index != 1), "liver": label > 0, "tumour": label == 2}.items():
            if index != 2 or name != "liver":
                save_nifti(tmp_path / f"data/s{index}/segmentations/{name}.nii.gz", mask.astype(np.uint8))
    page = show(illustrated(tmp_path / "data"), "#case=s0&sort=Case")
    read = "parts => parts.map(one => [one.innerText.trim(), getComputedStyle(one.firstChild).backgroundColor])"
    in_table = dict(page.eval_on_selector_all(".classes td:first-child", read))
    assert len(set(in_table.values())) == 3
    for _ in range(4):
        legend = dict(page.eval_on_selector_all("#viewer .own .legend span", read))
        assert "tumour" in legend and legend.items() <= in_table.items()
        page.keyboard.press("ArrowRight")


def test_a_row_explains_its_own_case(show, tmp_path):
    def scaled(index, image, label):
        return (image + 1100).astype(np.float32) * {2: 900, 5: 300}.get(index, 1), label, None

    subject = illustrated(pairs(tmp_path / "data", 9, scaled))
    (shared,) = (one for one in subject.report.findings if one.check == "image-scale")
    high = subject.dataset.files["images/s5.nii.gz"].volume().stats.percentile(99.5)
    said = show(subject, "#case=s5").inner_text("#viewer-findings")
    assert shared.files[0] == "images/s2.nii.gz" and shared.message not in said and f"to {high:.0f}" in said


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_case_whose_name_is_not_utf8_is_listed_once(show, tmp_path):
    root = pairs(tmp_path / "data", 3)
    save_nifti(root / "images/caf\udce9.nii.gz", phantom(7)[0])
    save_nifti(root / "labels/caf\udce9.nii.gz", phantom(7)[1][:-3])
    page = show(illustrated(root))
    assert sorted(column(page)) == ["caf\\xe9", "s0", "s1", "s2"]
    page.click("#findings a:text('labels/caf') >> nth=0")
    assert page.inner_text("#viewer-name .tag") != "pass" and page.locator("#viewer .own .slice").count() == 3


def test_a_dicom_series_is_drawn_and_found_by_any_of_its_files(show, tmp_path):
    dicom.study(tmp_path / "data")
    subject = illustrated(tmp_path / "data")
    case = subject.dataset.cases[1]
    page = show(subject)
    page.fill("[name=text]", subject.dataset.files[case.images[0].path].members[-1])
    assert column(page) == [case.id] and column(page, "Series")[0].startswith("CT")
    page.click("#case-table tbody a")
    assert page.locator("#viewer .own .overlay").count() == 3
