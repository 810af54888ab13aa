"""What `preflight nnunet predict` gathers. Sizes are in bytes, and axes in nnU-Net's order: (z, y, x)."""

from preflight.model.fact import Fact
from preflight.model.nnunet.commands import Checkpoint

Span = tuple[float, float]


class Trained(Fact, kw_only=True):
    """The data that a model was trained on, from its plans and its fingerprint."""

    windows: dict[int, Span] = {}
    """The usual foreground values of each channel whose normalisation does not adapt to the image."""
    spacings: tuple[Span, ...] = ()
    """The least and the most along each axis."""
    lengths: tuple[Span, ...] = ()
    """Likewise, of the cropped cases, in the units of the spacing."""


class InputCase(Fact, kw_only=True):
    id: str
    image: str
    spacing: tuple[float, ...]
    lengths: tuple[float, ...]
    shape: tuple[int, ...]
    """After cropping and resampling."""
    scores: int
    """The memory of the network's output for the whole case."""
    export: int
    """The memory of the worker that turns that into a label."""


class NnunetPrediction(Fact, kw_only=True):
    """A call of nnUNetv2_predict."""

    model: str
    """The folder that -d, -tr, -p and -c name."""
    other_models: tuple[str, ...] | None = None
    """Where it does not exist: the flags that name each of the dataset's models."""
    faulty_documents: dict[str, str] = {}
    checkpoints: tuple[Checkpoint, ...] = ()
    """One for each fold that is asked for."""
    saved: dict[str, tuple[str, ...]] = {}
    """The names of the checkpoints of each fold that has any."""
    loads_checkpoints: bool = True
    """The installed torch lets the installed nnU-Net load them."""
    ending: str | None = None
    trained: Trained | None = None
    cases: tuple[InputCase, ...] = ()
    """The one that takes the most memory first."""
    previous_stage: str | None = None
    previous_folder: str | None = None
    """-prev_stage_predictions."""
    lacking_previous: tuple[str, ...] = ()
    """The cases that have no file there."""
    output: str = ""
    overwritten: tuple[str, ...] = ()
    """The files in the output folder that this call would replace."""
    exports: int = 3
    """-nps."""
    memory: int | None = None
