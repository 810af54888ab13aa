"""Advice is run by the real shell of this platform. PowerShell's is only compared as text."""

import json
import os
import subprocess
import sys

import pytest

from preflight import shell

NAMES = ["plain.nii", "a b", "-rf", "it's", "$(x) `y`", "a&b;c=d,e", "100%", "[1]^(2)", "caf\xe9"]


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setenv("PROMPT", "$P$G")
    monkeypatch.delenv("MSYSTEM", raising=False)
    return lambda line: subprocess.run(line, shell=True, cwd=tmp_path, check=True, capture_output=True).stdout


def test_arguments_arrive_as_they_are(run):
    words = [*NAMES, "*.png", "a folder\\", ""]
    assert (
        json.loads(run(shell.join([sys.executable, "-c", "import json,sys;print(json.dumps(sys.argv[1:]))", *words])))
        == words
    )


@pytest.mark.parametrize("name", NAMES)
def test_files_are_moved_and_removed(run, tmp_path, name):
    (tmp_path / "sub").mkdir()
    for each in (name, "other"):
        (tmp_path / each).touch()
    run(shell.in_turn(shell.move(name, f"sub/{name}"), shell.move("other", name), shell.remove(name)))
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "sub")) == (["sub"], [name])


def test_powershell(monkeypatch):
    monkeypatch.setattr(shell, "_WINDOWS", True)
    for name in ("PROMPT", "MSYSTEM"):
        monkeypatch.delenv(name, raising=False)
    assert shell.move("a/it's $x", "b c") == "Move-Item -LiteralPath 'a\\it''s $x' \"b c\""
    assert shell.set_variable("A", "1") == "$env:A = '1'"
    assert shell.join(["C:\\Program Files\\python.exe", "-V"]) == '& "C:\\Program Files\\python.exe" -V'
    assert shell.in_turn("a", "b") == "a; if ($?) { b }"
    monkeypatch.setenv("PROMPT", "$P$G")
    assert (shell.set_variable("A", "1"), shell.remove("a/b c")) == ('set "A=1"', 'del "a\\b c"')
    assert shell.quote("a%PATH%") == '"a"^%"PATH"^%'
