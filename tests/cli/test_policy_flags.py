import json

import pytest

from preflight import UsageError
from preflight.cli.flags import PolicyFlags
from tests.support.phantoms import nnunet_dataset
from tests.support.policy import truncate, write
from tests.support.running import json_report, run_cli

FIRST, SECOND = "imagesTr/case_000_0000.nii.gz", "imagesTr/case_001_0000.nii.gz"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def damaged(tmp_path):
    dataset = nnunet_dataset(tmp_path, cases=3)
    truncate(dataset / FIRST)
    return dataset


def scan(dataset, *arguments):
    run = run_cli("scan", dataset, "--no-env", "--workers", 1, "--format", "json", *arguments)
    return run, json.loads(run.stdout)


def test_flags_override_the_config(tmp_path):
    write(tmp_path / "preflight.toml", "strict = true\nselect = ['label']\nignore = ['file']\nexclude = ['a']")
    plain = PolicyFlags().gate().settings
    assert (plain.strict, plain.select, plain.ignore) == (True, ("label",), ("file",))
    chosen = PolicyFlags(strict=False, select=["file-truncated, label"], exclude=["b"]).gate().settings
    assert (chosen.strict, chosen.select, chosen.ignore) == (False, ("file-truncated", "label"), ())
    assert chosen.exclude == ("a", "b")
    assert PolicyFlags(ignore=["policy"]).gate().settings.ignore == ("file", "policy")
    assert not PolicyFlags(no_config=True).gate().settings.strict


def test_an_excluded_path_may_start_at_the_dataset_or_at_the_working_directory(tmp_path):
    (dataset := tmp_path / "data").mkdir()
    for path in ("images/a.nii", "data/images/a.nii", str(dataset / "images" / "a.nii")):
        gate = PolicyFlags(exclude=[path]).gate(dataset)
        assert (gate.excludes("images/a.nii"), gate.excludes("images/b.nii")) == (True, False)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"plugin": "none.py"}, "not a Python file that exists"),
        ({"config": "none.toml"}, "cannot read the config"),
        ({"baseline": "none.json"}, "cannot read the baseline"),
    ],
)
def test_a_missing_file_is_a_wrong_call(tmp_path, flags, complaint):
    paths = {flag: [tmp_path / name] if flag == "plugin" else tmp_path / name for flag, name in flags.items()}
    with pytest.raises(UsageError, match=complaint):
        PolicyFlags(**paths).gate()


def test_a_misspelt_id_exits_2_with_its_file_and_the_nearest_name(tmp_path, damaged):
    write(tmp_path / "pyproject.toml", "[tool.preflight]\nignore = ['file-truncatd']")
    run = run_cli("scan", damaged, "--no-env")
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert "pyproject.toml" in run.stderr
    assert "Did you mean 'file-truncated'?" in run.stderr


def test_a_waiver_beside_the_dataset_is_used_named_and_kept_in_the_json(damaged):
    waiver = f"[[waivers]]\ncheck = 'file-truncated'\npath = '{FIRST}'\nreason = 'Being copied again.'"
    config = write(damaged / "preflight.toml", waiver)
    run, report = scan(damaged)
    assert (run.returncode, report["facts"]["policy"]) == (0, {"config": str(config)})
    assert f"using the config {config}" in run.stderr
    assert [(f["check"], f["reason"]) for f in report["waived"]] == [("file-truncated", "Being copied again.")]
    assert f"unreadable: {FIRST} not checked" in report["unchecked"]


def test_an_excluded_file_is_neither_read_nor_missed(damaged):
    run, report = scan(damaged, "--exclude", FIRST)
    assert (run.returncode, report["summary"]["files"]) == (0, 5)
    assert f"excluded: {FIRST} not checked" in report["unchecked"]


def test_a_baseline_accepts_today_s_fault_and_not_tomorrow_s(tmp_path, damaged):
    assert scan(damaged, "--write-baseline", "baseline.json")[0].returncode == 0
    write(tmp_path / "preflight.toml", "baseline = 'baseline.json'")
    assert scan(damaged)[0].returncode == 0

    truncate(nnunet_dataset(tmp_path, cases=3) / SECOND)
    run, report = scan(damaged)
    files = {finding["check"]: finding["files"] for finding in report["findings"]}
    assert (run.returncode, files["file-truncated"], files["policy-stale-baseline"]) == (1, [SECOND], [FIRST])


def test_an_empty_folder_fails_whatever_is_selected(tmp_path):
    (tmp_path / "empty").mkdir()
    assert scan(tmp_path / "empty", "--select", "file-truncated")[0].returncode == 1


def test_env_with_a_path_takes_a_config_for_a_plugin_that_is_not_loaded(tmp_path, bare_python):
    write(tmp_path / "preflight.toml", "[options.acme-size]\nmost = 3")
    report = json_report("env", tmp_path, "--python", bare_python)
    assert any("acme-size" in gap and "--plugin" in gap for gap in report["unchecked"])
