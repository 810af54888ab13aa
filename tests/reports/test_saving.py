"""Only a report is replaced by a report."""

import os

import pytest

from preflight import Case, UsageError
from preflight.model.own_files import is_own_file
from preflight.model.report import CheckResult, Summary
from preflight.reports import EXTENSIONS, delivery, render, save
from tests.support.outcomes import AWKWARD_NAMES, finding, outcome, outcome_that_quotes
from tests.support.policy import fault, report_of, saying

FAILED = outcome(finding(), cases=(Case(id="a"),))
TEXT = render(FAILED)
OUTCOMES = [
    FAILED,
    outcome(),
    outcome(finding(severity="info"), unchecked=("no GPU found: CUDA not checked",)),
    outcome(checks=(CheckResult("acme-a", "crashed", "KeyError"),), summary=Summary(name="")),
    outcome(summary=Summary(name="a", inferred=("long " * 2000,))),
    *map(outcome_that_quotes, AWKWARD_NAMES),
]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_each_report_is_recognised_and_replaced(tmp_path, extension):
    path = tmp_path / f"report{extension}"
    path.touch()
    for one in OUTCOMES:
        save(one, path)
        assert path.read_bytes() == render(one, EXTENSIONS[extension]).encode()
        assert is_own_file(path.read_bytes())
    save(FAILED, path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_a_windows_shell_saved_is_replaced(tmp_path, encoding):
    path = tmp_path / "report.txt"
    path.write_text(TEXT, encoding=encoding, newline="\r\n")
    save(FAILED, path)
    assert path.read_bytes() == TEXT.encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clinical.csv", "case,age\na,61\n"),
        ("dataset.json", '{"schema_version": 1, "labels": {}}'),
        ("train.txt", "a\n\nb\n"),
        ("README.md", "## preflight\n"),
        ("index.html", "<!doctype html><title>Study</title>"),
        ("pytest.xml", '<?xml version="1.0"?><testsuites name="pytest tests"/>'),
        ("starts.log", f"{TEXT}Epoch 0\n"),
        ("ends.log", f"Job 7 started\nEpoch 0\n{TEXT}"),
    ],
)
def test_any_other_file_is_refused_before_and_after_the_scan(tmp_path, name, content):
    path = tmp_path / name
    path.write_text(content)
    with pytest.raises(UsageError, match="is not a preflight report"):
        delivery.check_destination(path)
    assert not delivery.deliver(FAILED, path, verbose=False)
    assert path.read_text() == content
    assert is_own_file(path.read_bytes()) == (name == "starts.log")


def test_a_baseline_is_ours_but_no_report(tmp_path):
    path = tmp_path / "baseline.json"
    report_of(saying("acme-a", fault()), record_to=path)
    assert is_own_file(path.read_bytes())
    with pytest.raises(UsageError, match="is not a preflight report"):
        save(FAILED, path)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/null and a named pipe")
def test_a_device_and_a_pipe_are_written_to(tmp_path):
    null, pipe = tmp_path / "null", tmp_path / "pipe.txt"
    null.symlink_to(os.devnull)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in (null, pipe):
            delivery.check_destination(path)
            assert delivery.deliver(FAILED, path, verbose=False)
        assert reader.read() == TEXT
