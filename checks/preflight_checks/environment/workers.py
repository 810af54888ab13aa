"""DataLoader workers, and the shared memory and temporary folder that they need."""

import math
import posixpath
import re
from collections.abc import Iterator

from preflight import Dataset, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.state import MIB, advice, dotted, ending, hint, size

_SHM = r"shared memory|\(shm\)|</torch_|[Bb]us error|SIGBUS|Read-only file system|/dev/shm"
_SOCKET = "AF_UNIX"
_SHORT_TMPDIR = "Set TMPDIR to a short path on a local disk."
_HINTS = {
    _SHM: "Start the container with --shm-size=8g or --ipc=host, or enlarge /dev/shm.",
    _SOCKET: _SHORT_TMPDIR,
    "open files|ancdata": "Raise the limit with `ulimit -n 4096`.",
    "temporarily unavailable|new thread|Thread creation": "Raise the limit on processes (ulimit -u, --pids-limit).",
    "WinError 1455": "Enlarge the Windows page file, or use fewer workers.",
    "Killed|SIGKILL|exited unexpectedly|allocate memory": "Give the job more memory, or use fewer workers.",
}
_ROOM_FOR_THE_TEST = 128 * MIB
"""A /dev/shm that fails with this much free is unusable, whatever the size of the batches."""
_LEAST_IN_FLIGHT = 32 * MIB
_PYTHON_SAFE_TO_DEBUG = (3, 12, 7)
_BYTES_IN_FLIGHT_A_VOXEL = 4 * 2 * 24
"""float32, an image and a label, and 24 samples between the workers and the trainer."""


@environment_check("workers-delivery")
def delivery(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """Real DataLoader workers start and deliver real tensors.

    Workers can be alive and still deliver nothing, and nnU-Net then waits for ever or says only that they are "no
    longer alive". Where the cause is /dev/shm or TMPDIR, workers-shm or workers-tmpdir explains the failure.

    Fix: Follow the finding. `preflight loader` tests your own dataset in the same way.
    """
    state.require_torch(env, unchecked="DataLoader workers")
    trial = state.trial_of(env, "workers", "the probe did not get that far")
    if not trial.passed:
        fix = hint(trial, _HINTS, "Train with num_workers=0 (nnUNet_n_proc_DA=0) until the cause is found.")
        signs = {"workers-shm": _SHM, "workers-tmpdir": _SOCKET}
        yield Finding(
            f"a DataLoader with two workers {ending(trial)}",
            fix=advice(trial, fix),
            severity=Severity.WARNING if _only_large_batches_fail(env, dataset) else None,
            explained_by=[check for check, sign in signs.items() if _failed_on(env, sign)],
        )


@environment_check("workers-shm")
def shared_memory(env: Environment, dataset: Dataset | None, *, min_mib: int = 512) -> Iterator[Finding]:
    """/dev/shm has room for the batches that workers hand to the trainer.

    Docker gives it 64 MiB, which four batches of two 128x128x128 patches fill. Training then dies of a bus error, or
    hangs. It is an error when those batches really fail to arrive, unless the dataset's images are small enough for
    the room that there is. Below `min_mib` it is a warning.

    Fix: Start the container with --shm-size=8g or --ipc=host. On a host, enlarge /dev/shm or clear it.
    """
    free, total = env.limits.shm_free, env.limits.shm_size
    room = f"/dev/shm has {size(free)} free of {size(total)}" if free is not None and total else "/dev/shm is unusable"
    if _failed_on(env, _SHM):
        message = f"{room}, and workers cannot deliver 64 MiB of batches through it: {env.trials['workers'].detail}"
        yield Finding(message, severity=Severity.WARNING if _only_large_batches_fail(env, dataset) else None)
    elif free is None:
        raise Skip("/dev/shm is absent, or has no limit")
    elif free < min_mib * MIB and free < _bytes_in_flight(dataset):
        if dataset and dataset.preprocessed:
            raise Skip("the plans give the exact need, which `preflight nnunet train` compares with /dev/shm")
        yield Finding(f"{room}; the batches of a 3D training need {min_mib} MiB or more", severity=Severity.WARNING)


@environment_check("workers-tmpdir")
def tmpdir(env: Environment, *, min_mib: int = 100) -> Iterator[Finding]:
    """The temporary folder can be written to, has room, and can hold a socket.

    Workers hand over tensors through a socket there, whose whole path may have about 107 bytes. With a longer TMPDIR,
    as schedulers and workflow tools often set, the first batch never comes.

    Fix: Set TMPDIR to a short path on a local disk.
    """
    limits, trial = env.limits, env.trials.get("workers")
    if not limits.tmpdir:
        raise Skip("the limits could not be read", applies=True)
    if _failed_on(env, _SOCKET) or (limits.socket_error and not (trial and trial.passed)):
        why = limits.socket_error or (trial and trial.detail)
        message = f"workers cannot open a socket in TMPDIR ({limits.tmpdir}, {len(limits.tmpdir)} characters): {why}"
        yield Finding(f"{message}; a DataLoader would hang", fix=advice(trial, _SHORT_TMPDIR) if trial else None)
    elif limits.tmpdir_free is not None and limits.tmpdir_free < min_mib * MIB:
        message = f"the temporary folder {limits.tmpdir} has only {size(limits.tmpdir_free)} free"
        yield Finding(message, fix="Clear it, or set TMPDIR to a folder with room.", severity=Severity.WARNING)
    wanted = env.variables.get("TMPDIR", "")
    if wanted.startswith("/") and posixpath.normpath(wanted) != limits.tmpdir:
        message = f"TMPDIR={wanted} cannot be written to, so Python uses {limits.tmpdir} instead"
        yield Finding(message, fix="Create that folder, or unset TMPDIR.", severity=Severity.WARNING)


@environment_check("workers-fork")
def fork_after_threads(env: Environment) -> Iterator[Finding]:
    """A worker can repeat the threaded work that its parent did before it.

    A pool of threads does not survive a fork. A NumPy or OpenCV that is built on GNU OpenMP then waits for it for
    ever, and the first batch never comes. The test is plain use of torch, NumPy and OpenCV in a normal DataLoader, so
    an unset OMP_NUM_THREADS alone is no finding.

    Fix: Apply the remedy that the finding names: OMP_NUM_THREADS=1, cv2.setNumThreads(0) or the spawn start method.
    """
    trial = state.trial_of(env, "fork", "workers do not work at all")
    if not trial.passed:
        message = f"a worker that was forked after its parent had used threads {ending(trial)}"
        yield Finding(message, fix=advice(trial, "Install a build of that library without GNU OpenMP."))


@environment_check("workers-debugger", severity=Severity.WARNING)
def debugger(env: Environment) -> Iterator[Finding]:
    """Workers will not run under a debugger that is known to kill them.

    Under PyCharm's or VS Code's debugger, Python before 3.12.7 can end a worker with "BufferError: memoryview has 1
    exported buffer". This shows only where preflight is called from the program that is being debugged.

    Fix: Train without the debugger, or update Python to 3.12.7 or later.
    """
    if env.debugger and env.python_version < _PYTHON_SAFE_TO_DEBUG:
        version = dotted(env.python_version)
        yield Finding(f"the debugger {env.debugger} is attached, and can kill workers on Python {version}")


def _failed_on(env: Environment, pattern: str) -> bool:
    trial = env.trials.get("workers")
    return trial is not None and not trial.passed and bool(re.search(pattern, f"{trial.signal} {trial.detail}"))


def _only_large_batches_fail(env: Environment, dataset: Dataset | None) -> bool:
    """/dev/shm is too small for the test's batches, and large enough for this dataset's."""
    free = env.limits.shm_free
    return _failed_on(env, _SHM) and free is not None and _bytes_in_flight(dataset) <= free < _ROOM_FOR_THE_TEST


def _bytes_in_flight(dataset: Dataset | None) -> float:
    """At most, going by the largest case; unknown without one."""
    cases = (case for case in (dataset.cases if dataset else ()) if case.images)
    voxels = max((sum(math.prod(image.shape) for image in case.images) for case in cases), default=math.inf)
    return max(voxels * _BYTES_IN_FLIGHT_A_VOXEL, _LEAST_IN_FLIGHT)
