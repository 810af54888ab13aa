"""Hold the forecast of nnU-Net's preprocessing against real runs. Linux only; it takes about 4 GB of memory.

python -m tests.benchmarks.nnunet_forecast [RAW_DATASET ...]

It takes the datasets that are named, and generated ones. Memory is what the worker's resident size grows by.
"""

import io
import json
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from preflight import forecast_preprocessing
from preflight.plugins.registry import discover
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning import pipeline
from tests.support.phantoms import LABELS, affine, phantom, save_nifti


@dataclass
class Scenario:
    """Two small cases set the target spacing, and a third is the large one."""

    name: str
    shape: tuple
    spacing: tuple
    target: tuple = (1, 1, 1)
    channels: int = 1
    kind: str = "CT"
    configuration: str = "3d_fullres"
    ignore: bool = False


SCENARIOS = [
    Scenario("CT, not resampled", (320, 320, 200), (1, 1, 1)),
    Scenario("CT, 3.4 times larger", (128, 128, 100), (1.5, 1.5, 1.5)),
    Scenario("CT, 27 times larger", (80, 80, 60), (3, 3, 3)),
    Scenario("CT, 4.6 times smaller", (256, 256, 160), (0.6, 0.6, 0.6)),
    Scenario("CT, thick slices made thin", (256, 256, 30), (0.9, 0.9, 5)),
    Scenario("CT, thick slices, 2d", (256, 256, 64), (1.3, 1.3, 5), configuration="2d"),
    Scenario("CT with an ignore label", (160, 160, 128), (1.1, 1.1, 1.1), ignore=True),
    Scenario("MR, 4 channels, cropped", (240, 240, 155), (1, 1, 1), channels=4, kind="MR"),
    Scenario("MR, 2 channels, thick slices", (224, 224, 30), (0.7, 0.7, 6), (0.6, 0.6, 3), channels=2, kind="MR"),
]


def generate(scenario, root):
    for index, (shape, spacing) in enumerate([((24,) * 3, scenario.target)] * 2 + [(scenario.shape, scenario.spacing)]):
        for channel in range(scenario.channels):
            image, label = phantom(index, shape)
            if scenario.kind == "MR":
                image = np.where(image > -500, (image + 500) * (channel + 1), 0).astype(np.int16)
            save_nifti(root / "imagesTr" / f"case_{index}_{channel:04d}.nii.gz", image, affine(spacing))
        if scenario.ignore:
            label[:, :, : shape[2] // 4] = len(LABELS)
        save_nifti(root / "labelsTr" / f"case_{index}.nii.gz", label, affine(spacing))
    labels = LABELS | ({"ignore": len(LABELS)} if scenario.ignore else {})
    channels = {str(channel): scenario.kind for channel in range(scenario.channels)}
    entries = {"channel_names": channels, "labels": labels, "numTraining": 3, "file_ending": ".nii.gz"}
    (root / "dataset.json").write_text(json.dumps(entries))


def memory_of(pid, field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def preprocess(configuration):
    """Plan and preprocess dataset 1 with nnU-Net's own code, and give what its worker's size grew by at the peak."""
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    extractor = api.DatasetFingerprintExtractor(1, 1)
    extractor.num_foreground_voxels_for_intensitystats, extractor.show_progress_bar = 1e6, False
    extractor.run()
    api.plan_experiment_dataset(1)
    peak = inherited = memory_of("self", "RssAnon")
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(api.preprocess_dataset, 1, "nnUNetPlans", [configuration], [1], show_progress_bar=False)
        while not wait([run], 0.05).done:
            for worker in multiprocessing.active_children():
                with suppress(OSError, TypeError):  # it has just ended
                    peak = max(peak, memory_of(worker.pid, "VmHWM"))
        run.result()
    return peak - inherited


def measure(fill, configuration):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(nnUNet_raw=f"{scratch}/raw", nnUNet_preprocessed=f"{scratch}/done")
        raw, done = (Path(scratch, name, "Dataset001_Measured") for name in ("raw", "done"))
        fill(raw)
        dataset = pipeline.measure(raw, Gate(discover()), ReadOptions(workers=0, cache=False)).dataset
        forecast = forecast_preprocessing(dataset, configuration, disk=True)
        with redirect_stdout(io.StringIO()):
            peak = preprocess(configuration)
        store = done / f"nnUNetPlans_{configuration}"
        stored = pipeline.measure(store, Gate(discover()), ReadOptions(workers=0, cache=False)).dataset
        shapes = {case.id: sorted(case.images[0].spatial_shape) for case in stored.cases}
        exact = all(sorted(case.shape) == shapes[case.case] for case in forecast.cases)
        return forecast, peak, sum(path.stat().st_size for path in store.iterdir()), exact


def compared(forecast, measured):
    return f"{forecast / 1e6:,.1f} | {measured / 1e6:,.1f} | {forecast / measured - 1:+.0%}"


def main(folders):
    runs = [(s.name, partial(generate, s), s.configuration) for s in SCENARIOS]
    runs += [(Path(f).name, partial(shutil.copytree, f), "3d_fullres") for f in folders]
    import_module("nnunetv2.experiment_planning.plan_and_preprocess_api")
    print(f"Private memory of a process that has imported nnU-Net: {memory_of('self', 'RssAnon') / 1e6:.0f} MB\n")
    forking = multiprocessing.get_context("fork")  # spares each run two imports of torch
    multiprocessing.get_context = lambda _=None: forking
    print("| Dataset | Shapes | Memory forecast, MB | Measured | Error | Disk forecast, MB | Measured | Error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, fill, configuration in runs:
        forecast, peak, disk, exact = measure(fill, configuration)
        memory = compared(forecast.cases[0].memory, peak) if peak > 150e6 else "too small | | "
        print(f"| {name} | {'exact' if exact else 'WRONG'} | {memory} | {compared(forecast.disk, disk)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
