"""What running the user's dataset showed."""

from typing import Literal

from preflight.model.fact import Fact

Ending = Literal["exception", "crash", "hang", "mismatch"]
"""`mismatch`: the samples of a batch collate one by one, but not together."""


class LoaderSample(Fact):
    index: str
    """As it is printed. A sampler's keys need not be numbers."""
    files: tuple[str, ...] = ()
    drawn: bool = True
    """False where the loader's sampler leaves the sample out."""
    detail: str = ""
    """What was observed in this one."""
    is_batch: bool = False
    """Whether `index` lists the several samples of a batch."""


class RemedyAttempt(Fact):
    remedy: str
    advice: str
    worked: bool
    workers: int | None = None
    """The num_workers that it set, if it set that."""


class LoaderFault(Fact, kw_only=True):
    """The failures that ended in the same way at the same place."""

    ending: Ending
    stage: str
    """sampler, start, init, load, collate or send."""
    samples: tuple[LoaderSample, ...]
    """The first ones. A failure before any sample has one with an empty index."""
    indices: str
    """All of them, as ranges."""
    count: int
    stack: tuple[str, ...] = ()
    """The innermost call last."""
    in_worker: bool = False
    fails_alone: bool | None = None
    """Whether it failed again without workers; None where that was not tried."""
    recurs: bool | None = None
    """Whether it failed again in unchanged workers."""
    attempts: tuple[RemedyAttempt, ...] = ()
    unpicklable: str | None = None
    known_fix: str | None = None
    """From the table of symptoms, where that knows the error."""
    signal: str | None = None
    """The signal that ended the process, such as "SIGKILL"."""

    @property
    def cure(self) -> RemedyAttempt | None:
        return next((attempt for attempt in self.attempts if attempt.worked), None)


class SampleFlaw(Fact, kw_only=True):
    """The samples that have the same thing wrong in the same part."""

    kind: Literal[
        "nan", "inf", "label", "fraction", "constant", "constant-labelled", "saturated", "cuda", "layout", "dtype"
    ]
    """`layout` differs from most samples and does not collate with them; `dtype` differs, and does."""
    part: str
    samples: tuple[LoaderSample, ...]
    indices: str
    count: int


class Usage(Fact):
    samples: int
    memory: int | None
    descriptors: int | None


class LoaderRun(Fact, kw_only=True):
    dataset: str
    """The name of its class."""
    is_loader: bool
    """False for a bare dataset, whose workers and collate function are assumed."""
    title: str = ""
    """Where the script makes it, for a loader that the user has not named."""
    length: int | None = None
    visited: int = 0
    loaded: int = 0
    workers: int = 0
    start_method: str = "fork"
    batch_size: int = 1
    batched: bool = True
    drop_last: bool = False
    timeout: float = 0.0
    classes: tuple[int, ...] | None = None
    labelled: bool = False
    masked: bool = False
    """Whether a label is an image itself."""
    label_values: tuple[float, ...] = ()
    """The lowest ones."""
    pictures: int = 0
    """The most images that one sample holds, apart from labels."""
    faults: tuple[LoaderFault, ...] = ()
    flaws: tuple[SampleFlaw, ...] = ()
    usage: tuple[Usage, ...] = ()
    """Of the process that loaded most samples, at its lowest memory in each fifth of its life."""
    pickled: bool = False
    """Whether pickling was tried."""
    unpicklable: str | None = None
    training_line: int | None = None
    """Where the script begins to train with no main guard."""
    rates: dict[int, float] | None = None
    """Samples a second by the number of workers; None unless they were asked for."""
    untuned: str | None = None
    """Why the rates could not be measured."""
