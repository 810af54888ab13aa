"""Run nnUNetv2_train with the user's own flags, and stop it after its first steps on real batches.

Only the trainer is touched, so a fork's flags and a trainer's own loop work as in training. All that it writes goes to
the probe's scratch folder.
"""

from __future__ import annotations

import functools
import os
import shutil
import sys
import tempfile
import traceback
from contextlib import suppress
from typing import Any, Callable

from .channel import SCRATCH, emit

# A worker's socket goes there, and its whole path must stay under 104 bytes.
_LONGEST_TEMPORARY_FOLDER = 64
_RESULTS = os.path.join(SCRATCH, "results")


def run(request: dict[str, Any]) -> None:
    os.environ.update(nnUNet_wandb_enabled="0", WANDB_MODE="disabled")
    if len(SCRATCH) <= _LONGEST_TEMPORARY_FOLDER:
        tempfile.tempdir = os.environ["TMPDIR"] = SCRATCH
    try:
        emit(step="importing nnU-Net")
        Rehearsal(request).run()
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        emit(
            error=f"{type(error).__name__}: {error}",
            place=f"{os.path.basename(frame.filename)}:{frame.lineno}",
            ours=frame.filename == __file__,
        )
    os._exit(1)  # the loaders' destructors would wait for their workers


class _Folder(str):
    """A path as older releases have it, with the methods that newer ones call."""

    def is_set(self) -> bool:
        return True

    def get(self) -> str:
        return str(self)

    require = get


class Rehearsal:
    def __init__(self, request: dict[str, Any]) -> None:
        from nnunetv2 import paths

        self._request = request
        self._on_gpu = request["device"] == "cuda"
        self._steps = 0
        self._results = os.fspath(paths.nnUNet_results)
        os.environ["nnUNet_results"] = _RESULTS  # noqa: SIM112
        if os.fspath(paths.nnUNet_results) != _RESULTS:  # forks ignore the variable, and older releases have read it
            paths.nnUNet_results = _Folder(_RESULTS)

    def run(self) -> None:
        from nnunetv2.run import run_training
        from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

        def new(kind: type, *_: object, **__: object) -> object:
            nnUNetTrainer.__new__ = staticmethod(lambda kind, *_, **__: object.__new__(kind))
            self._watch(kind)
            return object.__new__(kind)

        nnUNetTrainer.__new__ = staticmethod(new)
        _around(run_training, "maybe_load_checkpoint", self._load)
        # One process stands in for the GPU with the largest share of the batch.
        sys.argv = ["nnUNetv2_train", *self._request["arguments"], *["-num_gpus", "1"] * (self._request["gpus"] > 1)]
        emit(step="finding the trainer")
        run_training.run_training_entry()

    def _watch(self, kind: type) -> None:
        import torch

        if self._on_gpu:
            emit(step="opening the GPU")
            emit(gpus=torch.cuda.device_count(), free_memory=torch.cuda.mem_get_info(0)[0])
        emit(step="creating the trainer")
        _around(kind, "initialize", self._initialize)
        _around(kind, "run_training", self._train)
        _around(kind, "train_step", self._train_step)
        _around(kind, "validation_step", self._validation_step)

    def _load(self, load: Callable[[], None], trainer: Any) -> None:
        """nnU-Net looks for the checkpoint to resume in the scratch folder, so it is handed the real one."""
        path = self._request["checkpoint"]
        if path and not trainer.was_initialized:
            trainer.initialize()
        if path:
            emit(step=f"loading {path}")
        if path and self._request["resume"]:
            trainer.load_checkpoint(path)
        else:
            load()

    def _initialize(self, initialize: Callable[[], None], trainer: Any) -> None:
        emit(step="building the network")
        initialize()
        emit(step="loading a batch", compiled=bool(getattr(trainer, "_do_i_compile", bool)()))
        trainer.batch_size = -(-trainer.batch_size // self._request["gpus"])

    def _train(self, train: Callable[[], None], trainer: Any) -> None:
        _leave_the_dataset_alone(trainer)
        if trainer.folder_with_segs_from_previous_stage:
            previous = trainer.folder_with_segs_from_previous_stage
            trainer.folder_with_segs_from_previous_stage = previous.replace(_RESULTS, self._results, 1)
        # On a GPU the first step tries out cuDNN's algorithms in all the free memory, and has no optimizer state yet.
        trainer.num_iterations_per_epoch = 2 if self._on_gpu else 1
        emit(step="loading a batch")
        train()
        _finish()  # a run that is resumed from its last epoch takes no step

    def _train_step(self, step: Callable[[], Any], trainer: Any) -> Any:
        import torch

        emit(step="running a training step")
        result = step()
        with suppress(AttributeError, LookupError, TypeError):  # a trainer may return what it likes
            emit(loss=float(result["loss"].mean()))
        self._steps += 1
        if self._on_gpu and self._steps == 1:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        elif self._on_gpu:
            emit(peak_memory=torch.cuda.max_memory_reserved())
        emit(step="loading a batch")
        return result

    def _validation_step(self, step: Callable[[], Any], trainer: Any) -> None:
        emit(step="running a validation step")
        step()
        _finish()


def _around(owner: Any, name: str, wrapper: Callable[[Callable[[], Any], Any], Any]) -> None:
    """Calls go to `wrapper`, with the original call and its first argument, which is the trainer."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(trainer: Any, *arguments: Any, **options: Any) -> Any:
        return wrapper(functools.partial(original, trainer, *arguments, **options), trainer)

    setattr(owner, name, wrapped)


def _finish() -> None:
    emit(step="done")
    os._exit(0)


def _leave_the_dataset_alone(trainer: Any) -> None:
    """Starting to train writes splits_final.json beside the plans, and unpacks .npz files where they lie."""
    if hasattr(trainer, "unpack_dataset"):  # before release 2.6
        trainer.unpack_dataset = False
    else:
        from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetNumpy

        nnUNetDatasetNumpy.unpack_dataset = staticmethod(lambda *_, **__: None)
    real, stand_in = trainer.preprocessed_dataset_folder_base, os.path.join(SCRATCH, "preprocessed")
    os.mkdir(stand_in)
    for name in os.listdir(real):
        with suppress(OSError):  # Windows may refuse links, which only a custom trainer could miss
            stand = shutil.copyfile if name.endswith(".json") else os.symlink
            stand(os.path.abspath(os.path.join(real, name)), os.path.join(stand_in, name))
    trainer.preprocessed_dataset_folder_base = stand_in
