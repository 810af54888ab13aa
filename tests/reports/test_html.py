"""The HTML report in a real browser."""

import dataclasses
import io
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import sync_playwright

from preflight.model.picture import Pictures
from preflight.reading.pictures import MOST_FLAGGED, with_pictures
from preflight.reports import render, save
from preflight.reports.html import embedded
from tests.support.outcomes import AWKWARD_NAMES, finding, outcome, outcome_that_quotes
from tests.support.phantoms import nnunet_dataset, rewrite
from tests.support.running import scan_data

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Open an outcome's page offline. No test may leave an error in the console, or fetch anything."""
    context = browser.new_context(offline=True)
    page = context.new_page()
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))

    def open_page(subject):
        save(subject, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    root = nnunet_dataset(tmp_path_factory.mktemp("html"))
    rewrite(root / "labelsTr/case_001.nii.gz", lambda label: np.where(label == 2, 9, label).astype(np.uint8))
    for name in ("imagesTr/case_004_0000.nii.gz", "labelsTr/case_004.nii.gz"):
        rewrite(root / name, geometry=lambda matrix: matrix @ np.diag([1, 1, 5, 1]))
    return with_pictures(dataclasses.replace(scan_data(root), workers=0))


def column(page, number=1):
    return page.locator(f"#case-table tbody tr:not(.detail) td:nth-child({number})").all_inner_texts()


def test_the_verdict_and_the_findings_come_first(show, damaged):
    facts = {"environment": {"python": "3.11.7", "gpus": [{"name": "H100", "memory": 80 * 10**9}], "cuda": None}}
    page = show(dataclasses.replace(damaged, report=replace(damaged.report, facts=facts)))
    assert page.inner_text("h1").split() == ["FAIL", "Dataset042_Phantom"]
    sections = ["Findings", "Flagged cases", "Dataset", "Contact sheet", "Cases", "Environment", "Checks"]
    assert page.locator("h2").all_inner_texts() == sections
    card = page.locator("#findings article", has_text="label-undeclared").inner_text()
    assert "labelsTr/case_001.nii.gz" in card and "Fix" in card
    assert page.locator("#environment dd").all_inner_texts() == ["3.11.7", "H100", "80.0 GB"]


def test_a_flagged_case_shows_three_slices_to_one_scale(show, damaged):
    page = show(damaged)
    page.click("#findings a[data-case=case_001] >> nth=0")
    images = page.locator(".large[data-card=case_001] img:not(.overlay)").all()
    views = damaged.pictures.flagged["case_001"].views
    assert len(images) == 3 and all(image.evaluate("i => i.decode().then(() => i.naturalWidth)") for image in images)
    boxes = [image.bounding_box() for image in images]
    scales = [
        box[side] / getattr(view, side) for box, view in zip(boxes, views, strict=True) for side in ("width", "height")
    ]
    assert max(scales) == pytest.approx(min(scales), rel=0.02)


def test_the_overlay_can_be_switched_off(show, damaged):
    page = show(damaged)
    film = page.locator("[data-card=case_001] .views")

    def colourful_pixels():
        pixels = np.array(Image.open(io.BytesIO(film.screenshot())).convert("RGB")).astype(int)
        return int((pixels[..., 0] - pixels[..., 1] > 120).sum())

    film.scroll_into_view_if_needed()
    film.locator("img").evaluate_all("images => Promise.all(images.map(image => image.decode()))")
    with_labels = colourful_pixels()
    page.uncheck("#overlay")
    assert colourful_pixels() < with_labels / 4


def test_the_plots_mark_the_outlier_and_the_undeclared_class(show, damaged):
    page = show(damaged)
    spacing = page.locator(".plot", has_text="Spacing")
    assert spacing.locator(".outlier").count() == 1 and "case_004" in spacing.locator(".outliers").inner_text()
    assert page.locator("#classes tr", has_text="undeclared").inner_text().split()[:3] == ["9", "undeclared", "1"]
    assert page.locator(".sheet a").count() == 6


def test_the_table_sorts_and_filters(show, damaged):
    page = show(damaged)
    assert column(page, 2)[0] == "fail" and len(column(page)) == 6
    for _ in range(2):
        page.click("#case-table th:has-text('Spacing')")
    assert column(page)[0] == "case_004"
    page.fill("#search", "CASE_003")
    assert column(page) == ["case_003"]
    page.click("#findings a[data-check=label-undeclared]")
    assert column(page) == ["case_001"] and "value 9" in page.inner_text("#case-table .detail")
    page.select_option("#by-verdict", "pass")
    assert page.inner_text("#range") == "No case matches"


def test_the_findings_read_without_scripts(browser, damaged):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(render(damaged, "html"))
    assert "label-undeclared" in page.inner_text("#findings") and page.locator("#flagged img").count() >= 3


def test_a_report_without_a_dataset_has_no_table(show):
    page = show(outcome(finding(files=(), message="it hung at:\n  line 3")))
    assert page.locator("h2").all_inner_texts() == ["Findings", "Checks"]
    assert page.inner_text("#findings pre") == "  line 3"


def test_names_stay_text(show, damaged):
    picture = damaged.pictures.flagged["case_001"]

    def tags_with(name):
        named = {name: replace(picture, source=name, legend={name: "#fff"})}
        pictures = Pictures(flagged=named, sheet=named, failures={name: name})
        page = show(dataclasses.replace(outcome_that_quotes(name), pictures=pictures))
        assert page.evaluate("window.acted") is None and page.locator("#acted").count() == 0
        return page, page.evaluate("[...document.querySelectorAll(':not(pre)')].map(element => element.tagName)")

    harmless = tags_with("harmless")[1]
    markup = " ".join(name for name in AWKWARD_NAMES if name.isprintable() and "##" not in name)
    assert tags_with("".join(AWKWARD_NAMES))[1] == harmless
    page, tags = tags_with(markup)
    assert tags == harmless and column(page) == [markup] and page.inner_text("h1 .name") == markup


def test_a_notebook_shows_it_in_a_frame_of_its_own(show, damaged):
    page = show(outcome())
    page.goto("about:blank")
    page.set_content(f"<h2>Notebook</h2>{embedded(damaged)}")
    frame = page.frame_locator("iframe")
    frame.locator("#findings a[data-check=label-undeclared]").click()
    assert frame.locator("#range").inner_text() == "1 to 1 of 1"
    assert page.locator("h2").all_inner_texts() == ["Notebook"]


def test_ten_thousand_flagged_cases_stay_under_10_mb(show, damaged, tmp_path):
    ids = [f"a_rather_long_name_of_a_study_and_its_patient_{n:05d}" for n in range(10_000)]
    cases = tuple(replace(damaged.dataset.cases[0], id=id, files=(f"{id}.nii.gz",)) for id in ids)
    findings = [
        finding(f"check-{(n + other) % 20}", files=[f"{id}.nii.gz"], message=f"{n} " * 30, fix=f"Fix {id}.", case=id)
        for n, id in enumerate(ids)
        for other in range(2)
    ]
    picture = damaged.pictures.flagged["case_001"]
    heavy = replace(picture, views=tuple(replace(view, image=view.image + bytes(9000)) for view in picture.views))
    pictures = Pictures(flagged=dict.fromkeys(ids[:MOST_FLAGGED], heavy), sheet=dict.fromkeys(ids[:60], picture))
    dataset = replace(damaged.dataset, cases=cases)
    page = show(dataclasses.replace(outcome(*findings), dataset=dataset, pictures=pictures))
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    assert page.locator("[data-card]").count() > 30 and "flagged cases have no" in page.inner_text("#flagged > p")
    page.click(f"#sheet a[data-case={ids[20]}]")
    assert page.locator(f".large[data-card={ids[20]}]").is_visible()
    page.click("#next")
    assert page.inner_text("#range") == "26 to 50 of 10,000"
    page.fill("#search", "09999")
    assert column(page) == [ids[-1]]
