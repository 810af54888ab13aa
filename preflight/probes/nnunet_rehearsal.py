"""Start nnU-Net's trainer as training would, and run its first steps on real batches.

All that it writes goes to the probe's scratch folder.
"""

from __future__ import annotations

import multiprocessing
import os
import shutil
import tempfile
import traceback
from contextlib import suppress
from typing import Any

from .channel import SCRATCH, emit

# A worker's socket goes there, and its whole path must stay under 104 bytes.
_LONGEST_TEMPORARY_FOLDER = 64


def run(request: dict[str, Any]) -> None:
    results = os.environ["nnUNet_results"]  # noqa: SIM112
    os.environ.update(nnUNet_results=os.path.join(SCRATCH, "results"), nnUNet_wandb_enabled="0", WANDB_MODE="disabled")
    if len(SCRATCH) <= _LONGEST_TEMPORARY_FOLDER:
        tempfile.tempdir = os.environ["TMPDIR"] = SCRATCH
    try:
        emit(step="importing nnU-Net")
        trainer = _trainer(request)
        _leave_the_dataset_alone(trainer, results)
        _rehearse(trainer, request["device"] == "cuda")
        emit(step="done")
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        emit(error=f"{type(error).__name__}: {error}", place=f"{os.path.basename(frame.filename)}:{frame.lineno}")
        os._exit(1)  # the loaders' destructors would wait for their workers
    os._exit(0)


def _trainer(request: dict[str, Any]) -> Any:
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    device = request["device"]
    if device == "cpu":
        torch.set_num_threads(multiprocessing.cpu_count())
    elif device == "cuda":
        torch.set_num_threads(1)
        torch.set_num_interop_threads(1)
        emit(step="opening the GPU")
        emit(gpus=torch.cuda.device_count(), free_memory=torch.cuda.mem_get_info(0)[0])
        torch.backends.cudnn.deterministic = False
        torch.backends.cudnn.benchmark = True
    emit(step="creating the trainer")
    fold = request["fold"] if request["fold"] == "all" else int(request["fold"])
    names = request["dataset"], request["configuration"], fold, request["trainer"], request["plans"]
    trainer = get_trainer_from_args(*names, device=torch.device(device))
    if request["gpus"] > 1:  # one process stands in for the GPU with the largest share of the batch
        settings = trainer.configuration_manager.configuration
        settings["batch_size"] = -(-settings["batch_size"] // request["gpus"])
    return trainer


def _leave_the_dataset_alone(trainer: Any, results: str) -> None:
    """Starting to train writes splits_final.json beside the plans, and unpacks .npz files where they lie."""
    from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetNumpy

    nnUNetDatasetNumpy.unpack_dataset = staticmethod(lambda *_, **__: None)
    real, stand_in = trainer.preprocessed_dataset_folder_base, os.path.join(SCRATCH, "preprocessed")
    os.mkdir(stand_in)
    for name in os.listdir(real):
        with suppress(OSError):  # Windows may refuse links, which only a custom trainer could miss
            stand = shutil.copyfile if name.endswith(".json") else os.symlink
            stand(os.path.abspath(os.path.join(real, name)), os.path.join(stand_in, name))
    trainer.preprocessed_dataset_folder_base = stand_in
    previous = trainer.folder_with_segs_from_previous_stage
    if previous:
        trainer.folder_with_segs_from_previous_stage = previous.replace(os.path.join(SCRATCH, "results"), results, 1)


def _rehearse(trainer: Any, on_gpu: bool) -> None:
    import torch

    emit(step="building the network")
    trainer.initialize()
    emit(step="loading a batch", compiled=bool(trainer._do_i_compile()))
    trainer.on_train_start()
    trainer.on_epoch_start()
    trainer.on_train_epoch_start()
    _train_step(trainer)
    if on_gpu:
        # The first step tries out cuDNN's algorithms in all the free memory, and has no optimizer state yet.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        _train_step(trainer)
        emit(peak_memory=torch.cuda.max_memory_reserved())
    emit(step="running a validation step")
    with torch.no_grad():
        trainer.on_validation_epoch_start()
        trainer.validation_step(next(trainer.dataloader_val))


def _train_step(trainer: Any) -> None:
    emit(step="loading a batch")
    batch = next(trainer.dataloader_train)
    emit(step="running a training step")
    emit(loss=float(trainer.train_step(batch)["loss"].mean()))
