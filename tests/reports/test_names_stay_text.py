"""A file name, key or label name never acts on what shows the report. The browser's part is in html/."""

import csv
import io
import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from preflight.reports import FORMATS, render
from tests.support.outcomes import AWKWARD_NAMES, finding, outcome, outcome_that_quotes
from tests.support.phantoms import phantom, save_nifti
from tests.support.running import scan_data

each_name = pytest.mark.parametrize("name", AWKWARD_NAMES, ids=range(len(AWKWARD_NAMES)))


@each_name
def test_no_format_holds_a_terminal_escape_or_a_log_command(name):
    for format in FORMATS:
        text = render(outcome_that_quotes(name), format, verbose=True)
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e\ud800-\udfff]|##\\[", text), format
        commands = [line for line in text.split("\n") if line.lstrip().startswith("::")]
        assert len(commands) == (3 if format == "github" else 0), format


@pytest.mark.parametrize("name", [name for name in AWKWARD_NAMES if "\udce9" not in name], ids=ascii)
def test_json_gives_the_name_back_unchanged(name):
    assert json.loads(render(outcome_that_quotes(name), "json"))["findings"][0]["files"][0] == name


@each_name
def test_junit_is_well_formed(name):
    root = ElementTree.fromstring(render(outcome_that_quotes(name), "junit").encode())
    assert len(root.findall("*/testcase")) == 5
    assert not name.isprintable() or name.startswith(("::", "##")) or name in root.find("*/*/failure").text


@each_name
def test_markdown_gains_no_markup(name):
    def markup(subject):
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render(subject, "markdown"))
        inner = [child for token in tokens for child in token.children or ()]
        assert not any(re.search(r"@|www\.", child.content) for child in inner if child.type == "text")
        return [token.type for token in (*tokens, *inner) if token.type not in ("text", "code_inline", "fence")]

    assert markup(outcome_that_quotes(name)) == markup(outcome_that_quotes("harmless"))


@each_name
@pytest.mark.parametrize("delimiter", ",;")
def test_no_cell_starts_a_formula(name, delimiter):
    rows = list(csv.reader(io.StringIO(render(outcome_that_quotes(name), "csv")), delimiter=delimiter))
    assert len(rows) == 2
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in rows[1])


def test_ordinary_names_are_left_alone():
    name = "Ärzte/患者 01 (copy)_0000.nii.gz"
    for format in FORMATS:
        subject = outcome(finding(files=[name], case=name), cases=())
        assert name in render(subject, format), format


@pytest.mark.skipif(os.name != "posix", reason="the suggested commands are for a POSIX shell")
def test_a_suggested_command_mends_the_file_and_does_nothing_else(tmp_path):
    name = "-it's $(touch acted); `touch acted`.nii.gz"
    save_nifti(tmp_path / "plain.nii", phantom(0)[0]).rename(tmp_path / name)
    (command,) = re.findall(r"fix: .*?(mv .*')", render(scan_data(tmp_path)))
    subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_bytes().startswith(b"\x1f\x8b")
