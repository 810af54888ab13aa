"""Changes of set-up that may cure a failure, in the order in which they are tried."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from preflight.loader.evidence import Failure
from preflight.processes.supervisor import Record


@dataclass(frozen=True)
class Remedy:
    name: str
    advice: str
    env: Mapping[str, str] = field(default_factory=dict)
    request: Mapping[str, Any] = field(default_factory=dict)


ONE_THREAD = Remedy(
    "OMP_NUM_THREADS=1",
    "Set OMP_NUM_THREADS=1 before Python starts; a pool of OpenMP threads does not survive a fork.",
    env={"OMP_NUM_THREADS": "1"},
)
NO_OPENCV_THREADS = Remedy(
    "cv2.setNumThreads(0)",
    "Call cv2.setNumThreads(0) right after importing cv2, and with no other count; its threads do not survive a fork.",
    request={"opencv_threads_off": True},
)
SPAWN = Remedy(
    "spawn",
    'Give the DataLoader multiprocessing_context="spawn", and keep the training under `if __name__ == "__main__":`.',
    request={"start_method": "spawn"},
)
NO_LOCKS = Remedy(
    "HDF5_USE_FILE_LOCKING=FALSE",
    "Set HDF5_USE_FILE_LOCKING=FALSE, in capitals, before Python starts; it is safe while nothing writes the files.",
    env={"HDF5_USE_FILE_LOCKING": "FALSE"},
)
NO_WORKERS = Remedy("num_workers=0", "Give the DataLoader num_workers=0.", request={"workers": 0})


def lock_is_held(failure: Failure) -> bool:
    """Another process is writing the file. Switching locks off would hide that, and risk the data."""
    return bool(re.search(r"unable to lock file, errno = (11|35)\b", failure.detail))


def locks_fail(failure: Failure) -> bool:
    return bool(re.search("unable to lock file|file locking disabled", failure.detail)) and not lock_is_held(failure)


def for_failure(failure: Failure, loader: Record) -> list[Remedy]:
    """What is worth trying on a failure that only workers show."""
    workers, libraries = loader["workers"], loader["libraries"]
    forks = loader["start_method"] == "fork"
    fewer = [_fewer(count) for count in dict.fromkeys([workers // 2, 1]) if 0 < count < workers]
    faulty_init = failure.place.stage == "init" and failure.ending == "exception"
    if failure.unpicklable or faulty_init or "daemonic processes" in failure.detail:
        return [NO_WORKERS]
    if "Cannot re-initialize CUDA" in failure.detail:
        return [SPAWN, NO_WORKERS]
    if lock_is_held(failure):
        return [*fewer, NO_WORKERS]
    remedies = [
        ONE_THREAD,
        *([NO_OPENCV_THREADS] if "cv2" in libraries else []),
        *([SPAWN] if forks else []),
        *([NO_LOCKS] if "h5py" in libraries else []),
        *fewer,
        NO_WORKERS,
    ]
    return [remedy for remedy in remedies if not in_force(remedy)]


def in_force(remedy: Remedy) -> bool:
    return bool(remedy.env) and all(os.environ.get(name) == value for name, value in remedy.env.items())


def _fewer(count: int) -> Remedy:
    advice = f"Give the DataLoader num_workers={count}, or give the job more of what its workers compete for."
    return Remedy(f"num_workers={count}", advice, request={"workers": count})
