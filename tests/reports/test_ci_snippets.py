"""The commands in docs/ci.md, run as they are written."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.phantoms import nnunet_dataset

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the snippets are for a POSIX shell")
PAGE = (Path(__file__).parents[2] / "docs" / "ci.md").read_text()

# It runs a wrapped command at once, and keeps that job's status for the job that depends on it.
SBATCH = """#!/bin/sh
for argument; do
    case $argument in
        --wrap=*) SLURM_JOB_ID=7 sh -c "${argument#--wrap=}" >&2; echo $? >status; echo '7;cluster' ;;
        --dependency=afterok:7) [ "$(cat status)" != 0 ] || touch trained ;;
    esac
done
"""


def snippet(name):
    return next(block for block in re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL) if f"# {name}" in block)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return nnunet_dataset(tmp_path_factory.mktemp("with a space"), cases=2)


def shell(script, folder, *arguments, **env):
    command = ["sh", "-c", script, "sh", *arguments]
    run = subprocess.run(command, cwd=folder, env={**os.environ, **env}, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    return {path.name for path in folder.iterdir()}


def test_github_actions(dataset, tmp_path):
    *_, scan, upload = yaml.safe_load(snippet(".github"))["jobs"]["preflight"]["steps"]
    written = shell(scan["run"], tmp_path, DATASET=str(dataset), GITHUB_STEP_SUMMARY="summary")
    assert written == {*upload["with"]["path"].split(), "summary"}


def test_gitlab(dataset, tmp_path):
    job = yaml.safe_load(snippet(".gitlab-ci.yml"))["preflight"]
    artifacts = {*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]}
    assert shell(job["script"][-1], tmp_path, DATASET=str(dataset)) == artifacts


@pytest.mark.parametrize("valid", [True, False])
def test_slurm_trains_only_after_a_pass(dataset, tmp_path, valid):
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "empty").mkdir()
    target = dataset if valid else tmp_path / "empty"
    written = shell(snippet("submit.sh"), tmp_path, target, PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "preflight-7.html" in written and ("trained" in written) is valid
