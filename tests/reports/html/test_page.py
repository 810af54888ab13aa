"""The page as a whole: its parts, its addresses, print, narrow screens and its size."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from preflight.model.picture import CasePictures, Pictures
from preflight.reports import render
from preflight.reports.html import embedded
from tests.support.browsing import IN_A_BROWSER, column, illustrated, opened, pairs
from tests.support.outcomes import AWKWARD_NAMES, finding, outcome, outcome_that_quotes

pytestmark = IN_A_BROWSER
OFF_THE_EDGE = """() => [...document.querySelectorAll("body *")]
    .filter(one => one.checkVisibility() && !one.closest(".sheet span, .note:not([open]) > summary"))
    .filter(one => one.getBoundingClientRect().right > innerWidth + 1 || one.getBoundingClientRect().left < -1
        || (one.scrollWidth > one.clientWidth + 1 && getComputedStyle(one).overflowX !== "visible"))
    .map(one => one.outerHTML.slice(0, 80))"""


def test_the_verdict_and_the_findings_come_first(show, damaged):
    facts = {"environment": {"python": "3.11.7", "gpus": [{"name": "H100", "memory": 80 * 10**9}], "cuda": None}}
    page = show(dataclasses.replace(damaged, report=replace(damaged.report, facts=facts)))
    assert page.inner_text("h1").split() == ["FAIL", "Dataset042_Phantom"]
    sections = ["Findings", "Flagged cases", "Dataset", "Splits", "Cases", "Contact sheet", "Decisions"]
    assert page.locator("h2").all_inner_texts() == [*sections, "Environment", "Checks"]
    card = page.locator("#findings article", has_text="label-undeclared").inner_text()
    assert "labelsTr/case_001.nii.gz" in card and "Fix" in card
    assert page.locator("#environment dd").all_inner_texts() == ["3.11.7", "H100", "80.0 GB"]


def test_the_findings_read_without_scripts(browser, damaged):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(render(damaged, "html"))
    assert "label-undeclared" in page.inner_text("#findings") and page.locator("#flagged img").count() >= 3


def test_every_finding_has_an_address_that_holds_in_the_next_report(show):
    many = [finding(files=[f"{n}.nii"], message=f"number {n}") for n in range(300)]
    page = show(outcome(*many, replace(many[0]), finding(files=(), message="it hung at:\n  line 3")))
    assert page.locator("h2").all_inner_texts() == ["Findings", "Decisions", "Checks"]
    assert page.text_content("#findings pre") == "  line 3"
    addresses = page.eval_on_selector_all("#findings li", "items => items.map(item => item.id)")
    assert len(set(addresses)) == 302
    address = page.locator("#findings li", has_text="number 288").get_attribute("id")
    show(outcome(*many[100:]), f"#{address}")
    focused = page.locator(":focus")
    assert "number 288" in focused.inner_text() and -1 < focused.bounding_box()["y"] < page.viewport_size["height"]


def test_back_undoes_each_link_and_focus_follows(show, damaged):
    page = show(damaged)
    page.click("[data-check=label-undeclared] >> text=Show cases")
    assert column(page) == ["case_001"] and page.evaluate("document.activeElement.id") == "cases"
    page.click("#case-table tbody a")
    assert "#case=case_001" in page.url and page.evaluate("document.activeElement.id") == "viewer-name"
    page.click("#viewer-findings a:text('label-undeclared')")
    assert opened(page) is None and "labelsTr/case_001" in page.inner_text("li:focus")
    page.go_back()
    assert opened(page) == "case_001"
    page.keyboard.press("Escape")
    page.wait_for_url("**/*#cases&check=label-undeclared")
    assert page.inner_text("#case-table a:focus") == "case_001"
    page.go_back()
    assert len(column(page)) == 10 and page.input_value("[name=check]") == ""
    assert page.inner_text(":focus") == "Show cases"


def test_controls_and_content_agree_after_leaving_and_coming_back(show, damaged):
    page = show(damaged)
    page.fill("[name=text]", "case_00")
    page.select_option("[name=split]", "val of fold 2")
    page.click("#case-table th button:text-is('Case')", click_count=2)
    page.uncheck("#overlay")
    show(outcome()).go_back()
    assert (page.input_value("[name=text]"), page.input_value("[name=split]")) == ("case_00", "val of fold 2")
    assert column(page) == ["case_007", "case_002"]
    assert page.locator("#flagged .overlay").first.is_visible() == page.is_checked("#overlay")


def test_print_shows_every_finding_and_case_and_cuts_nothing(show, tmp_path):
    root = pairs(tmp_path / "data", 27, lambda n, image, label: (image + np.float32(890_000), label, None))
    subject = illustrated(root)
    many = [finding(files=[f"{n}.nii"], fix=f"Run:\nmv {'long' * 60} {n}") for n in range(12)]
    notes = [finding("label-note", "info", message="word " * 70), finding("label-note", "info", files=["b"])]
    page = show(dataclasses.replace(subject, report=replace(subject.report, findings=(*many, *notes))))
    page.set_viewport_size({"width": 718, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#findings li:visible").count() == 14 and len(column(page)) == 27
    assert all(text.startswith("890,") for text in column(page, "Max intensity"))
    assert page.evaluate(OFF_THE_EDGE) == []
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("#findings li:visible").count() == 5 and len(column(page)) == 25


def test_on_a_narrow_screen_pictures_enlarge_and_nothing_runs_off(show, damaged):
    page = show(damaged)
    page.set_viewport_size({"width": 360, "height": 700})
    page.click("#findings .accept >> nth=0")
    page.click("#findings .repair >> nth=-1")
    assert page.evaluate(OFF_THE_EDGE) == []
    card = page.locator("a.case", has_text="case_007")
    small = card.locator(".slice").first.bounding_box()["width"]
    card.click()
    assert page.locator("#viewer .slice").first.bounding_box()["width"] > max(250, 2.5 * small)
    assert page.evaluate(OFF_THE_EDGE) == []


def test_names_stay_text(show, damaged):
    picture = damaged.pictures.cases["case_001"].own[0]

    def tags_with(name):
        named = replace(picture, source=name, legend={name: "#fff"}, notes=(name,))
        own = CasePictures(own=(named,), repaired={name: named}, typical=(name, 0), failures=(name,))
        pictures = Pictures(cases={name: own}, typical={(name, 0): named})
        page = show(dataclasses.replace(outcome_that_quotes(name), pictures=pictures))
        page.click("#findings .accept >> nth=0")
        page.click("#case-table tbody a")
        assert opened(page) and page.evaluate("window.acted") is None and page.locator("#acted").count() == 0
        return page, page.evaluate("[...document.querySelectorAll(':not(pre)')].map(element => element.tagName)")

    harmless = tags_with("harmless")[1]
    markup = " ".join(name for name in AWKWARD_NAMES if name.isprintable() and "##" not in name)
    assert tags_with("".join(name for name in AWKWARD_NAMES if "\udce9" not in name))[1] == harmless
    page, tags = tags_with(markup)
    assert tags == harmless and column(page) == [markup] and page.inner_text("h1 .name") == markup


def test_a_notebook_shows_it_in_a_frame_of_its_own(show, damaged):
    page = show(outcome())
    page.goto("about:blank")
    page.set_content(f"<h2>Notebook</h2>{embedded(damaged)}")
    frame = page.frame_locator("iframe")
    frame.locator("[data-check=label-undeclared] >> text=Show cases").click()
    assert frame.locator("#table-range").inner_text() == "1 to 1 of 1"
    frame.locator("#case-table tbody a").click()
    frame.locator("#viewer .accept").first.click()
    frame.locator("#close").click()
    assert "label-undeclared" in frame.locator("#waivers").inner_text()
    assert page.locator("h2").all_inner_texts() == ["Notebook"]


def test_the_page_stays_within_25_mb_and_says_what_it_left_out(show, damaged, tmp_path):
    ids = [f"a_rather_long_name_of_a_study_and_its_patient_{n:05d}" for n in range(3000)]
    cases = tuple(replace(damaged.dataset.cases[0], id=id, files=(f"{id}.nii.gz",)) for id in ids)
    findings = [finding(f"check-{n % 20}", files=[f"{id}.nii.gz"], case=id) for n, id in enumerate(ids)]
    picture = damaged.pictures.cases["case_001"].own[0]
    heavy = replace(picture, views=tuple(replace(view, image=view.image + bytes(30_000)) for view in picture.views))
    pictures = Pictures(cases=dict.fromkeys(ids[:2000], CasePictures(own=(heavy,))))
    dataset = replace(damaged.dataset, cases=cases, splits=())
    page = show(dataclasses.replace(outcome(*findings), dataset=dataset, pictures=pictures), f"#case={ids[-1]}")
    assert 20_000_000 < (tmp_path / "report0.html").stat().st_size < 25_000_000
    assert "this case has no picture" in page.inner_text("#viewer")
    page.click("#close")
    assert f"{3000 - page.locator('template').count():,} cases have no picture" in page.inner_text("#undrawn")
    page.click("#table-next")
    assert page.inner_text("#table-range") == "26 to 50 of 3,000"
