"""One fault in nnU-Net's folders neither hides another nor lets its check pass."""

import pickle
import shutil
from fractions import Fraction

import pytest

from preflight.model.nnunet.commands import Checkpoint, Loading, Rehearsal, Run
from tests.checks.nnunet.folders import preprocessed_site, relabel, replan, training_on
from tests.support.machines import NNUNET, limited, machine, status
from tests.support.nnunet import cut, edit_json
from tests.support.running import judge_facts, scan_data


@pytest.fixture
def site(tmp_path):
    return preprocessed_site(tmp_path)


def scanned(site, **settings):
    return scan_data(site.preprocessed, select=("preprocessed-*",), **settings)


def trained(site, *others, ignore=(), **call):
    dataset = scanned(site).dataset
    select = ("preprocessed-*", "nnunet-*", "checkpoint-*", "limit-cpus")
    return judge_facts(training_on(dataset, **call), *others, dataset=dataset, select=select, ignore=ignore)


def found(report):
    return sorted((finding.check, str(finding.severity)) for finding in report.findings)


def statuses(report):
    return {result.id: result.status for result in report.checks if result.id.startswith("preprocessed-")}


def test_the_folder_as_it_is_written_passes_every_check(site):
    report = scanned(site).report
    assert (found(report), set(statuses(report).values())) == ([], {"passed"})


def test_stale_cases_explain_their_shapes_only_while_they_are_reported(site):
    replan(site, spacing=[6, 6, 6])
    for index in range(3):
        relabel(site, index)
    assert set(found(scanned(site).report)) == {("preprocessed-stale", "error")}
    assert found(scanned(site, ignore=("preprocessed-stale",)).report) == [("preprocessed-spacing", "error")]


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (lambda site: [cut(path) for path in site.store.glob("*.pkl")], "preprocessed-properties"),
        (lambda site: [cut(path) for path in site.store.glob("*.npz")], "preprocessed-spacing"),
        (lambda site: cut(site.preprocessed / "nnUNetPlans.json"), "preprocessed-name"),
        (lambda site: cut(site.preprocessed / "dataset.json"), "preprocessed-ground-truth"),
        (lambda site: shutil.rmtree(site.store), "preprocessed-stale"),
    ],
)
def test_a_check_with_nothing_to_judge_is_not_passed(site, damage, check):
    damage(site)
    assert statuses(scanned(site).report)[check] == "skipped"


def test_a_harmless_import_does_not_hide_missing_properties(site):
    (site.store / "case_001.pkl").write_bytes(pickle.dumps({"spacing": Fraction(1, 2)}))
    assert found(scanned(site).report) == [("preprocessed-properties", "error"), ("preprocessed-properties", "warning")]


def test_a_broken_fingerprint_does_not_hide_a_folder_without_plans(site):
    shutil.copytree(site.store, site.preprocessed / "old_3d_fullres")
    cut(site.preprocessed / "dataset_fingerprint.json")
    assert found(scanned(site).report) == [("preprocessed-plans", "error"), ("preprocessed-plans", "warning")]


def test_a_broken_configuration_cannot_be_trained_whatever_is_ignored(site):
    shutil.rmtree(site.store)
    edit_json(site.preprocessed / "nnUNetPlans.json", lambda plans: plans.update(configurations={"big": {}}))
    assert found(trained(site, name="big")) == [("preprocessed-plans", "error")]
    assert found(trained(site, name="big", ignore=("preprocessed-plans",))) == [("nnunet-configuration", "error")]


def test_a_checkpoint_without_checksums_does_not_hide_a_damaged_one(site):
    loaded = (Checkpoint(path="final.pth", size=9), Checkpoint(path="best.pth", size=9, damage="truncated"))
    report = trained(site, run=Run(folder="fold_all", mode="validate", loaded=loaded))
    assert found(report) == [("checkpoint-sound", "error")]


def test_too_few_cpus_are_one_finding_with_or_without_a_training_command(site):
    small_job = machine(packages=NNUNET, limits=limited(cpus=1))
    assert found(trained(site, small_job, loading=Loading(workers=12, cpus=1))) == [("nnunet-workers", "warning")]
    assert found(trained(site, small_job)) == [("limit-cpus", "warning")]


def test_little_shared_memory_is_not_passed_where_the_plans_decide(site):
    assert status(machine(limits=limited(shm_free=2**20)), "workers-shm", scanned(site).dataset) == "skipped"


def test_a_killed_rehearsal_asks_for_memory(site):
    [finding] = trained(site, rehearsal=Rehearsal(outcome="failed", error="it ended", signal="SIGKILL")).findings
    assert "more memory" in finding.fix
