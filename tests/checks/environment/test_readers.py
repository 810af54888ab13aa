import json

import pytest
import SimpleITK as sitk

from tests.support.content import planes
from tests.support.machines import machine
from tests.support.running import json_report, judge_facts, scan_data


def datalist(folder, ending):
    for index, scan in enumerate(planes(2)):
        for role in ("image", "label"):
            sitk.WriteImage(sitk.GetImageFromArray(getattr(scan, role)), folder / f"{index}_{role}{ending}")
    rows = [{role: f"{index}_{role}{ending}" for role in ("image", "label")} for index in range(2)]
    (folder / "datalist.json").write_text(json.dumps({"training": rows}))
    return folder


def with_packages(names, **facts):
    return machine(packages=dict.fromkeys(["torch", *names.split()], "1.0"), **facts)


@pytest.mark.parametrize(
    ("ending", "packages", "expected"),
    [
        (".nii.gz", "monai simpleitk", ("error", "pip install nibabel")),
        (".nii.gz", "monai nibabel", None),
        (".mha", "monai nibabel simpleitk", ("error", "pip install itk")),
        (".mha", "monai itk", None),
        (".nrrd", "monai pynrrd", None),
        (".tif", "monai pillow", ("warning", "PILReader")),
        (".mha", "simpleitk", None),
        (".mha", "nibabel", ("warning", "pip install simpleitk")),
    ],
)
def test_each_format_needs_its_reader(tmp_path, ending, packages, expected):
    dataset = scan_data(datalist(tmp_path, ending)).dataset
    found = judge_facts(with_packages(packages), dataset=dataset, select=("package-reader",)).findings
    assert [(f.severity, expected[1] in f.fix) for f in found] == ([(expected[0], True)] if expected else [])


@pytest.mark.parametrize("ending", [".mha", ".png"])
def test_the_real_monai_fails_exactly_where_the_check_does(tmp_path, ending):
    transforms = pytest.importorskip("monai.transforms")
    report = json_report("scan", datalist(tmp_path, ending), "--select", "package-reader")
    try:
        loads = transforms.LoadImage()(tmp_path / f"0_image{ending}") is not None
    except Exception:  # MONAI's own error, or that of pydicom, which it tries last
        loads = False
    assert [finding["check"] for finding in report["findings"]] == ([] if loads else ["package-reader"])
