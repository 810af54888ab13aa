"""Small checks and datasets for testing the gate apart from the built-in checks."""

import textwrap

from preflight import Case, DataFile, Dataset, Finding, Severity, Volume, dataset_check
from preflight.model.report import Summary
from preflight.model.settings import Settings
from preflight.plugins.registry import Registry
from preflight.policy import policy_checks
from preflight.policy.gate import Gate

THICK_SLICES = '''
from preflight import Finding, Severity, case_check

@case_check("acme-thick-slices", severity=Severity.WARNING)
def thick_slices(case, *, max_mm: float = 5.0):
    """Slices are thin enough for the protocol. Thick ones blur small lesions."""
    for image in case.images:
        if image.spacing and (mm := max(image.spacing)) > max_mm:
            yield Finding(f"{mm:g} mm slices; the limit is {max_mm:g}", image, fix="Export the thin series.")
'''


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def paired(*ids):
    """A dataset with images/ID.nii and labels/ID.nii for each case."""
    cases, files = [], {}
    for id in ids:
        image, label = (Volume(path=f"{kind}/{id}.nii", shape=(4, 4), dtype="uint8") for kind in ("images", "labels"))
        cases.append(Case(id=id, images=(image,), labels=(label,), files=(image.path, label.path)))
        files |= {v.path: DataFile(path=v.path, format="nifti", volumes=(v,)) for v in (image, label)}
    return Dataset(
        root="/data", name="data", layout="test", title="test", cases=tuple(cases), files=files, documents=("d.json",)
    )


def in_one_file(*ids, **fields):
    """A dataset whose cases are the groups of all.h5, each with the 2D arrays raw and label."""
    cases = []
    for id in ids:
        raw, label = (Volume(path="all.h5", key=f"{id}/{key}", shape=(4, 4), dtype="uint8") for key in ("raw", "label"))
        cases.append(Case(id=id, images=(raw,), labels=(label,), files=("all.h5",), **fields))
    file = DataFile(path="all.h5", format="hdf5", volumes=tuple(v for c in cases for v in (*c.images, *c.labels)))
    return Dataset(root="/data", name="data", layout="test", title="test", cases=tuple(cases), files={"all.h5": file})


def fault(*files, message="wrong", **fields):
    return Finding(message, *files, fix="Fix it.", **fields)


def saying(id, *findings, severity=Severity.ERROR):
    """A check that yields these findings."""
    return dataset_check(id, severity=severity)(lambda dataset: findings)


def gate_of(*checks, record_to=None, **settings):
    registry = Registry()
    registry.load(policy_checks.__name__)
    for check in checks:
        registry.add(check, "tests")
    return Gate(registry, Settings(**settings), record_to=record_to)


def report_of(*checks, dataset=None, **settings):
    dataset = dataset or paired("a", "b", "c", "d")
    return gate_of(*checks, **settings).report("scan", Summary(name="data"), dataset=dataset)


def statuses(report):
    return {result.id: result.status for result in report.checks}


def said(report, check):
    return [finding for finding in report.findings if finding.check == check]
