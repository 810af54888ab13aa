"""What running the user's training script showed."""

from typing import Literal

from preflight.model.fact import Fact


class ScriptPlace(Fact, kw_only=True):
    """Where something happened in the script, and with which samples."""

    stack: tuple[str, ...] = ()
    """The innermost call last."""
    source: str = ""
    """The text of the user's innermost line."""
    loader: str = ""
    indices: str = ""
    files: tuple[str, ...] = ()


class ScriptCrash(Fact, kw_only=True):
    error: str
    place: ScriptPlace
    cause: Literal["unknown", "loader", "shape", "last-batch", "labels", "save"] = "unknown"
    detail: str = ""
    """What sets the samples apart from those that passed; for an unknown cause, their shapes."""
    in_training: bool = False
    meaning: str = ""
    fix: str = ""
    """Both from the table of symptoms, where that knows the error."""
    confirmed: bool = True
    """False where shortened passes may have caused it, and whole ones did not get that far in time."""


class OddLabel(Fact, kw_only=True):
    """A label value that is none of the network's classes."""

    value: float
    classes: int
    ignored: tuple[int, ...] = ()
    loss: str = ""
    """The loss that was seen to get it, if one was."""
    certain: bool = False
    """Whether that loss cannot take it."""
    place: ScriptPlace


class NotFinite(Fact, kw_only=True):
    what: str
    value: str
    step: int
    place: ScriptPlace
    confirmed: bool = True


class OptimizerUse(Fact, kw_only=True):
    name: str
    place: ScriptPlace
    steps: int
    changed: bool
    in_network: bool = True
    """Whether any of its parameters belongs to a network that ran."""
    has_gradients: bool = True
    rates: tuple[float, float] = (0.0, 0.0)
    """Its learning rate at the first step and at the last."""


class FailedSave(Fact, kw_only=True):
    path: str
    error: str
    missing_folder: str | None = None
    place: ScriptPlace


class SharedFiles(Fact, kw_only=True):
    """What both a training loader and an evaluation loader read."""

    training: str
    evaluation: str
    files: tuple[str, ...]
    samples: int
    of_samples: int
    """The evaluation loader's."""
    whole_files: bool
    """False where a file holds several samples, so that the two may read different parts."""


class StepTimes(Fact, kw_only=True):
    """In seconds, for the loader that gave most training steps."""

    loader: str
    workers: int
    batches: int | None
    """In a whole epoch."""
    measured: int
    work: float
    wait: float
    start: float
    """The wait for the first batch of a pass."""
    loading: float | None = None
    """What one process needs for a batch."""


class MemoryUse(Fact):
    name: str
    peak: int
    free: int


class Rehearsal(Fact, kw_only=True):
    protection: str
    steps: int = 0
    epochs: int = 0
    saved: bool = False
    classes: int | None = None
    """None where label values could not be compared with the network."""
    tried_shapes: bool = False
    tried_last_batch: bool = False
    crashes: tuple[ScriptCrash, ...] = ()
    labels: tuple[OddLabel, ...] = ()
    not_finite: NotFinite | None = None
    optimizers: tuple[OptimizerUse, ...] = ()
    failed_saves: tuple[FailedSave, ...] = ()
    shared: tuple[SharedFiles, ...] | None = None
    """None where there were no two lists of files to compare."""
    times: StepTimes | None = None
    memory: tuple[MemoryUse, ...] = ()
