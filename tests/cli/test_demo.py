import json

from tests.support.running import run_cli


def test_the_demo_finds_what_it_planted_and_exits_0(tmp_path):
    for _ in ("written", "written again"):
        run = run_cli("demo", tmp_path, "--no-env", "--format", "json")
        report = json.loads(run.stdout)
        assert (run.returncode, report["verdict"]) == (0, "fail")
    flagged = [finding for finding in report["findings"] if finding["severity"] != "info"]
    cases = {name.partition("/")[2][:7] for finding in flagged for name in finding["files"]}
    assert (len(flagged), cases) == (6, {f"scan_{n:02d}" for n in (0, 2, 4, 6, 8, 9, 11)})


def test_the_demo_ends_with_a_repaired_copy_that_passes():
    run = run_cli("demo", "--no-env")
    assert "keep it: preflight demo DIR" in run.stderr
    scan, copy = run.stdout.split("\nFAIL")
    assert "repaired  " not in scan and "repaired  geometry-axis-order" in copy and "warning" not in copy
    assert (run.returncode, copy.splitlines()[-1][:4]) == (0, "PASS")


def test_the_demo_overwrites_nothing_else(tmp_path):
    (tmp_path / "Dataset999_PreflightDemo").mkdir()
    run = run_cli("demo", tmp_path)
    assert (run.returncode, list(tmp_path.glob("*/*"))) == (2, [])
