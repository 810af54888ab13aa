"""The trainer's first steps, run for real."""

import math
from collections.abc import Iterator

from preflight import Finding, NnunetTraining, Severity, Skip, environment_check, size_text

_FIXES = {
    "OutOfMemory": "Free the GPU, or plan again for its memory with -gpu_memory_target.",
    "Could not find requested nnunet trainer": "Correct -tr, or name the trainer's folder in nnUNet_extTrainer.",
}


@environment_check("nnunet-rehearsal", subject=NnunetTraining)
def rehearsal(training: NnunetTraining) -> Iterator[Finding]:
    """The trainer that -tr names starts, and takes a training and a validation step on real batches.

    It runs in a process of its own, with the workers, autocast and torch.compile of the training, and leaves nothing
    behind. After a failure it runs once more without workers or without compiling, where either may be the cause.

    Fix: Use the setting under which it passed, if one is named; else fix what the error says.
    """
    run = training.rehearsal
    if run is None:
        asked = training.no_rehearsal == "--no-rehearsal"
        raise Skip(training.no_rehearsal or "other checks failed", unchecked="training step" if asked else None)
    if run.outcome == "late":
        raise Skip(f"the rehearsal was still {run.step} after {run.seconds:.0f} s", unchecked="training step")
    if run.error:
        known = (fix for sign, fix in _FIXES.items() if sign in run.error)
        fix = next(known, "Fix that error; nnUNetv2_train would stop with it too, and print its traceback.")
        if run.signal == "SIGKILL":
            fix = "Ask for more memory, or lower nnUNet_n_proc_DA."
        tried = f"Run `export {run.remedy}`; the rehearsal passed that way."
        yield Finding(f"failed while {run.step}: {run.error}", fix=tried if run.remedy else fix)
    elif run.loss is not None and not math.isfinite(float(run.loss)):
        fix = "Check the trainer's loss, and the intensities of the preprocessed data."
        yield Finding(f"the loss of the first training step is {run.loss}", fix=fix)
    if run.gpus is not None and 0 < run.gpus < training.gpus:
        message = f"-num_gpus is {training.gpus}, and torch sees {run.gpus}"
        yield Finding(message, fix="Ask for more GPUs, check CUDA_VISIBLE_DEVICES, or lower -num_gpus.")


@environment_check("nnunet-gpu-memory", severity=Severity.WARNING, subject=NnunetTraining)
def gpu_memory(training: NnunetTraining, *, max_share: float = 0.95) -> Iterator[Finding]:
    """A training step leaves some of the GPU's free memory unused.

    The peak is what torch reserves in the rehearsal's second step, once cuDNN has chosen its algorithms. It is always
    stated, and a warning above `max_share` of the memory that was free.

    Fix: Have the GPU to yourself, or plan again with a lower -gpu_memory_target.
    """
    run = training.rehearsal
    if run is None or run.peak_memory is None or run.free_memory is None:
        raise Skip("no training step ran on a GPU")
    tight = run.peak_memory > max_share * run.free_memory
    yield Finding(
        f"a training step peaks at {size_text(run.peak_memory)} of the {size_text(run.free_memory)} free on the GPU",
        fix=None if tight else "None is needed.",
        severity=None if tight else Severity.INFO,
    )
