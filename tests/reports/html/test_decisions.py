"""What the reader copies from the page does what was marked."""

import dataclasses
import shlex
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tests.support.browsing import IN_A_BROWSER, array_of, damaged_dataset, illustrated, pairs
from tests.support.outcomes import finding, outcome
from tests.support.phantoms import phantom, save_nifti
from tests.support.running import json_report, run_cli

pytestmark = IN_A_BROWSER


def copied(page, part):
    page.click(f"[data-copy={part}]")
    page.evaluate("document.body.append(Object.assign(document.createElement('textarea'), {id: 'pasted'}))")
    page.press("#pasted", "ControlOrMeta+v")
    return page.eval_on_selector("#pasted", "box => (box.remove(), box.value)")


def test_the_copied_waivers_and_command_work(show, tmp_path):
    root = damaged_dataset(tmp_path / "my data")
    arguments = (str(root), str(tmp_path / "fixed" / root.name), "--no-config")
    page = show(dataclasses.replace(illustrated(root), fix_arguments=arguments), "#case=case_007")
    page.click("#viewer li:has-text('label-mirrored') .repair")
    page.click("#close")
    assert page.get_attribute("[data-check=label-mirrored] .repair", "aria-pressed") == "true"
    page.click("[data-check=label-undeclared] .accept")
    page.fill(".reasons input", 'A "new" class\\')
    page.reload()
    (tmp_path / "preflight.toml").write_text(copied(page, "waivers"), encoding="utf-8")
    program, *command = shlex.split(copied(page, "fix-command"))
    report = json_report(*command, "--workers", "1", cwd=tmp_path)
    assert program == "preflight"
    assert [(one["check"], one["reason"]) for one in report["waived"]] == [("label-undeclared", 'A "new" class\\')]
    assert np.array_equal(array_of(Path(arguments[1], "labelsTr/case_007.nii.gz")), phantom(7)[1])


def test_a_waiver_covers_its_own_file_whatever_the_name_holds(show, tmp_path):
    root = pairs(tmp_path / "data", 4)
    for index, name in enumerate(("a[1]", "a1")):
        save_nifti(root / f"images/{name}.nii.gz", phantom(9 + index)[0])
    page = show(illustrated(root))
    page.click("#findings li:has-text('images/a[1]') .accept")
    (root / "preflight.toml").write_text(page.inner_text("#waivers"), encoding="utf-8")
    lines = run_cli("scan", root, "--no-env", "--workers", "1", "--format", "csv").stdout.splitlines()
    assert [line.split(",")[0] for line in lines if "pair-label-missing" in line] == ["a1"]


def test_it_says_where_the_result_reaches_further_than_the_marks(show, damaged):
    mirrored = next(one for one in damaged.report.findings if one.check == "label-mirrored")
    twin = replace(mirrored, files=("b",))
    page = show(outcome(mirrored, twin, finding(message="one"), finding(message="two")))
    page.click("#findings li .repair >> nth=0")
    assert "also repairs 1 finding" in page.inner_text("#repaired")
    page.click("#findings h3 .repair")
    assert "also" not in page.inner_text("#repaired") and page.inner_text("#decided") == "2"
    page.click("#findings li:has-text('two') .accept")
    assert "also cover 1 finding" in page.inner_text("#accepted")
    page.click("#findings li:has-text('two') .accept")
    assert page.is_hidden("#accepted")
