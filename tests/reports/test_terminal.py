"""What a person reads after a scan, from real files."""

import shlex
import subprocess
import sys

import numpy as np
import pytest

import preflight
from preflight import Finding, Severity, Skip, case_check, dataset_check
from preflight.model.own_files import is_only_a_report
from tests.support import arranging
from tests.support.arranging import build, label, save, write
from tests.support.running import run_cli


@dataset_check("x-fine")
def fine(dataset):
    return ()


@dataset_check("x-other-format")
def other_format(dataset):
    raise Skip("no atlas here")


@case_check("x-blocked")
def blocked(case):
    raise Skip("the atlas is too coarse", applies=True)


@case_check("x-doubt", severity=Severity.WARNING)
def doubt(case):
    if case.id == "2":
        yield Finding("looks odd", case.labels[0])


def scan(root, *checks, **more):
    how = {"env": False, "workers": 1, "progress": False, "config": False, "select": ["x"], **more}
    return preflight.scan(root, plugins=[fine, *checks], **how)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pairs"), "images/{}.nii", "labels/{}.nii")


def test_a_scan_describes_the_trainable_cases(tmp_path):
    root = arranging.nnunet(tmp_path, channels=2)
    save(root / "labelsTr/case_0.nii.gz", label((12, 10, 14), (1,)))
    for channel in range(2):
        save(root / f"imagesTr/case_0_000{channel}.nii.gz", np.full((12, 10, 14), -1000 * channel, np.int16))
    save(root / "imagesTs/big_0000.nii.gz", arranging.image(shape=(40, 40, 40)))
    write(root / "splits_final.json", arranging.folds())
    text = str(scan(root))
    assert text.partition("\n\n")[0].splitlines()[-6:] == [
        "  5 trainable 3D cases",
        "    size       median 12 x 10 x 8 voxels, from 12 x 10 x 8 to 12 x 10 x 14",
        "    spacing    1 x 1 x 1 mm",
        "    intensity  MR0: 0 to 249; MR1: -1,000 to 249",
        "    classes    1: organ (5 cases), 2: tumour (4 cases)",
        "  splits: train 4 cases in each of 5 folds; val 1 case in each of 5 folds; test 1 case",
    ]
    assert is_only_a_report(text.encode(), text.splitlines()[-1].encode())


def test_of_many_classes_the_rarest_are_named(tmp_path):
    build(tmp_path, "images/{}.nii")
    for number in range(4):
        save(tmp_path / f"labels/{number}.nii", label(values=range(1, 12 if number == 0 else 11)))
    assert "classes    11 classes, each in 1 to 4 cases; the rarest: 11 (1 case), 1 (4" in str(scan(tmp_path))


def test_a_name_among_the_figures_stays_text(tmp_path):
    root = arranging.nnunet(tmp_path, labels={"background": 0, "a\x1b[2J\nPASS": 1, "b": 2})
    assert "1: a\\x1b[2J\\nPASS (5 cases)" in str(scan(root))


def test_only_checks_that_apply_and_could_not_run_are_counted_and_named(pairs):
    result = scan(pairs, other_format, blocked)
    *_, named, _, verdict = str(result).splitlines()
    assert named == "skipped  x-blocked  the atlas is too coarse"
    assert verdict.startswith("PASS  2 checks passed, 1 skipped  ")
    kinds = {one["id"]: (one["status"], one.get("skip")) for one in result.to_dict()["checks"]}
    assert [kinds[id] for id in ("x-blocked", "x-other-format", "label-empty")] == [
        ("skipped", kind) for kind in ("could-not-run", "does-not-apply", "deselected")
    ]


def test_too_few_scans_are_named_and_dicom_checks_on_nifti_are_not(pairs):
    text = str(scan(pairs, select=["label-mirrored", "dicom"]))
    assert "\nskipped  label-mirrored  fewer than 5 usable scans to compare\n" in text and "dicom" not in text


def test_a_flag_is_not_repeated_but_a_config_and_a_wildcard_are(pairs, tmp_path):
    typed = scan(pairs, exclude=["images/3.nii", "labels/3.nii"])
    assert str(typed).splitlines()[-1].startswith("PASS  ")
    assert [gap.partition(":")[0] for gap in typed.to_dict()["unchecked"]] == ["--no-env", "deselected", "excluded"]
    config = write(tmp_path / "preflight.toml", 'select = ["x"]')
    verdict = str(scan(pairs, config=config, select=[], exclude=["3.*"])).splitlines()[-1]
    assert verdict.startswith("PASS (deselected: ") and "excluded: images/3.nii and labels/3.nii" in verdict


def test_strict_says_that_a_warning_caused_the_failure(pairs):
    assert "no error, but --strict fails on 1 warning" in str(scan(pairs, doubt, strict=True)).splitlines()[-1]
    assert "strict" not in str(scan(pairs, doubt)).splitlines()[-1]


def test_the_command_under_an_overlay_advice_draws_it(tmp_path):
    root = build(tmp_path / "my data", "a/{}.nii", "b/{}.nii", ids=["x 1", "y"])
    source = (
        "from preflight import *\n@case_check('x-look')\n"
        "def look(case):\n    yield Finding('odd', case.labels[0], fix='Look at an overlay.')\n"
    )
    flags = ["--images", "a/{case}.nii", "--labels", "b/{case}.nii", "--plugin", write(tmp_path / "p.py", source)]
    first = run_cli("scan", root, *flags, "--select", "x", "--no-env", cwd=tmp_path).stdout
    [command] = [line.removeprefix("  draw: ") for line in first.splitlines() if line.startswith("  draw: ")]
    assert "  open: report.html#case=x%201\n" in first
    second = run_cli(*shlex.split(command)[1:], cwd=tmp_path).stdout
    assert "x-look" in second and "draw:" not in second and "  open: report.html#case=x%201\n" in second
    assert "data:image/" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("check", "path", "hint"),
    [
        ("x-doubt", "label/2.nii", "Did you mean labels/2.nii?"),
        ("x-doubt", "Labels/2.NII", "Did you mean labels/2.nii?"),
        ("x-doubt", "/data/liver/labels/2.nii", "Did you mean labels/2.nii?"),
        ("x-doubt", "labels/2.nii.gz", "Did you mean labels/2.nii?"),
        ("x-doubt", "data/labels/*.nii", "Did you mean labels/2.nii?"),
        ("x-doubt", "lables/02.nii", "Did you mean labels/2.nii?"),
        ("x-doubt", "old/kidney.png", "old/kidney.png matches no file."),
        ("x-fine", "labels/2.nii", "has a finding of x-doubt instead."),
        ("x-doubt", "labels/1.nii", "because: seen"),  # it exists, so its neighbour is another case
    ],
)
def test_an_unused_waiver_says_what_it_nearly_matched(pairs, tmp_path, check, path, hint):
    config = write(tmp_path / "preflight.toml", f'[[waivers]]\ncheck = "{check}"\npath = "{path}"\nreason = "seen"\n')
    [unused] = [f for f in scan(pairs, doubt, config=config).findings if f.check == "policy-unused-waiver"]
    assert unused.message.endswith(hint)


def test_the_text_report_needs_no_library():
    libraries = "{'numpy', 'statistics', 'jinja2', 'PIL'}"
    code = f"import sys, preflight.reports.text; sys.exit(sorted({libraries} & set(sys.modules)) or None)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr == ""
