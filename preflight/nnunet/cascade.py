"""The predictions of a cascade's previous stage, which the next one takes as further channels."""

import os
from pathlib import Path

from preflight.model.file import DataFile
from preflight.model.nnunet.commands import PreviousStage
from preflight.model.nnunet.preprocessed import Store
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning.pipeline import read_dataset


def inspect_previous_stage(folder: Path, store: Store, gate: Gate, reading: ReadOptions) -> PreviousStage:
    files = read_dataset(folder, Gate(gate.registry), reading).files if os.path.isdir(folder) else {}
    missing, faulty = [], {}
    for case in store.cases:
        file = next((files[name] for end in ("b2nd", "npy", "npz") if (name := f"{case.id}.{end}") in files), None)
        if file is None:
            missing.append(case.id)
        elif fault := _fault(file, case.shape):
            faulty[str(folder / file.path)] = fault
    return PreviousStage(folder=str(folder), cases=len(store.cases), missing=tuple(missing), faulty=faulty)


def _fault(file: DataFile, shape: tuple[int, ...] | None) -> str | None:
    if not file.readable:
        return file.problems[0].detail
    volume = file.volume("seg") or file.volume()
    if volume is None:
        return "holds no segmentation"
    if shape and volume.shape != shape:
        return f"its shape is {'x'.join(map(str, volume.shape))}, and the case's is {'x'.join(map(str, shape))}"
    return None
