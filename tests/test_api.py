import json
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import preflight
from preflight import Finding, ScanFailed, Skip, UsageError, case_check, file_check, run_check
from tests.support.phantoms import hdf5_dataset, nnunet_dataset, phantom
from tests.support.policy import truncate, write

DAMAGED = "imagesTr/case_001_0000.nii.gz"


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    return nnunet_dataset(tmp_path_factory.mktemp("valid"), cases=2)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    dataset = nnunet_dataset(tmp_path_factory.mktemp("damaged"), cases=2)
    truncate(dataset / DAMAGED)
    return dataset


def test_a_pass_is_true_and_does_not_raise(valid, capfd):
    result = preflight.scan(str(valid), env=False)
    assert result.raise_for_errors() is result
    assert (bool(result), result.verdict, len(result.dataset.cases)) == (True, "pass", 2)
    assert capfd.readouterr().out == ""


def test_a_failure_raises_with_the_report_and_survives_pickling(damaged):
    result = preflight.scan(damaged, env=False)
    assert (bool(result), result.findings[0].files) == (False, (DAMAGED,))
    with pytest.raises(ScanFailed, match=r"(?s)file-truncated.*case_001_0000.*fix:") as raised:
        result.raise_for_errors()
    assert pickle.loads(pickle.dumps(raised.value)).result.verdict == "fail"


def test_a_broken_check_raises_too(valid):
    result = preflight.scan(valid, env=False, plugins=case_check("x-broken")(lambda case: 1 / 0))
    with pytest.raises(ScanFailed, match="x-broken"):
        result.raise_for_errors()


def test_the_policy_applies_as_on_the_command_line(tmp_path, damaged, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "preflight.toml", "[severity]\nfile-truncated = 'warning'")
    assert preflight.scan(damaged, env=False)
    assert not preflight.scan(damaged, env=False, strict=True, select="file-truncated")
    assert not preflight.scan(damaged, env=False, config=False)
    assert preflight.scan(damaged, env=False, config=False, ignore="file-truncated")


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "no/such/folder"},
        {"path": ""},
        {"path": None},
        {"workers": 0},
        {"workers": "2"},
        {"select": ["fiel"]},
        {"require_gpu": True},
        {"dataset": {"lable_key": "mask"}},
        {"plugins": [lambda case: ()]},
        {"plugins": [file_check("x-voxels", voxels=True)(lambda volume, voxels: ())]},
    ],
)
def test_a_wrong_call_raises_usage_error(valid, arguments):
    with pytest.raises(UsageError):
        preflight.scan(**{"path": valid, "env": False, **arguments})


def test_the_arrangement_can_be_described_in_the_call(tmp_path):
    dataset = hdf5_dataset(tmp_path, cases=2)
    assert preflight.scan(dataset, env=False, dataset={"label_key": "label", "classes": 3})
    assert not preflight.scan(dataset, env=False, dataset={"label_key": "label", "classes": 2})


def test_an_nnunet_dataset_is_found_by_its_id(valid, monkeypatch):
    monkeypatch.setenv("nnUNet_raw", str(valid.parent))
    assert preflight.scan(42, env=False).dataset.name == valid.name


def test_a_result_saves_itself_and_shows_itself_in_a_notebook(tmp_path, damaged):
    with ThreadPoolExecutor(1) as kernel:  # some kernels run cells off the main thread
        result = kernel.submit(preflight.scan, damaged, env=False).result()
    result.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == result.to_dict()
    assert "file-truncated" in repr(result)
    assert "file-truncated" in result._repr_html_()
    picture = re.compile(r"data:image/(png|jpeg|webp)")
    result.save(tmp_path / "report.html")
    assert picture.search((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not picture.search(preflight.scan(damaged, env=False, images=False)._repr_html_())


def test_a_script_without_a_main_guard_runs_once_and_stops_before_training(tmp_path, damaged):
    source = """
        import sys, preflight
        print("started", flush=True)
        result = preflight.scan(sys.argv[1], cache=False, workers=2)
        print("torch" in sys.modules, "torch-convolution" in [check["id"] for check in result.to_dict()["checks"]])
        result.raise_for_errors()
        print("training")
    """
    script = write(tmp_path / "train.py", source)
    run = subprocess.run([sys.executable, script, damaged], capture_output=True, text=True, timeout=600)
    assert (run.returncode, run.stdout) == (1, "started\nFalse True\n")
    assert DAMAGED in run.stderr


def test_run_check_gives_a_voxel_check_its_array_and_options(valid):
    @file_check("x-voxel", voxels=True)
    def voxel(volume, voxels, *, index: int = 0):
        yield Finding(str(voxels[index, 15, 9]), fix="None.")

    (finding,) = run_check(voxel, valid / DAMAGED, index=20)
    assert finding.message == str(phantom(1)[0][20, 15, 9])


@pytest.mark.parametrize(
    ("function", "error"),
    [(lambda case: 1 / 0, ZeroDivisionError), (lambda case: ["text"], TypeError), (lambda case, *, needed: (), Skip)],
)
def test_run_check_never_takes_a_crash_or_a_skip_for_a_pass(valid, function, error):
    with pytest.raises(error):
        run_check(case_check("x-case")(function), valid)


def test_the_examples_of_the_plugin_page_work(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text(encoding="utf-8")
    for name, source in re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL):
        write(tmp_path / name, source)
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    data = write(tmp_path / "data" / "a.grid", "1 2\n3 4095").parent
    load = "import preflight, glob; print(preflight.scan('data', env=False, plugins=glob.glob('acme_*.py')))"
    shown = subprocess.run([sys.executable, "-c", load], cwd=data.parent, capture_output=True, text=True).stdout
    assert ("ACME grids" in shown, "acme-saturated" in shown, "crashed" in shown) == (True, True, False)
