"""The train gate, short of starting torch."""

import shutil
import sys

import numpy as np
import pytest
from msgspec.structs import replace

from preflight.model.nnunet.commands import Loading, NnunetTraining, Rehearsal, Run
from preflight.nnunet.arguments import Checker, train_call
from preflight.nnunet.training import check_training
from preflight.policy.choices import Choices, open_gate
from preflight.reading.reader import ReadOptions
from preflight_checks.nnunet import checkpoints, training as rehearsal, workers
from tests.support.nnunet import as_cascade, cut, edit_json, needs_nnunet, write_splits
from tests.support.running import alarms, findings, scan_data

pytestmark = needs_nnunet

TRAINING = NnunetTraining(dataset="Dataset004_Phantom", configuration_name="3d_fullres", fold=0)


def check(line="4 3d_fullres 0", *flags, installed=None):
    reading = ReadOptions(workers=0, cache=False)
    checker = Checker(lambda at: open_gate(at, Choices()), reading, sys.executable, False, installed)
    outcome = check_training(train_call([*line.split(), *flags]), checker, None)
    assert outcome.report.verdict != "incomplete"
    return outcome


def only(outcome, id):
    assert alarms(outcome) == {id}
    [finding] = findings(outcome, id)
    return finding


def save_checkpoint(site, name, **options):
    import torch

    path = site.results() / "fold_0" / f"checkpoint_{name}.pth"
    path.parent.mkdir(parents=True, exist_ok=True)
    state = dict.fromkeys(("optimizer_state", "init_args", "logging"), {"loss": np.float32(1)})  # noqa: RUF024
    torch.save({"network_weights": {"w": torch.ones(20_000)}, "current_epoch": 50, **state}, path, **options)
    return path


def test_other_configurations_are_left_out_without_a_gap(site):
    (site.preprocessed / "nnUNetPlans_2d").mkdir()
    (site.preprocessed / "nnUNetPlans_2d" / "case_000.b2nd").touch()
    (site.preprocessed / "otherPlans.json").write_text("{")
    outcome = check("Dataset004_Phantom 3d_fullres all")
    assert (alarms(outcome), outcome.report.unchecked) == (set(), ("--no-env: environment not checked",))


@pytest.mark.parametrize(
    ("line", "id", "words"),
    [
        ("4 3d_lowres 0", "nnunet-configuration", "it has 2d, 3d_fullres"),
        ("4 2d 0", "nnunet-configuration", "not been preprocessed"),
        ("4 3d_fullres 0 -p nnUNetResEncUNetMPlans", "nnunet-configuration", "has nnUNetPlans"),
        ("4 3d_fullres 0 -num_gpus 8", "nnunet-configuration", "8 GPUs"),
        ("4 3d_fullres 5", "nnunet-fold", "80:20"),
        ("4 3d_fullres 0 --val", "checkpoint-sound", "finished"),
        ("4 3d_fullres 0 -pretrained_weights nowhere.pth", "checkpoint-sound", "missing"),
    ],
)
def test_what_the_call_names_must_exist(site, line, id, words):
    assert words in only(check(line), id).message


def test_a_configuration_that_cannot_be_used(site):
    edit_json(site.preprocessed / "nnUNetPlans.json", lambda p: p["configurations"].update(big={"inherits_from": "3d"}))
    outcome = check("4 big 0")
    assert (outcome.report.verdict, alarms(outcome)) == ("fail", {"preprocessed-plans"})
    assert check().report.verdict == "pass"


def test_a_fold_is_held_against_the_splits(site):
    write_splits(site.preprocessed)
    assert alarms(check("4 3d_fullres 1")) == set()
    assert "2 folds" in only(check("4 3d_fullres 2"), "nnunet-fold").message


def test_four_cases_make_no_five_folds(site):
    shutil.rmtree(site.raw)
    for path in site.preprocessed.glob("*/case_00[45]*"):
        path.unlink()
    assert "five folds" in findings(check(), "nnunet-fold")[0].message
    assert findings(check("4 3d_fullres all"), "nnunet-fold") == []


def test_resuming_from_a_valid_checkpoint_or_from_none(site):
    assert findings(check("4 3d_fullres 0 --c"), "checkpoint-sound")[0].severity == "info"
    save_checkpoint(site, "latest")
    shutil.copy(site.preprocessed / "nnUNetPlans.json", site.results() / "plans.json")
    outcome = check("4 3d_fullres 0 --c")
    assert alarms(outcome) == set()
    assert outcome.report.facts["training"]["run"]["loaded"][0]["verified"]


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (cut, "truncated"),
        (flip_a_weight, "CRC"),
        (lambda p: cut(p, 0), "empty"),
        (lambda p: p.write_text("<"), "not a"),
    ],
)
def test_a_damaged_checkpoint_is_named_with_a_valid_one_beside_it(site, damage, words):
    save_checkpoint(site, "best")
    damage(latest := save_checkpoint(site, "latest"))
    finding = only(check("4 3d_fullres 0 --c"), "checkpoint-sound")
    assert finding.files == (str(latest),)
    assert words in finding.message
    assert "checkpoint_best.pth beside it" in finding.message


def test_validation_loads_the_final_checkpoint_and_with_val_best_the_best(site):
    save_checkpoint(site, "final")
    cut(save_checkpoint(site, "best"))
    assert alarms(check("4 3d_fullres 0 --val")) == set()
    assert "checkpoint_best" in only(check("4 3d_fullres 0 --val --val_best"), "checkpoint-sound").files[0]


def test_pretrained_weights_must_be_nnunets(site, tmp_path):
    import torch

    torch.save({"state_dict": {}}, foreign := tmp_path / "foreign.pth")
    outcome = check("4 3d_fullres 1 -pretrained_weights", str(foreign))
    assert "network_weights" in only(outcome, "checkpoint-sound").message
    assert alarms(check("4 3d_fullres 1 -pretrained_weights", str(save_checkpoint(site, "final")))) == set()


def test_a_checkpoint_without_checksums_is_not_called_valid(site):
    save_checkpoint(site, "latest", _use_new_zipfile_serialization=False)
    assert any("checkpoint not checked" in gap for gap in check("4 3d_fullres 0 --c").report.unchecked)


def test_a_run_that_would_be_overwritten(site):
    save_checkpoint(site, "final")
    assert only(check(), "checkpoint-overwrite").severity == "warning"
    assert alarms(check("4 3d_fullres 0 --disable_checkpointing")) == alarms(check("4 3d_fullres 1")) == set()


def test_plans_that_changed_under_a_run(site):
    save_checkpoint(site, "latest")
    earlier = shutil.copy(site.preprocessed / "nnUNetPlans.json", site.results() / "plans.json")
    edit_json(earlier, lambda plans: plans["configurations"]["3d_fullres"].update(patch_size=[8, 8, 8]))
    assert "patch_size" in only(check("4 3d_fullres 0 --c"), "checkpoint-plans").message


@pytest.mark.parametrize(("free", "severities"), [(10**10, []), (10**8, [None]), (10**5, ["error"])])
def test_room_for_checkpoints(free, severities):
    training = replace(TRAINING, run=Run(folder="fold_0", mode="fresh", free_disk=free))
    assert [finding.severity for finding in checkpoints.disk(training)] == severities


def test_a_cascade_needs_every_prediction_of_its_previous_stage(site):
    predictions = as_cascade(site)
    assert alarms(check("4 cascade 0")) == set()
    cut(predictions / "case_001.b2nd")
    (predictions / "case_002.b2nd").unlink()
    shutil.copy(predictions / "case_000.b2nd", predictions / "case_005.b2nd")
    missing, truncated, misshapen = findings(check("4 cascade 0"), "nnunet-cascade")
    assert "1 of 6 cases: case_002" in missing.message
    assert truncated.files[0].endswith("case_001.b2nd")
    assert "shape" in misshapen.message


def test_a_first_stage_needs_the_data_of_the_next(site):
    edit_json(
        site.preprocessed / "nnUNetPlans.json", lambda p: p["configurations"]["3d_fullres"].update(next_stage="2d")
    )
    assert "final validation" in only(check(), "nnunet-cascade").message


@pytest.mark.parametrize(("count", "gpus", "fix"), [(4, 1, None), (12, 1, "DA=4"), (4, 2, "DA=2"), (None, 1, "unset")])
def test_workers_against_the_cpus(count, gpus, fix):
    found = list(workers.workers(replace(TRAINING, gpus=gpus, loading=Loading(workers=count, cpus=4))))
    assert [fix in finding.fix for finding in found] == ([True] if fix else [])


def test_batches_against_shared_memory_and_ram(site):
    dataset = scan_data(site.preprocessed).dataset
    usual = replace(dataset.preprocessed.stores[0].configuration, patch=(128, 128, 128), batch_size=2)

    def judge(**machine):
        loading = Loading(**{"workers": 12, "cpus": 12, "memory": 64 << 30, "shm_free": 8 << 30, **machine})
        return list(workers.batches(replace(TRAINING, configuration=usual, loading=loading), dataset))

    assert judge() == judge(workers=0, shm_free=0) == []
    assert "11 batches of 26.4 MB" in judge(shm_free=64 << 20)[0].message
    assert judge(memory=4 << 30)[0].severity == "warning"


def test_what_a_rehearsal_on_a_gpu_reports():
    """From made-up facts: no test has a GPU."""

    def judge(check, **facts):
        return list(check(replace(TRAINING, gpus=2, rehearsal=Rehearsal(outcome="passed", **facts))))

    [note] = judge(rehearsal.gpu_memory, peak_memory=7 * 10**9, free_memory=24 * 10**9)
    assert (note.severity, "7.0 GB of the 24.0 GB" in note.message) == ("info", True)
    assert judge(rehearsal.gpu_memory, peak_memory=79, free_memory=80)[0].severity is None
    assert judge(rehearsal.rehearsal, gpus=2, loss="0.9") == []
    assert "torch sees 1" in judge(rehearsal.rehearsal, gpus=1)[0].message
    assert "is nan" in judge(rehearsal.rehearsal, loss="nan")[0].message
