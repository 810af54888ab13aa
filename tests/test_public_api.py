"""The public surface. A release may add to it, and never take from it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import preflight

RELEASED = """
Case ClassStats Cluster Companion Convolution DataFile Dataset Declaration Device Environment Finding Flaw Folder
Forecast Gap Geometry Gpu LeftOut
LoaderFault LoaderRun Location LogEvent Mount NnunetPlanning NnunetSetup NnunetTraining
Preprocessed Problem Reader ScanFailed ScanResult Severity Skip Split Stats Stray Stream TrainingLog Trial
Unreadable UsageError Volume case_check dataset_check environment_check file_check file_format
forecast_preprocessing layout run_check scan size_text
"""
ADDED = """
Reference
NnunetPrediction
repairs
shell
Rehearsal
"""


def test_the_names_are_the_released_ones_and_all_resolve():
    assert preflight.__all__ == sorted(RELEASED.split() + ADDED.split())
    assert [getattr(preflight, name).__name__.split(".")[-1] for name in preflight.__all__] == preflight.__all__


def test_type_checkers_see_the_same_names():
    nodes = ast.walk(ast.parse(Path(preflight.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("preflight.")]
    assert sorted(alias.asname for node in imports for alias in node.names) == preflight.__all__


def test_importing_loads_nothing_more():
    code = "import preflight, sys; print([name for name in sys.modules if name.startswith(('preflight.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_the_docs_list_every_name_and_the_members_of_every_fact():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    rows = [line.split("|")[1:-1] for line in page.splitlines() if line.startswith("| `")]
    members = {name: quoted(row[2]) if row[2:] else [] for row in rows for name in quoted(row[0])}
    assert sorted(members) == preflight.__all__
    for name, listed in members.items():
        kind = getattr(preflight, name)
        assert set(listed) <= {*dir(kind), *getattr(kind, "__annotations__", ())}, name
        assert listed or not hasattr(kind, "__struct_fields__"), name


def quoted(cell):
    return re.findall(r"`(\w+)", cell)
