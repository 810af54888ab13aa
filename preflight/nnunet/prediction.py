"""The gate before nnUNetv2_predict. It needs the model's folder, and nothing of its training data."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from preflight.layouts.common.declaration import declaration_of, declared_channels
from preflight.layouts.common.documents import file_names
from preflight.layouts.common.draft import Draft
from preflight.layouts.nnunet.numbered import NumberedFolders
from preflight.layouts.nnunet.readers import choose_reader, with_misfits
from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.environment import Environment
from preflight.model.errors import UsageError
from preflight.model.manifest import Declaration
from preflight.model.nnunet.prediction import InputCase, NnunetPrediction, Span, Trained
from preflight.model.nnunet.preprocessed import Configuration
from preflight.model.plugin import Folder, Layout
from preflight.model.report import Outcome
from preflight.nnunet import folders
from preflight.nnunet.arguments import Checker, PredictCall
from preflight.nnunet.checkpoints import verify
from preflight.nnunet.folders import RESULTS
from preflight.nnunet.narrow import narrowed
from preflight.nnunet.preprocessed.fingerprint import read_fingerprint
from preflight.nnunet.preprocessed.plans import Plans, configuration, fixed_windows, load_json, read_plans
from preflight.nnunet.resampling import extent_of, new_shape
from preflight.scanning.pipeline import measure

_COMMAND = "nnunet predict"
_LAYOUT = "nnunet-input"
# Labels, splits and a dataset.json are the training's. The model, and not the other input, says what is usual.
_UNNEEDED = (
    *("class-", "declaration-", "duplicate-", "label-", "split-", "stack-", "workers-", "limit-cpus", "torch-compile"),
    *("image-modality", "image-scale", "name-folder", "name-reserved", "nnunet-resampled-size", "pair-none"),
    *("layout-empty", "shape-below-patch", "spacing-outlier"),
)
_EXPORT_WORK = 24
"""Bytes for each voxel that resampling one class and choosing the label take."""


class _Model:
    """What could be read of a model's folder."""

    def __init__(self, folder: Path, name: str) -> None:
        self.faults: dict[str, str] = {}
        self.declaration: Declaration | None = None
        self.plans: Plans | None = None
        self.configuration: Configuration | None = None
        path = folder / "dataset.json"
        try:
            if not isinstance(entries := load_json(path), dict) or not isinstance(entries.get("file_ending"), str):
                raise ValueError('is not as nnU-Net writes it: it has no "file_ending"')
            self.declaration = declaration_of(str(path), entries)
            self.plans = read_plans(path := folder / "plans.json")
            self.configuration = configuration(self.plans, name, path.name)
        except ValueError as error:
            self.faults[str(path)] = str(error)
        self.ending: str = self.declaration.entries["file_ending"] if self.declaration else ""

    def arrange(self, folder: Folder) -> Dataset:
        named = {"overwrite_image_reader_writer": self.plans and self.plans.image_reader_writer}
        draft, channels = Draft(folder, choose_reader(named, self.ending, None)), declared_channels(self.declaration)
        numbered = NumberedFolders(draft, "", None, self.ending, channels)
        numbered.add(numbered.gather())
        if draft.reader:
            draft.reader = with_misfits(draft.reader, (image for case in draft.cases for image in case.images))
        return draft.to_dataset(_LAYOUT, "input for nnU-Net", trainer="nnunet", channels=channels, unlabelled=True)


def check_prediction(call: PredictCall, checker: Checker) -> Outcome:
    if not os.path.isdir(call.input):
        raise UsageError(f"-i takes the folder of the images, and {call.input} is no folder")
    setup, results = folders.inspect_setup(call.dataset, RESULTS, None, checker.installed)
    if results is None:
        return checker.without_dataset(_COMMAND, call.dataset, setup)
    setup = folders.writing_to(setup, Path(os.path.abspath(call.output)))
    folder = results / f"{call.trainer}__{call.plans}__{call.configuration}"
    loads = checker.installed is None or checker.installed.loads_checkpoints
    facts = NnunetPrediction(model=str(folder), output=call.output, exports=call.exports, loads_checkpoints=loads)
    if not os.path.isdir(folder):
        others = (name.split("__") for name in file_names(results) if name.count("__") == 2)
        facts = replace(facts, other_models=tuple("-tr {} -p {} -c {}".format(*parts) for parts in others))
        return checker.without_dataset(_COMMAND, call.dataset, setup, prediction=facts)
    model = _Model(folder, call.configuration)
    facts = replace(facts, faulty_documents=model.faults, **_checkpoints(folder, call))
    if model.faults:
        return checker.without_dataset(_COMMAND, call.dataset, setup, prediction=facts)
    # nnU-Net does not look into subfolders.
    gate = narrowed(
        checker.gate(Path(call.input)), call.device, lambda path: not os.path.isdir(Path(call.input, path)), _UNNEEDED
    )
    gate.registry = with_fields(gate.registry, layouts={_LAYOUT: Layout(_LAYOUT, 0, model.arrange)})
    settings = DatasetSettings(layout=_LAYOUT)
    measured = measure(
        Path(call.input), gate, checker.reading, checker.probing(call.device), settings, trains_here=True
    )
    dataset, environment = measured.dataset, measured.machine.get("environment")
    facts = replace(
        facts,
        ending=model.ending,
        trained=_trained(folder, model),
        cases=tuple(sorted(_input_cases(dataset, model, call), key=lambda case: -case.export)),
        memory=environment.limits.memory if isinstance(environment, Environment) else None,
        **_other_files([case.id for case in dataset.cases][call.part :: call.parts], model, call),
    )
    return measured.judge(_COMMAND, env=checker.machine, setup=setup, prediction=facts)


def _checkpoints(folder: Path, call: PredictCall) -> dict[str, Any]:
    saved = {
        fold.name.removeprefix("fold_"): names
        for fold in sorted(folder.glob("fold_*"))
        if (names := tuple(name for name in file_names(fold) if name.endswith(".pth")))
    }
    asked = (folder / f"fold_{fold}" / call.checkpoint for fold in call.folds)
    return {"checkpoints": tuple(map(verify, asked)), "saved": saved}


def _trained(folder: Path, model: _Model) -> Trained:
    """Prediction does not need the fingerprint, so a model may have travelled without it."""
    plans, chosen = model.plans, model.configuration
    trained = Trained(windows=fixed_windows(plans, chosen.name) if plans and chosen else {})
    with suppress(ValueError):
        found = read_fingerprint(folder)
        pairs = zip(found.shapes_after_crop, found.spacings, strict=True)
        lengths = [_lengths(shape, spacing) for shape, spacing in pairs]
        return replace(trained, spacings=_spans(found.spacings), lengths=_spans(lengths))
    return trained


def _lengths(shape: tuple[int, ...], spacing: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(count * size for count, size in zip(shape, spacing, strict=True))


def _spans(rows: Any) -> tuple[Span, ...]:
    return tuple((min(column), max(column)) for column in zip(*rows, strict=True))


def _input_cases(dataset: Dataset, model: _Model, call: PredictCall) -> Iterator[InputCase]:
    if model.configuration is None or model.declaration is None:
        return
    order, planned = model.configuration.transpose, model.configuration.spacing
    labels = {name: values for name, values in model.declaration.labels.items() if name != "ignore"}
    outputs = len(labels) - any(len(values) > 1 for values in labels.values())  # regions have no background
    for case in dataset.cases:
        if extent := extent_of(case, dataset.reader):
            spacing, cropped = [extent.spacing[axis] for axis in order], [extent.cropped[axis] for axis in order]
            shape = new_shape(cropped, spacing, (spacing[0], *planned)[-3:])
            voxels, original = math.prod(shape), math.prod(cropped)
            # Scores are float16, and float64 while they are resampled. Probabilities are float32, twice.
            resampling = 0 if list(shape) == cropped else 8 * outputs * voxels + 2 * outputs * original
            probabilities = 4 * outputs * (original + math.prod(extent.shape)) if call.probabilities else 0
            yield InputCase(
                id=case.id,
                image=case.images[0].path,
                spacing=extent.spacing,
                lengths=_lengths(extent.cropped, extent.spacing),
                shape=tuple(shape[order.index(axis)] for axis in range(3)),
                scores=2 * outputs * voxels,
                export=2 * outputs * voxels + max(resampling, probabilities) + _EXPORT_WORK * original,
            )


def _other_files(ids: list[str], model: _Model, call: PredictCall) -> dict[str, Any]:
    """Those of the previous stage, and those in the output folder."""
    there = set(file_names(Path(call.output)))
    overwritten = [] if call.resume else [id + model.ending for id in ids if id + model.ending in there]
    with suppress(ValueError):  # an earlier prediction of this model has left an equal one
        if model.declaration and load_json(Path(call.output, "dataset.json")) != model.declaration.entries:
            overwritten.append("dataset.json")
    previous = set(file_names(Path(call.previous))) if call.previous else set()
    return {
        "overwritten": tuple(os.path.abspath(Path(call.output, name)) for name in overwritten),
        "previous_stage": model.configuration and model.configuration.previous_stage,
        "previous_folder": call.previous,
        "lacking_previous": tuple(id for id in ids if id + model.ending not in previous) if call.previous else (),
    }
