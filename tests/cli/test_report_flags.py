import csv
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from preflight.cli.flags import ReportFlags
from preflight.model.errors import UsageError
from tests.support.outcomes import finding, outcome
from tests.support.phantoms import nnunet_dataset, rewrite
from tests.support.running import run_cli

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and terminals")
full_disk = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    return nnunet_dataset(tmp_path_factory.mktemp("valid"), cases=2)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    root = nnunet_dataset(tmp_path_factory.mktemp("damaged"), cases=2, name="Dataset042_Łódź")
    rewrite(root / "labelsTr/case_001.nii.gz", lambda label: label * 4)
    return root


def scan_into(stdout, dataset, *flags, **env):
    command = [sys.executable, "-m", "preflight", "scan", dataset, "--no-env", *flags]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env={**os.environ, **env}, timeout=300)


def test_one_scan_gives_every_format(damaged, tmp_path):
    outputs = [f"--output={tmp_path}/r.{extension}" for extension in ("html", "json", "xml", "md", "CSV", "txt")]
    summary = tmp_path / "summary"
    run = scan_into(subprocess.PIPE, damaged, "--format=github", *outputs, GITHUB_STEP_SUMMARY=str(summary))
    texts = {path.suffix: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert run.returncode == 1 and b"::error title=label-undeclared" in run.stdout
    assert all("label-undeclared" in text for text in texts.values()) and len(texts) == 7
    assert json.loads(texts[".json"])["verdict"] == "fail"
    assert ElementTree.parse(tmp_path / "r.xml").find("*/testcase[@name='label-undeclared']/failure") is not None
    rows = csv.DictReader(texts[".CSV"].splitlines())
    assert {row["case"]: row["verdict"] for row in rows}["case_001"] == "fail"
    assert "data:image/" in texts[".html"]


def test_no_images_leaves_the_pictures_out(damaged):
    page = scan_into(subprocess.PIPE, damaged, "--format=html", "--no-images").stdout
    assert b"label-undeclared" in page and b"data:image/" not in page


def test_the_report_is_utf8_on_an_ascii_console(damaged):
    run = scan_into(subprocess.PIPE, damaged, PYTHONIOENCODING="ascii")
    assert run.stdout.decode().startswith("Dataset042_Łódź") and b"\x1b" not in run.stdout


def test_a_wrong_format_exits_2_before_the_dataset_is_looked_at(tmp_path):
    run = run_cli("scan", tmp_path / "missing", "--format", "jsno")
    assert run.returncode == 2 and "Did you mean 'json'?" in run.stderr


@pytest.mark.parametrize(
    ("name", "complaint"), [("r.pdf", "end it in one of"), ("missing/r.json", "does not exist"), ("dir.json", "write")]
)
def test_an_output_that_cannot_be_written_is_refused_at_once(tmp_path, name, complaint):
    (tmp_path / "dir.json").mkdir()
    with pytest.raises(UsageError, match=complaint):
        ReportFlags(output=[tmp_path / name])


def test_trying_the_outputs_leaves_no_trace(tmp_path):
    ReportFlags(output=[tmp_path / "old.json"]).publish(outcome())
    old = (tmp_path / "old.json").read_text()
    ReportFlags(output=[tmp_path / "old.json", tmp_path / "new.json"])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.json": old}


def test_the_manifest_is_never_overwritten(valid):
    manifest = valid / "dataset.json"
    before = manifest.read_bytes()
    run = run_cli("scan", valid, "--no-env", "--output", manifest)
    assert (run.returncode, manifest.read_bytes()) == (2, before) and "is not a preflight report" in run.stderr


@posix
def test_a_closed_pipe_keeps_the_verdict_and_the_files(damaged, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    run = scan_into(writer, damaged, "--output", tmp_path / "r.json")
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, b"") and (tmp_path / "r.json").stat().st_size


@full_disk
def test_a_pass_that_cannot_be_printed_is_no_pass(valid):
    with open("/dev/full", "wb") as full:
        run = scan_into(full, valid)
    assert (run.returncode, run.stderr) == (3, b"preflight: could not write the report: No space left on device\n")


@full_disk
@pytest.mark.parametrize(("findings", "status"), [((), 3), ((finding(),), 1)])
def test_a_full_disk_costs_one_output_and_never_gives_a_pass(tmp_path, capfd, findings, status):
    (tmp_path / "full.json").symlink_to("/dev/full")
    assert ReportFlags(output=[tmp_path / "full.json", tmp_path / "r.md"]).publish(outcome(*findings)) == status
    assert "full.json: No space left on device" in capfd.readouterr().err and (tmp_path / "r.md").exists()


@posix
@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(monkeypatch, no_color, coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with open(terminal, "w") as stdout, open(screen, "rb", buffering=0) as shown, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        ReportFlags().publish(outcome(finding()))
        assert (b"\x1b[" in shown.read(4096)) is coloured


def test_the_text_report_imports_nothing_heavy():
    code = (
        "import sys; from preflight.cli.flags import ReportFlags; from tests.support.outcomes import outcome;"
        "ReportFlags().publish(outcome()); sys.exit(str({'jinja2', 'numpy', 'rich', 'xml', 'PIL'} & set(sys.modules)))"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True).stderr.strip() == b"set()"
