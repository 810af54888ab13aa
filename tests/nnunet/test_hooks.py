"""Both plan hooks, with the real nnU-Net."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.nnunet import LIGHT, cut, needs_nnunet, private_nnunet, raw_site
from tests.support.phantoms import affine, rewrite

pytestmark = needs_nnunet

HOOK = ("-fpe", "PreflightFingerprintExtractor")


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    """The variables of an nnU-Net with the hook in it."""
    env = private_nnunet(tmp_path_factory.mktemp("package"))
    run = raw_site(tmp_path_factory.mktemp("unused")).preflight("install-hook", env=env)
    assert run.returncode == 0, run.stderr
    assert env["PYTHONPATH"] in run.stdout
    return env


def test_a_valid_dataset_gets_the_same_plans_through_both_hooks(planned, tmp_path, hooked):
    plain, shimmed = raw_site(tmp_path / "plain"), raw_site(tmp_path / "shimmed")
    assert plain.nnunet(*LIGHT, "--no_pp").returncode == 0
    run = shimmed.nnunet(*LIGHT, *HOOK, env=hooked)
    assert run.returncode == 0, run.stdout + run.stderr

    for site in (planned, shimmed):
        for name in ("nnUNetPlans.json", "dataset_fingerprint.json"):
            assert (site.preprocessed / name).read_bytes() == (plain.preprocessed / name).read_bytes()
        assert len(list(site.store.iterdir())) == 18
        assert (site.preprocessed / "preflight_raw_digest.json").is_file()
        report = json.loads((site.preprocessed / "preflight_report.json").read_text())
        assert report["verdict"] == "pass"
        assert report["facts"]["planning"]["processes"] == {"3d_fullres": 1}


def test_a_truncated_image_that_nnunet_accepts_stops_both_before_anything_is_written(tmp_path, hooked):
    site = raw_site(tmp_path)
    cut(site.image(3))
    before = site.snapshot()

    shimmed = site.nnunet(*LIGHT, *HOOK, "--verify_dataset_integrity", env=hooked)
    wrapped = site.preflight("plan", "-d", "4", *LIGHT)

    assert "most likely OK" in shimmed.stdout
    for run in (shimmed, wrapped):
        assert run.returncode == 1
        assert "case_003_0000.nii.gz  truncated" in run.stdout
    assert site.snapshot() == before


def test_a_changed_spacing_stops_both_and_so_does_a_bad_dataset_json(site, hooked):
    for path in (site.image(2), site.label(2)):
        rewrite(path, geometry=lambda _: affine((11.0, 12.0, 14.0)))
    broken = shutil.copytree(site.raw, site.raw.with_name("Dataset005_Broken"))
    (broken / "dataset.json").write_text("{")
    before = site.snapshot()

    # nnU-Net's own constructor would crash on the first of them.
    shimmed = site.nnunet("-d", "5", "4", *LIGHT, *HOOK, env=hooked)
    wrapped = site.preflight("plan", "-d", "5", "4", *LIGHT)

    for run in (shimmed, wrapped):
        assert run.returncode == 1
        assert "Traceback" not in run.stderr
        assert "not valid JSON" in run.stdout
        assert "case_002_0000.nii.gz" in run.stdout
        assert "Add --clean" in run.stdout
    assert site.snapshot() == before


def test_nnunet_finds_its_planners_after_preflight_is_gone(site, hooked, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['preflight'] = None\n")
    gone = {"PYTHONPATH": f"{hooked['PYTHONPATH']}{os.pathsep}{tmp_path}"}

    run = site.nnunet("-pl", "nnUNetPlannerResEncM", "--no_pp", env=gone)

    assert run.returncode == 0, run.stderr
    assert (site.preprocessed / "nnUNetResEncUNetMPlans.json").is_file()


def test_uninstalling_leaves_the_package_as_it_was(tmp_path):
    env, site = private_nnunet(tmp_path / "package"), raw_site(tmp_path)

    def modules():
        return sorted(path for path in Path(env["PYTHONPATH"]).rglob("*.*") if path.suffix != ".pyc")

    before = modules()
    site.preflight("install-hook", env=env)
    assert len(modules()) == len(before) + 1
    assert "Removed" in site.preflight("uninstall-hook", env=env).stdout
    assert modules() == before
    assert "not installed" in site.preflight("uninstall-hook", env=env).stdout
