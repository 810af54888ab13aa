"""The rehearsal and the handover, with the real trainer on the CPU."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from preflight.nnunet.arguments import train_call
from preflight.nnunet.rehearsal import rehearse
from tests.support.nnunet import NAME, SLOW, as_cascade, needs_nnunet

pytestmark = needs_nnunet

TRAINERS = """
import os, signal, sys, time
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

MAIN = os.getpid()

def only_in_the_main_process(**sample):
    if os.getpid() != MAIN:
        raise KeyError("lost in a worker")
    return sample

class FailingWorkers(nnUNetTrainer):
    @staticmethod
    def get_training_transforms(*arguments, **options):
        transforms = nnUNetTrainer.get_training_transforms(*arguments, **options)
        return lambda **sample: transforms(**only_in_the_main_process(**sample))

class Waiting(nnUNetTrainer):
    def run_training(self):
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(42))
        print("training as", os.getpid(), flush=True)
        time.sleep(600)
"""


@pytest.fixture
def trainers(tmp_path, monkeypatch):
    (tmp_path / "trainers").mkdir()
    (tmp_path / "trainers" / "own_trainers.py").write_text(TRAINERS)
    monkeypatch.setenv("nnUNet_extTrainer", str(tmp_path / "trainers"))


def processes_of(site):
    found = []
    for process in psutil.process_iter(["environ", "status"]):
        alive = process.pid != os.getpid() and process.info["status"] != psutil.STATUS_ZOMBIE
        if alive and (process.info["environ"] or {}).get("nnUNet_raw") == site.env["nnUNet_raw"]:
            found.append(process)
    return psutil.wait_procs(found, timeout=30)[1]


def test_a_sound_dataset_passes_and_the_rehearsal_leaves_no_trace(site):
    before = site.snapshot()

    flags = "4 3d_fullres 0 -device cpu --check-only --format json".split()  # noqa: SIM905
    run = site.preflight("train", *flags, "--rehearsal-timeout", SLOW, env={"nnUNet_wandb_enabled": "1"})

    report = json.loads(run.stdout)
    assert (run.returncode, report["verdict"]) == (0, "pass"), report["findings"]
    assert {"id": "nnunet-rehearsal", "status": "passed"} in report["checks"]
    assert not any(check["id"].startswith("cuda-") for check in report["checks"])
    assert float(report["facts"]["training"]["rehearsal"]["loss"]) > -1
    assert report["facts"]["training"]["loading"]["workers"] == 1
    assert site.snapshot() == before
    assert processes_of(site) == []


@pytest.mark.skipif(sys.platform != "linux", reason="the trainer relies on fork")
def test_a_workers_own_error_is_reported_with_the_setting_that_avoids_it(site, trainers):
    call = train_call(["4", "3d_fullres", "0", "-device", "cpu", "-tr", "FailingWorkers"])
    found = rehearse(call, None, sys.executable, SLOW)
    assert (found.outcome, found.step, found.remedy) == ("failed", "loading a batch", "nnUNet_n_proc_DA=0")
    assert "KeyError: 'lost in a worker'" in found.error


def test_a_cascade_rehearses_on_the_real_predictions(site):
    as_cascade(site)
    found = rehearse(train_call(["4", "cascade", "all", "-device", "cpu"]), None, sys.executable, SLOW)
    assert (found.outcome, found.error) == ("passed", None)


def test_past_its_deadline_it_is_not_checked(site):
    from preflight import NnunetTraining, Skip
    from preflight_checks.nnunet.training import rehearsal

    found = rehearse(train_call(["4", "3d_fullres", "0", "-device", "cpu"]), None, sys.executable, 0.2)
    with pytest.raises(Skip) as skipped:
        list(rehearsal(NnunetTraining(dataset=NAME, configuration_name="3d_fullres", fold=0, rehearsal=found)))
    assert skipped.value.unchecked == "training step"
    assert processes_of(site) == []


def test_a_gpu_is_required_by_default(site):
    run = site.preflight("train", "4", "3d_fullres", "0", "--format", "json", env={"CUDA_VISIBLE_DEVICES": ""})
    report = json.loads(run.stdout)
    assert (run.returncode, report["facts"]["training"]["rehearsal"]) == (1, None)
    assert any("GPU" in finding["message"] for finding in report["findings"] if finding["severity"] == "error")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace a process")
def test_the_process_becomes_nnunet_and_gets_its_signals(site, trainers):
    flags = ["4", "3d_fullres", "0", "-device", "cpu", "-tr", "Waiting", "--no-env"]
    command = [sys.executable, "-m", "preflight", "nnunet", "train", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            line = next(line for line in job.stdout if line.startswith("training as"))
            assert int(line.split()[-1]) == job.pid
            job.send_signal(signal.SIGUSR1)
            assert job.wait(SLOW) == 42
        finally:
            job.kill()
