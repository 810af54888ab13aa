import json
from pathlib import Path

import pytest

from preflight import UsageError
from preflight.loader.options import parse_classes
from tests.support.loaders import notebook, plain, run_loader, script
from tests.support.running import run_cli

SCRIPTS = {
    "loop": "dataset = [[1], [2]]\nfor epoch in range(9): train_step()",
    "call": "def train(): train_step()\ndataset = [[1], [2]]\ntrain()",
    "guard": "if __name__ == '__main__':\n    dataset = [[1], [2]]\n    for sample in dataset: train_step()",
    "built": "dataset = []\nfor i in (1, 2): dataset.append([i])\nwhile True: train_step()",
    "later": "def dataset(): return SAMPLES\nSAMPLES = [[1], [2]]\nif __name__ == '__main__': train_step()",
    "rebound": "dataset = [[1], [2]]\nfor epoch in range(9): dataset = train_step()",
    "after": "for step in range(9): train_step().backward()\ndataset = [[1], [2]]",
    "future": "from __future__ import annotations\ndataset: Unknown = [[1], [2]]",
}


@pytest.mark.parametrize("kind", SCRIPTS)
def test_the_dataset_is_built_and_the_training_is_not_run(tmp_path, kind):
    with notebook() as (notes, source):
        script(tmp_path, source, "marks.py")
        text = SCRIPTS[kind].replace("train_step()", "__import__('marks').note('trained')")
        report = run_loader(script(tmp_path, text), workers=0)
    assert (report.verdict, report.summary.cases, notes) == ("pass", 2, [])


def test_a_failure_after_the_dataset_is_made_is_on_the_verdict_line(tmp_path):
    report = run_loader(script(tmp_path, "dataset = [[1]]\nraise RuntimeError('no GPU')"))
    assert report.unchecked == ("line 2 raised RuntimeError: no GPU: the rest of the script not run",)


@pytest.mark.parametrize("module", ["project.data", "project/data.py"])
def test_a_module_of_a_package_and_an_expression(tmp_path, monkeypatch, module):
    (tmp_path / "project").mkdir()
    script(tmp_path / "project", "SIZE = 3", "__init__.py")
    script(tmp_path / "project", "from . import SIZE\ndef build(times): return [[0]] * SIZE * times", "data.py")
    monkeypatch.chdir(tmp_path)
    assert run_loader(module, "build(2)").summary.cases == 6


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        ("dataset = []", "datset", "defines no 'datset'. Did you mean 'dataset'"),
        ("import absent_library", "dataset", "No module named 'absent_library'.*train.py:1.*--python"),
        ("dataset = (", "dataset", "SyntaxError"),
        ("dataset = 3", "dataset", "is of type int"),
        ("def build(fold): ...", "build", "needs arguments"),
        ("import os; os._exit(4)", "dataset", "Python ended with exit status 4"),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('root'); p.parse_args()", "x", "after --"),
        ("", "", "is not FILE.py:NAME"),
    ],
)
def test_a_target_that_cannot_be_loaded_gets_one_line(tmp_path, source, name, words):
    with pytest.raises(UsageError, match=words) as refusal:
        run_loader(script(tmp_path, source), name)
    assert "\n" not in str(refusal.value)


def test_the_command_passes_arguments_on_and_keeps_prints_out_of_the_report(tmp_path):
    setup = "import argparse; p = argparse.ArgumentParser(); p.add_argument('--bad', type=int); args = p.parse_args()"
    path = plain(tmp_path, "print('chatter'); os.write(2, b'chatter'); assert i != args.bad", setup)
    run = run_cli("loader", f"{path}:dataset", "--format", "json", "--", "--bad", "8")
    assert run.returncode == 1
    assert json.loads(run.stdout)["findings"][0]["message"].startswith("sample 8 raised AssertionError")
    assert "chatter" not in run.stdout + run.stderr


def test_the_probe_runs_in_python_3_8(tmp_path):
    python = next(Path.home().glob(".pyenv/versions/3.8*/bin/python"), None) or pytest.skip("no Python 3.8")
    report = run_loader(plain(tmp_path, "assert sys.version_info < (3, 9) and i != 3"), python=str(python))
    assert [finding.message.split(" raised")[0] for finding in report.findings] == ["sample 3"]


def test_classes_are_a_count_or_a_list():
    assert (parse_classes("3"), parse_classes("255,0, 1")) == ((0, 1, 2), (0, 1, 255))
    with pytest.raises(UsageError):
        parse_classes("liver")
