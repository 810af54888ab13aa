import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from preflight.model.report import CheckResult, WaivedFinding
from preflight.reports import render
from preflight.reports.json import schema
from tests.support.outcomes import finding, outcome
from tests.support.phantoms import nnunet_dataset, rewrite
from tests.support.running import json_report

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs" / "report.schema.json").read_text())


def document(*findings, **fields):
    return json.loads(render(outcome(*findings, **fields), "json"))


def test_the_published_schema_is_current():
    current = json.loads(json.dumps(schema()))
    assert current == PUBLISHED, "run: python -m preflight.reports.json > docs/report.schema.json"


def test_a_real_scan_fits_the_schema(tmp_path):
    root = nnunet_dataset(tmp_path, cases=2)
    rewrite(root / "labelsTr/case_001.nii.gz", lambda label: label * 4)
    report = json_report("scan", root, "--no-env")
    jsonschema.validate(report, PUBLISHED)
    assert (report["schema_version"], report["verdict"]) == (1, "fail")
    assert report["summary"].items() >= {"layout": "nnunet", "cases": 2, "files": 4}.items()


def test_the_schema_is_open_to_added_fields():
    waived = WaivedFinding(**msgspec.structs.asdict(finding()), reason="known")
    report = document(finding(), waived=(waived,), checks=[CheckResult("cuda-driver", "skipped", "no GPU found")])
    for part in (report, report["summary"], *report["findings"], *report["waived"], *report["checks"]):
        part["added"] = 1
    jsonschema.validate(report, PUBLISHED)


@pytest.mark.parametrize("change", [{"verdict": "fine"}, {"schema_version": 2}, {"findings": [{"check": "a"}]}])
def test_the_schema_refuses_what_breaks_the_contract(change):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**document(), **change}, PUBLISHED)


def test_numbers_that_json_lacks_become_null():
    assert document(facts={"error": float("nan")})["facts"] == {"error": None}
