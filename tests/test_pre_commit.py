"""The real `pre-commit try-repo`, which installs this repository from the package index as a user's would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.phantoms import nnunet_dataset
from tests.support.policy import truncate, write

REPOSITORY = Path(__file__).parents[1]
DAMAGED = "imagesTr/case_001_0000.nii.gz"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    ask = [sys.executable, "-m", "pip", "index", "versions", "--retries", "1", "--timeout", "20", "msgspec"]
    if subprocess.run(ask, capture_output=True).returncode:
        pytest.skip("no package index can be reached, so pre-commit cannot install the hook")
    # Under a git hook, GIT_DIR and its like would send every command to the developer's own repository.
    outer = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "PYTHONPATH")
    inherited = {name: value for name, value in os.environ.items() if name not in outer}
    return {**inherited, "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("pre-commit"))}


def commit_all(folder, environment):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start", "--no-verify"]):
        subprocess.run(["git", *command], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory, environment):
    """The repository as it stands. try-repo would leave out the files that are not yet tracked."""
    copy = tmp_path_factory.mktemp("snapshot")
    for name in ("preflight", "checks"):
        shutil.copytree(REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in REPOSITORY.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, copy)
    commit_all(copy, environment)
    return copy


@pytest.mark.parametrize("damaged", [False, True], ids=["valid", "damaged"])
def test_the_hook_checks_git_ignored_data_with_nothing_staged(tmp_path, snapshot, environment, damaged):
    project = write(tmp_path / "project" / ".gitignore", "data/\n").parent
    data = nnunet_dataset(project, cases=3, name="data")
    if damaged:
        truncate(data / DAMAGED)
    commit_all(project, environment)
    # To pip, PIP_NO_COMPILE=0 means "do not compile", which halves the time of the install.
    pip = {"PIP_REPORT": str(tmp_path / "installed.json"), "PIP_NO_COMPILE": "0"}
    command = [sys.executable, "-m", "pre_commit", "try-repo", snapshot, "preflight", "--verbose"]
    run = subprocess.run(command, cwd=project, env={**environment, **pip}, capture_output=True, text=True)

    assert run.returncode == damaged, run.stdout + run.stderr
    assert ("FAIL" if damaged else "PASS") in run.stdout
    assert ("file-truncated" in run.stdout and DAMAGED in run.stdout) == damaged
    report = json.loads((tmp_path / "installed.json").read_text(encoding="utf-8"))
    installed = {package["metadata"]["name"].lower() for package in report["install"]}
    assert "medpreflight" in installed
    assert "torch" not in installed
