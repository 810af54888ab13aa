"""nnU-Net's data augmentation against the machine."""

import math
from collections.abc import Iterator

from preflight import Dataset, Finding, NnunetTraining, Severity, Skip, environment_check, shell, size_text

_TRAINER_BYTES = 2e9
_WORKER_BYTES = 1e8
_WORKING_BATCHES = 4
"""A worker cuts a larger patch than it hands over, and holds sampling grids and copies of it."""


@environment_check("nnunet-workers", severity=Severity.WARNING, subject=NnunetTraining)
def workers(training: NnunetTraining) -> Iterator[Finding]:
    """The augmentation workers that nnU-Net will start have CPUs to run on.

    It caps their number by the CPUs of the whole machine, not by those of the job, so a small job on a large node
    gets twelve workers for each GPU, and slow epochs.

    Fix: Ask for more CPUs, or set nnUNet_n_proc_DA.
    """
    loading = training.loading
    if loading is None:
        raise Skip("this machine was not looked at")
    if loading.workers is None or loading.workers < 0:
        message = "nnUNet_n_proc_DA is not a whole number of 0 or more, so nnU-Net cannot start"
        yield Finding(message, fix="Set it to the number of workers, or unset it.", severity=Severity.ERROR)
    elif (total := loading.workers * training.gpus) > math.ceil(loading.cpus):
        yield Finding(
            f"nnU-Net will start {total} training workers, and the job has {loading.cpus:g} "
            f"CPU{'' if loading.cpus == 1 else 's'}",
            fix=f"Ask for {total} CPUs, or run `{_fewer_workers(loading.cpus, training.gpus)}`.",
        )


@environment_check("nnunet-batches", subject=NnunetTraining)
def batches(training: NnunetTraining, dataset: Dataset) -> Iterator[Finding]:
    """The batches that wait in nnU-Net's queues fit into /dev/shm, and with the workers into memory.

    When shared memory runs out, training hangs with every worker alive; Docker gives 64 MB unless told otherwise.
    The workers' own memory is a rough estimate, and only a warning.

    Fix: Start the container with a larger --shm-size, ask for more memory, or lower nnUNet_n_proc_DA.
    """
    loading = training.loading
    if loading is None or loading.workers is None:
        raise Skip("this machine's workers are not known")
    count, batch = max(0, loading.workers), _batch_bytes(training, dataset)
    # Two queues each for training and validation, and one batch in hand between them. With CUDA the second is pinned.
    queued = max(6, count // 2) + max(3, count // 4) if count else 0
    in_flight = training.gpus * (2 * queued + 4)
    shared = training.gpus * (queued + 2) if training.device == "cuda" else in_flight
    if count and loading.shm_free is not None and shared * batch > loading.shm_free:
        yield Finding(
            f"{shared} batches of {size_text(batch)} wait in /dev/shm, which is {size_text(shared * batch)}; "
            f"{size_text(loading.shm_free)} are free",
            fix=f"Start the container with `--shm-size={math.ceil(2 * shared * batch / 1e9)}g` or `--ipc=host`, or "
            "set nnUNet_n_proc_DA=0 for the training.",
        )
    processes = training.gpus * (count + max(1, count // 2)) if count else 0
    needed = training.gpus * _TRAINER_BYTES + in_flight * batch + processes * (_WORKER_BYTES + _WORKING_BATCHES * batch)
    if loading.memory is not None and needed > loading.memory:
        yield Finding(
            f"the trainer, {processes} workers and {in_flight} batches of {size_text(batch)} in flight need about "
            f"{size_text(needed)} of memory; the job has {size_text(loading.memory)}",
            fix="Ask for more memory, or lower nnUNet_n_proc_DA.",
            severity=None if in_flight * batch > loading.memory else Severity.WARNING,
        )


def _batch_bytes(training: NnunetTraining, dataset: Dataset) -> int:
    """One GPU's batch: float32 channels, and the targets with their smaller copies for deep supervision."""
    chosen = training.configuration
    if chosen is None:
        raise Skip("the configuration is not known", applies=True)
    labels = dataset.declaration.labels if dataset.declaration else {}
    foreground = sum(value > 0 and value != dataset.ignore_label for value in dataset.classes or ())
    channels = len(dataset.channels) + (foreground if chosen.previous_stage else 0)
    target = len(labels) - 1 if any(len(values) > 1 for values in labels.values()) else 2
    scales = 1 / (1 - 0.5 ** len(chosen.patch)) if chosen.patch else 1
    samples = math.ceil(chosen.batch_size / max(1, training.gpus))
    return round(samples * math.prod(chosen.patch) * (4 * channels + target * scales))


def _fewer_workers(cpus: float, gpus: int) -> str:
    return shell.set_variable("nnUNet_n_proc_DA", str(max(1, int(cpus) // gpus)))
