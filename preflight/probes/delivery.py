"""Have real DataLoader workers deliver real tensors."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, Callable

import torch

from .channel import emit
from .steps import Request, StepFailure

_PATCH = (1, 128, 128, 128)
_BATCH_SIZE = 2
_BATCHES = 4
"""What two workers keep in flight: 64 MiB in all."""


class _Patches:
    def __len__(self) -> int:
        return _BATCH_SIZE * _BATCHES

    def __getitem__(self, index: int) -> Any:
        return torch.full(_PATCH, float(index))


class _ThreadedWork:
    """Plain use of each library that keeps a pool of threads, as in augmentation."""

    def __init__(self, works: dict[str, Callable[[], object]]) -> None:
        self._works = works

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> int:
        for library, work in self._works.items():
            emit(doing=f"in {library}", library=library)
            work()
        return index


def deliver_tensors(request: Request) -> None:
    if "sharing" in request:
        torch.multiprocessing.set_sharing_strategy(request["sharing"])
    batches = _load(_Patches(), request, batch_size=_BATCH_SIZE, num_workers=2)
    corners = torch.cat([batch[:, 0, -1, -1, -1] for batch in batches]).tolist()
    if corners != list(range(len(_Patches()))):
        raise StepFailure("the tensors that arrived are not those that the workers sent")


def repeat_threaded_work(request: Request) -> None:
    """A pool of threads does not survive a fork, and a worker that uses one may wait for it for ever."""
    works: dict[str, Callable[[], object]] = {}
    for library, work in (("torch", _torch_work), ("NumPy", _numpy_work), ("OpenCV", _opencv_work)):
        with suppress(Exception):  # not installed, or broken, which is no matter of forking
            if library == "OpenCV" and "opencv_threads" in request:
                import cv2

                cv2.setNumThreads(request["opencv_threads"])
            work()
            works[library] = work
    _load(_ThreadedWork(works), request, num_workers=1)


def _load(dataset: object, request: Request, **options: int) -> list[Any]:
    if sys.platform != "win32":
        from multiprocessing.util import get_temp_dir

        emit(temporary_folder=get_temp_dir())  # made here, so that the workers share it and none leaves its own behind
    emit(waiting=True)
    return list(torch.utils.data.DataLoader(dataset, multiprocessing_context=request.get("start_method"), **options))


def _torch_work() -> None:
    torch.ones(1024, 1024).exp().sum()


def _numpy_work() -> None:
    import numpy

    numpy.ones((256, 256)) @ numpy.ones((256, 256))


def _opencv_work() -> None:
    import cv2
    import numpy

    cv2.resize(numpy.ones((1024, 1024), "float32"), (1500, 1500))
