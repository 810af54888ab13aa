"""What the gates are given: nnU-Net's command line, read as nnU-Net will read it, and preflight's own options."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from preflight.environment.gather import ProbeOptions
from preflight.model.errors import UsageError
from preflight.model.nnunet.commands import NnunetSetup
from preflight.model.nnunet.preprocessed import DEFAULT_PLANS, Installed
from preflight.model.report import Outcome, Summary
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions

_PROCESSES = {"2d": 8, "3d_fullres": 4, "3d_lowres": 8}
_OTHER_PROCESSES = 4
_OTHER_PREDICT_FLAGS = {
    **dict.fromkeys(("-step_size", "-npp")),
    **dict.fromkeys(("--disable_tta", "--verbose", "--disable_progress_bar", "--not_on_device"), 0),
}


@dataclass(frozen=True)
class PlanCall:
    datasets: tuple[int, ...]
    processes: dict[str, int]
    """For each configuration that will be preprocessed."""
    clean: bool = False
    spacing: tuple[float, ...] | None = None
    plans: str | None = "nnUNetPlans"
    """None where a planner of another kind chooses the name."""
    stock: bool = True
    """The planner and the preprocessor are known to resample as the forecast assumes."""
    runs_planner: bool = True


@dataclass(frozen=True)
class TrainCall:
    dataset: str
    configuration: str
    fold: str
    trainer: str
    plans: str
    pretrained: str | None
    gpus: int
    resume: bool
    validate: bool
    with_best: bool
    unsaved: bool
    device: str
    arguments: tuple[str, ...]
    """As they were typed."""


@dataclass(frozen=True)
class PredictCall:
    input: str
    output: str
    dataset: str
    configuration: str
    trainer: str
    plans: str
    folds: Sequence[str]
    checkpoint: str
    probabilities: bool
    resume: bool
    exports: int
    previous: str | None
    parts: int
    part: int
    device: str


class Parser(argparse.ArgumentParser):
    """For the flags of one of nnU-Net's commands that preflight needs to understand."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog=prog, add_help=False)

    def read(self, arguments: Sequence[str], installed: Mapping[str, Any] | None) -> argparse.Namespace:
        """Other flags of the `installed` command are passed over. A mistyped one should not wait for the scan's end."""
        for flag, nargs in (installed or {}).items():
            if flag not in self._option_string_actions:
                form: dict[str, Any] = {"action": "store_true"} if nargs == 0 else {"nargs": nargs}
                self.add_argument(flag, dest="_other", **form)
        given, unknown = self.parse_known_args(arguments)
        if unknown:
            raise UsageError(f"neither preflight nor {self.prog} takes {' '.join(unknown)}")
        vars(given).pop("_other", None)
        return given

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} ({self.prog} -h lists nnU-Net's flags)")


def plan_call(arguments: Sequence[str], installed: Mapping[str, Any] | None = None) -> PlanCall:
    parser = Parser("nnUNetv2_plan_and_preprocess")
    parser.add_argument("-d", nargs="+", type=int, required=True)
    parser.add_argument("-c", nargs="+", default=list(_PROCESSES))
    parser.add_argument("-np", nargs="+", type=int)
    parser.add_argument("-npfp", type=int)
    parser.add_argument("-pl", default="ExperimentPlanner")
    parser.add_argument("-gpu_memory_target", type=float)
    parser.add_argument("-overwrite_target_spacing", nargs="+", type=float)
    for flag in ("-fpe", "-preprocessor_name", "-overwrite_plans_name"):
        parser.add_argument(flag)
    for flag in ("--verify_dataset_integrity", "--no_pp", "--clean", "--verbose", "--no_pbar"):
        parser.add_argument(flag, action="store_true")
    given = parser.read(arguments, installed)
    spacing = given.overwrite_target_spacing
    if spacing and (len(spacing) != 3 or not all(0 < size < float("inf") for size in spacing)):
        raise UsageError("-overwrite_target_spacing takes three sizes above 0")
    return PlanCall(
        datasets=tuple(dict.fromkeys(given.d)),
        processes={} if given.no_pp else _processes(given.c, given.np),
        clean=given.clean,
        spacing=spacing and tuple(spacing),
        plans=given.overwrite_plans_name or DEFAULT_PLANS.get(given.pl),
        stock=given.pl in DEFAULT_PLANS and given.preprocessor_name in (None, "DefaultPreprocessor"),
    )


def _processes(configurations: Sequence[str], counts: list[int] | None) -> dict[str, int]:
    if counts is None:
        return {name: _PROCESSES.get(name, _OTHER_PROCESSES) for name in configurations}
    if len(counts) not in (1, len(configurations)) or min(counts) < 1:
        raise UsageError(f"-np takes one number above 0, or one for each of {' '.join(configurations)}")
    return dict(zip(configurations, counts * len(configurations), strict=False))


def train_call(arguments: Sequence[str], installed: Mapping[str, Any] | None = None) -> TrainCall:
    parser = Parser("nnUNetv2_train")
    for name in ("dataset", "configuration", "fold"):
        parser.add_argument(name)
    parser.add_argument("-tr", dest="trainer", default="nnUNetTrainer")
    parser.add_argument("-p", dest="plans", default="nnUNetPlans")
    parser.add_argument("-pretrained_weights", dest="pretrained")
    parser.add_argument("-num_gpus", dest="gpus", type=int, default=1)
    parser.add_argument("-device", choices=("cuda", "cpu", "mps"), default="cuda")
    parser.add_argument("--npz", action="store_true")
    parser.add_argument("--c", dest="resume", action="store_true")
    parser.add_argument("--val", dest="validate", action="store_true")
    parser.add_argument("--val_best", dest="with_best", action="store_true")
    parser.add_argument("--disable_checkpointing", dest="unsaved", action="store_true")
    given = parser.read(arguments, installed)
    del given.npz
    call = TrainCall(**vars(given), arguments=tuple(arguments))
    _refuse_names(call.dataset, [call.fold])
    for wrong, why in (
        (call.resume and call.validate, "nnU-Net refuses --c together with --val"),
        (call.resume and bool(call.pretrained), "nnU-Net refuses --c together with -pretrained_weights"),
        (call.with_best and call.unsaved, "nnU-Net refuses --val_best together with --disable_checkpointing"),
        (call.gpus > 1 and call.device != "cuda", "nnU-Net refuses -num_gpus above 1 without -device cuda"),
    ):
        if wrong:
            raise UsageError(why)
    return call


def predict_call(arguments: Sequence[str], installed: Mapping[str, Any] | None = None) -> PredictCall:
    parser = Parser("nnUNetv2_predict")
    for flag, name in (("-i", "input"), ("-o", "output"), ("-d", "dataset"), ("-c", "configuration")):
        parser.add_argument(flag, dest=name, required=True)
    parser.add_argument("-tr", dest="trainer", default="nnUNetTrainer")
    parser.add_argument("-p", dest="plans", default="nnUNetPlans")
    parser.add_argument("-f", dest="folds", nargs="+", default=list("01234"))
    parser.add_argument("-chk", dest="checkpoint", default="checkpoint_final.pth")
    parser.add_argument("--save_probabilities", dest="probabilities", action="store_true")
    parser.add_argument("--continue_prediction", dest="resume", action="store_true")
    parser.add_argument("-nps", dest="exports", type=int, default=os.environ.get("nnUNet_nps", "3"))  # noqa: SIM112
    parser.add_argument("-prev_stage_predictions", dest="previous")
    parser.add_argument("-num_parts", dest="parts", type=int, default=1)
    parser.add_argument("-part_id", dest="part", type=int, default=0)
    parser.add_argument("-device", choices=("cuda", "cpu", "mps"), default="cuda")
    given = parser.read(arguments, {**_OTHER_PREDICT_FLAGS, **(installed or {})})
    _refuse_names(given.dataset, given.folds)
    if not 0 <= given.part < given.parts:
        raise UsageError("-part_id counts from 0, and must be below -num_parts")
    given.folds = [fold if fold == "all" else str(int(fold)) for fold in given.folds]
    return PredictCall(**vars(given))


def _refuse_names(dataset: str, folds: Sequence[str]) -> None:
    if not dataset.isdecimal() and not dataset.startswith("Dataset"):
        raise UsageError(f"the dataset must be an id or a name such as Dataset001_Name, not {dataset!r}")
    for fold in folds:
        if fold != "all" and not fold.isdecimal():
            raise UsageError(f"the fold must be a number or 'all', not {fold!r}")


@dataclass(frozen=True)
class Checker:
    gate: Callable[[Path | None], Gate]
    """Takes the dataset's folder, beside which a config file may lie."""
    reading: ReadOptions
    python: str
    machine: bool = True
    """Whether this machine is to be checked too."""
    installed: Installed | None = None

    def probing(self, device: str) -> ProbeOptions | None:
        return ProbeOptions(python=self.python, require_gpu=device == "cuda") if self.machine else None

    def without_dataset(self, command: str, dataset: str, setup: NnunetSetup, **facts: object) -> Outcome:
        """The report where nnU-Net would not find the dataset or its model. No policy can make that a pass."""
        gate = Gate(self.gate(None).registry)
        summary = Summary(name=f"dataset {dataset}" if dataset.isdecimal() else dataset)
        return Outcome(
            gate.report(command, summary, facts={"setup": setup, **facts}, unchecked=("not found: data not checked",))
        )
