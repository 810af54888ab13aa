"""Plugins from end to end, through the real command and its workers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from preflight.plugins.registry import discover
from tests.support.phantoms import nnunet_dataset, phantom
from tests.support.policy import THICK_SLICES, write
from tests.support.running import run_cli

VOXEL_CHECK = """
import os
from pathlib import Path
from preflight import Finding, file_check

@file_check("acme-voxel", voxels=True)
def voxel(volume, voxels, *, at: tuple[int, ...] = (0, 0, 0), note: Path = Path("none")):
    print("chatter")
    yield Finding(f"{voxels[at]} {note.name} {os.getpid()}", fix="None.")
"""

FORMAT_AND_LAYOUT = """
import numpy as np
from preflight import Case, Dataset, Stream, Unreadable, Volume, file_format, layout

@file_format("acme-text", extensions=[".grid"])
def read_grid(path):
    print("chatter")
    if path.stem == "bug":
        raise KeyError("the plugin's own mistake")
    try:
        array = np.loadtxt(path, dtype="float32")
    except ValueError as error:
        raise Unreadable("corrupt", str(error)) from None
    yield Stream(Volume(shape=array.shape, dtype="float32"), [array])

@layout("acme-grids")
def arrange(folder):
    print("chatter")
    files = [file for name, file in folder.files.items() if name.endswith(".grid")]
    cases = tuple(Case(id=file.path[:-5], images=file.volumes, files=(file.path,)) for file in files)
    return Dataset(root=str(folder.root), name="grids", layout="acme-grids", title="Grids", cases=cases)
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return nnunet_dataset(tmp_path_factory.mktemp("plugins"), cases=2)


def scan(dataset, *arguments, **options):
    run = run_cli("scan", dataset, "--no-env", "--workers", 1, "--format", "json", *arguments, **options)
    return run, json.loads(run.stdout)


def found(report, check):
    return [finding for finding in report["findings"] if finding["check"] == check]


def crashes(report):
    return {check["id"]: check["reason"] for check in report["checks"] if check["status"] == "crashed"}


def test_an_installed_package_s_check_is_found_run_and_explained(tmp_path, dataset):
    write(tmp_path / "acme" / "acme_checks" / "__init__.py", "")
    write(tmp_path / "acme" / "acme_checks" / "slices.py", THICK_SLICES)
    write(tmp_path / "acme" / "acme_checks" / "voxels.py", VOXEL_CHECK)
    project = """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "acme-checks"
        version = "1.0"
        [project.entry-points."preflight.checks"]
        acme = "acme_checks"
    """
    write(tmp_path / "acme" / "pyproject.toml", project)
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, tmp_path / "acme"], check=True)
    env = {"PYTHONPATH": str(tmp_path / "site")}

    _, report = scan(dataset, env=env)
    assert found(report, "acme-thick-slices")[0] == {
        "check": "acme-thick-slices",
        "severity": "warning",
        "files": ["imagesTr/case_000_0000.nii.gz"],
        "case": "case_000",
        "message": "9 mm slices; the limit is 5",
        "fix": "Export the thin series.",
        "location": None,
        "explained_by": [],
        "repairs": [],
    }
    assert len(found(report, "acme-voxel")) == 4
    explained = run_cli("explain", "acme-thick-slices", env=env).stdout
    assert "from acme_checks.slices" in explained
    assert "max-mm = 5.0" in explained

    write(tmp_path / "site" / "acme_checks" / "voxels.py", "import not_installed")
    run, report = scan(dataset, env=env)
    assert (run.returncode, len(found(report, "acme-thick-slices"))) == (3, 2)
    assert "not_installed" in crashes(report)["plugin:acme_checks.voxels"]


def test_broken_plugins_are_named_while_the_others_run(tmp_path, dataset):
    plugins = {
        "syntax.py": "def (",
        "exits.py": "import sys; sys.exit(0)",
        "forgot.py": "def check(case): pass",
        "thief.py": "import preflight; check = preflight.file_check('file-truncated')(lambda file: ())",
        "raises.py": "import preflight; check = preflight.case_check('acme-raises')(lambda case: 1 / 0)",
        "voxels.py": "import preflight; check = preflight.file_check('acme-voxel', voxels=True)(lambda v, a: 1 / 0)",
        "layout.py": "import preflight; arrange = preflight.layout('acme-layout')(lambda folder: 1 / 0)",
        "valid.py": THICK_SLICES,
    }
    flags = [f"--plugin={write(tmp_path / name, source)}" for name, source in plugins.items()]
    run, report = scan(dataset, *flags, "--ignore", "acme-check-of-the-broken-plugin")
    assert (run.returncode, report["verdict"], report["summary"]["layout"]) == (3, "incomplete", "nnunet")
    assert len(found(report, "acme-thick-slices")) == 2
    reasons = {os.path.basename(id): reason for id, reason in crashes(report).items()}
    expected = {
        "syntax.py": "SyntaxError",
        "exits.py": "SystemExit",
        "forgot.py": "holds no check",
        "thief.py": "'file-truncated' is taken",
        "acme-raises": "ZeroDivisionError",
        "acme-voxel": "ZeroDivisionError",
        "plugin:layout acme-layout": "ZeroDivisionError",
    }
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reason for name, reason in reasons.items())


def test_a_plugin_s_prints_go_to_stderr(tmp_path, dataset):
    source = """
        import os, sys, preflight
        print("on import")

        @preflight.dataset_check("acme-loud")
        def loud(dataset):
            print("by print")
            sys.__stdout__.write("by the first stdout")
            os.system("echo by a child")
            yield from ()
    """
    run, report = scan(dataset, "--plugin", write(tmp_path / "loud.py", source))
    assert report["verdict"] == "pass"
    assert all(words in run.stderr for words in ("on import", "by print", "by the first stdout", "by a child"))


def test_a_voxel_check_gets_the_array_and_its_options_in_a_worker(tmp_path, dataset):
    plugin = write(tmp_path / "voxel.py", VOXEL_CHECK + "print('main', os.getpid())")
    config = write(tmp_path / "preflight.toml", "[options.acme-voxel]\nat = [20, 15, 9]\nnote = 'a/b'")
    scan(dataset)  # facts in the cache must not keep the check from running
    run, report = scan(dataset, "--plugin", plugin, "--config", config)
    finding = found(report, "acme-voxel")[0]
    value, note, process = finding["message"].split()
    assert (finding["files"], finding["case"]) == (["imagesTr/case_000_0000.nii.gz"], "case_000")
    assert (float(value), note) == (phantom(0)[0][20, 15, 9], "b")
    assert "main" in run.stderr
    assert f"main {process}\n" not in run.stderr


def test_a_format_and_a_layout_from_a_plugin_feed_the_built_in_checks(tmp_path):
    plugin = write(tmp_path / "grids.py", FORMAT_AND_LAYOUT)
    write(tmp_path / "data" / "garbled.grid", "1 2\nx y")
    write(tmp_path / "data" / "bug.grid", "1")
    image = phantom(0)[0][:, :, 9].astype("float32")
    image[3, 3] = np.nan
    np.savetxt(tmp_path / "data" / "nan.grid", image)
    run, report = scan(tmp_path / "data", "--plugin", plugin)
    assert (run.returncode, report["summary"]["layout"], report["summary"]["cases"]) == (1, "acme-grids", 3)
    errors = {f["files"][0]: f["message"] for f in report["findings"] if f["severity"] == "error" and f["files"]}
    assert "NaN" in errors["nan.grid"]
    assert "could not convert" in errors["garbled.grid"]
    assert "acme-text" in errors["bug.grid"]


def test_a_plugin_file_may_import_its_neighbours_and_be_named_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    write(tmp_path / "acme_neighbour.py", THICK_SLICES)
    plugin = write(tmp_path / "plugin.py", "from acme_neighbour import thick_slices")
    registry = discover([plugin, plugin])
    assert (registry.failures, registry.origins) == ({}, {"acme-thick-slices": str(plugin.resolve())})


def test_scans_in_threads_leave_stdout_alone_while_a_plugin_runs_and_afterwards(dataset):
    script = f"""
import os, threading, preflight
from concurrent.futures import ThreadPoolExecutor

meeting = threading.Barrier(3, timeout=120)

@preflight.dataset_check("acme-waits")
def waits(dataset):
    meeting.wait()
    meeting.wait()
    yield from ()

with ThreadPoolExecutor(2) as pool:
    for _ in range(2):
        pool.submit(preflight.scan, {str(dataset)!r}, env=False, progress=False, workers=1, plugins=[waits])
    meeting.wait()
    print("during", flush=True)
    os.write(1, b"by descriptor\\n")
    meeting.wait()
print("after")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "during\nby descriptor\nafter\n", run.stderr


def test_a_voxel_check_s_finding_keeps_its_location_its_explanation_and_the_docstring_s_fix(tmp_path, dataset):
    source = """
        import numpy as np
        from preflight import Finding, Location, dataset_check, file_check

        cause = dataset_check("acme-cause")(lambda dataset: [Finding("wrong", dataset.cases[0])])

        @file_check("acme-voxel", voxels=True)
        def voxel(volume, voxels):
            "Fix: Export it again."
            yield Finding("bright", at=Location(slice=np.int64(3)), explained_by="acme-cause")
    """
    _, report = scan(dataset, "--plugin", write(tmp_path / "voxel.py", source))
    assert {finding["case"] for finding in report["explained"]} == {"case_000"}
    finding = found(report, "acme-voxel")[0]
    assert (finding["case"], finding["location"], finding["fix"]) == ("case_001", {"slice": 3}, "Export it again.")
