import json

from tests.support.running import run_cli


def test_the_demo_finds_what_it_planted_and_exits_0(tmp_path):
    for _ in ("written", "written again"):
        run = run_cli("demo", tmp_path, "--no-env", "--format", "json")
        report = json.loads(run.stdout)
        assert (run.returncode, report["verdict"]) == (0, "fail")
    flagged = [finding for finding in report["findings"] if finding["severity"] != "info"]
    cases = {name.partition("/")[2][:7] for finding in flagged for name in finding["files"]}
    assert (len(flagged), cases) == (5, {"scan_00", "scan_02", "scan_04", "scan_06", "scan_08", "scan_11"})


def test_the_demo_overwrites_nothing_else(tmp_path):
    (tmp_path / "Dataset999_PreflightDemo").mkdir()
    run = run_cli("demo", tmp_path)
    assert (run.returncode, list(tmp_path.glob("*/*"))) == (2, [])
