"""nnU-Net's flags, ids and names."""

import json
import sys
from pathlib import Path

import pytest

from preflight.model.errors import UsageError
from preflight.model.nnunet.preprocessed import Installed
from preflight.nnunet.arguments import plan_call, train_call
from preflight.nnunet.folders import resolve_dataset
from preflight.nnunet.hook import _call_of
from preflight.nnunet.installation import PLAN, TRAIN, Installation, find_nnunet, run_command
from tests.support.nnunet import cut, needs_nnunet, raw_site
from tests.support.running import json_report

pytestmark = needs_nnunet


@pytest.mark.parametrize(
    ("line", "processes"),
    [
        ("-d 4", {"2d": 8, "3d_fullres": 4, "3d_lowres": 8}),
        ("-d 4 -np 2 -npfp 7", {"2d": 2, "3d_fullres": 2, "3d_lowres": 2}),
        ("-c 3d_fullres 2d -np 1 6 -d 4", {"3d_fullres": 1, "2d": 6}),
        ("-d 4 --no_pp", {}),
    ],
)
def test_processes_are_counted_as_nnunet_does(line, processes):
    assert plan_call(line.split()).processes == processes


@pytest.mark.parametrize(
    ("parse", "line"),
    [
        (plan_call, "-c 2d"),
        (plan_call, "-d liver"),
        (plan_call, "-d 4 -np 1 2"),
        (plan_call, "-d 4 -overwrite_target_spacing 1 1"),
        (train_call, "4 3d_fullres"),
        (train_call, "4 3d_fullres first"),
        (train_call, "liver 3d_fullres 0"),
        (train_call, "4 3d_fullres 0 --c --val"),
        (train_call, "4 3d_fullres 0 -device cuda:1"),
        (train_call, "4 3d_fullres 0 -device cpu -num_gpus 2"),
    ],
)
def test_what_nnunet_would_refuse_later_is_refused_now(parse, line):
    with pytest.raises(UsageError):
        parse(line.split())


def test_the_hook_reads_the_line_of_the_command_that_it_runs_in():
    assert _call_of(["nnUNetv2_plan_and_preprocess", "-d", "4", "-c", "2d", "-np", "3"], {}).processes == {"2d": 3}
    fingerprint_only = _call_of(["nnUNetv2_extract_fingerprint", "-d", "4", "-np", "3"], {})
    assert (fingerprint_only.processes, fingerprint_only.clean) == ({}, False)
    assert _call_of(["my_script.py", "-d", "9"], {}).datasets == ()


def test_only_flags_that_the_installed_nnunet_has_go_through():
    flags = find_nnunet(sys.executable).flags(PLAN)
    assert (flags["-d"], flags["--clean"], flags["-pl"]) == ("+", 0, None)
    with pytest.raises(UsageError, match="--claen"):
        plan_call(["-d", "4", "--claen"], flags)


@pytest.mark.parametrize("line", ["4 2d 0 -patch_size 64 64 --fast", "-lr 5 --fast 4 2d 0 -pnnUNetPlans"])
def test_the_flags_of_a_fork_are_not_taken_for_nnunets(line):
    call = train_call(line.split(), {"-patch_size": "+", "-lr": None, "--fast": 0, "-p": None})
    assert (call.dataset, call.configuration, call.fold, call.plans) == ("4", "2d", "0", "nnUNetPlans")


@pytest.mark.parametrize("value", ["1", "many"])
def test_nnunet_itself_is_asked_for_its_workers(monkeypatch, value):
    monkeypatch.setenv("nnUNet_n_proc_DA", value)
    assert find_nnunet(sys.executable).installed.workers == (1 if value == "1" else None)


def test_without_a_script_the_entry_point_is_called(tmp_path):
    line = Installation(sys.executable, tmp_path, str(tmp_path), True, Installed()).command_line(TRAIN, ["4"])
    assert (line[0], line[-1], "run_training_entry" in line[2]) == (sys.executable, "4", True)


def test_the_status_of_the_command_is_returned():
    assert run_command([sys.executable, "-c", "raise SystemExit(7)"], keep_stdout_clean=False) == 7


def test_one_baseline_is_not_written_for_two_datasets(tmp_path):
    run = raw_site(tmp_path).preflight("plan", "-d", "4", "5", "--write-baseline", tmp_path / "baseline.json")
    assert (run.returncode, "one dataset" in run.stderr) == (2, True)


def test_flags_that_resemble_preflights_own_stay_nnunets(tmp_path):
    site = raw_site(tmp_path)
    cut(site.label(0))
    flags = "-overwrite_target_spacing 9 9 9 -d 4 --no-env -c 3d_fullres --verbose -overwrite_plans_name hv -o"
    run = site.preflight("plan", *flags.split(), tmp_path / "report.json")
    assert run.returncode == 1
    [forecast] = json.loads((tmp_path / "report.json").read_text())["facts"]["planning"]["forecasts"]
    assert (forecast["configuration"], forecast["spacing"]) == ("3d_fullres", [9, 9, 9])


@pytest.mark.parametrize("name", ["4", "004", "Dataset004_Phantom"])
def test_an_id_or_a_name_is_looked_up_where_no_such_path_exists(tmp_path, monkeypatch, name):
    site = raw_site(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="nnUNet_raw is not set"):
        resolve_dataset(Path(name))
    monkeypatch.setenv("nnUNet_raw", str(site.raw.parent))
    assert resolve_dataset(Path(name)) == site.raw
    Path(name).mkdir()
    assert resolve_dataset(Path(name)) == Path(name)


def test_scan_takes_an_id(tmp_path):
    site = raw_site(tmp_path)
    assert json_report("scan", "4", "--no-env", env=site.env)["summary"]["name"] == site.raw.name
