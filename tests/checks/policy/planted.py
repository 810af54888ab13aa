"""These judge what became of other checks' findings, so each run also selects one of those."""

import json

from preflight.model.settings import Waiver
from tests.support.phantoms import nnunet_dataset
from tests.support.planted import plants
from tests.support.policy import write
from tests.support.running import scan_data

UNUSED = (Waiver(check="file-truncated", path=("gone.nii",), reason="it is being sent again"),)


@plants("policy-unused-waiver", beside="policy-stale-baseline")
@plants("policy-stale-baseline", beside="policy-unused-waiver")
def a_fixed_file_that_is_both_waived_and_recorded(folder):
    root = nnunet_dataset(folder, cases=2)
    entry = {"check": "file-truncated", "severity": "error", "files": ["gone.nii"]}
    baseline = write(folder / "baseline.json", json.dumps({"preflight_baseline": 1, "findings": [entry]}))
    return lambda check: (
        scan_data(root, select=(check, "file-truncated"), waivers=UNUSED, baseline=str(baseline)).report
    )


@plants("policy-nothing-checked", beside="policy-unused-waiver")
def only_an_empty_file_whose_check_is_deselected(folder):
    write(folder / "scan.nii", "")
    return lambda check: scan_data(folder, select=(check, "file-truncated"), waivers=UNUSED).report
