"""What `preflight nnunet plan` and `preflight nnunet train` gather. Sizes are in bytes."""

from typing import Literal

from preflight.model.fact import Fact
from preflight.model.nnunet.preprocessed import Change, Configuration, Installed


class NnunetSetup(Fact, kw_only=True):
    """nnU-Net's three folders, as one command needs them."""

    variables: dict[str, str | None]
    source: str
    """The variable that names where the command reads."""
    destination: str
    """The variable that names where it writes; "" for prediction, which is told by -o."""
    not_folders: tuple[str, ...] = ()
    """The variables that are set, to something that is not a folder."""
    quoted: dict[str, str] = {}
    """nnU-Net's variables whose value has quotes around it, as written."""
    ignored: dict[str, str] = {}
    """The variables that the installed nnU-Net does not follow, with what they say; "" where they are not set."""
    namesakes: tuple[str, ...] = ()
    """Every folder that has the dataset's id, where they differ in name."""
    output: str | None = None
    """The folder that the command will fill, or the nearest one above it that exists."""
    write_error: str | None = None


class CaseForecast(Fact):
    case: str
    image: str
    """The file of its first channel."""
    shape: tuple[int, ...]
    """After cropping and resampling, as (z, y, x)."""
    growth: float
    """The voxels after resampling over those before."""
    memory: int
    """The most that a worker takes for it at once, in bytes."""


class Forecast(Fact, kw_only=True):
    """The preprocessing of one configuration."""

    configuration: str
    spacing: tuple[float, ...]
    """As (z, y, x); two values for 2d, which leaves the slice axis alone."""
    cases: tuple[CaseForecast, ...]
    """The one that takes the most memory first."""
    process_memory: int = 420_000_000
    """What each of nnU-Net's processes takes for itself once it has imported torch."""
    disk: int | None = None

    def memory(self, processes: int) -> int:
        """With the heaviest cases in work at the same time."""
        return (processes + 1) * self.process_memory + sum(case.memory for case in self.cases[:processes])


class NnunetPlanning(Fact, kw_only=True):
    """One dataset in a call of nnUNetv2_plan_and_preprocess."""

    forecasts: tuple[Forecast, ...] = ()
    processes: dict[str, int] = {}
    """-np, by configuration."""
    stock: bool = True
    """The planner and the preprocessor are known to resample as the forecasts assume."""
    memory: int | None = None
    swap: int = 0
    disk: int | None = None
    """What is free, or will be once nnU-Net has deleted the folders that it writes anew."""
    reuses_fingerprint: bool = False
    changes: tuple[Change, ...] = ()
    """Since that fingerprint was made."""
    installed: Installed | None = None
    runs_planner: bool = True
    """False where the hook runs in a command that only makes the fingerprint."""
    other_splits: str | None = None
    """The preprocessed splits_final.json, where it differs from the raw dataset's."""
    other_plans: tuple[str, ...] = ()
    """The plans files in the destination that this call does not write."""


class Checkpoint(Fact, kw_only=True):
    path: str
    size: int | None = None
    """None where it does not exist."""
    damage: str | None = None
    verified: bool = False
    """Its checksums were there to be compared."""
    keys: tuple[str, ...] | None = None


class Run(Fact, kw_only=True):
    """The folder that a training writes to."""

    folder: str
    mode: Literal["fresh", "continue", "validate", "pretrained"]
    saves: bool = True
    existing: tuple[str, ...] = ()
    """The names of its checkpoints."""
    loaded: tuple[Checkpoint, ...] = ()
    sound: tuple[str, ...] = ()
    """Where one of those cannot be loaded: the checkpoints beside it that can."""
    replanned: tuple[str, ...] = ()
    """The settings that differ from the plans that it was started with."""
    free_disk: int | None = None


class PreviousStage(Fact, kw_only=True):
    """The predictions that a cascade takes as input."""

    folder: str
    cases: int
    missing: tuple[str, ...] = ()
    faulty: dict[str, str] = {}
    """What is wrong, by file."""


class Loading(Fact, kw_only=True):
    """nnU-Net's data augmentation, against this machine."""

    workers: int | None
    """For each GPU; None where nnUNet_n_proc_DA is not a number."""
    cpus: float
    memory: int | None = None
    shm_free: int | None = None


class Rehearsal(Fact, kw_only=True):
    outcome: Literal["passed", "failed", "late", "unfit"]
    """ "unfit": preflight's own probe does not work with this nnU-Net."""
    step: str = "starting"
    """The last one that it began."""
    error: str | None = None
    signal: str | None = None
    """The signal that ended its process, such as "SIGKILL"."""
    seconds: float = 0.0
    loss: str | None = None
    """As text, since JSON has no NaN."""
    compiled: bool = False
    gpus: int | None = None
    free_memory: int | None = None
    peak_memory: int | None = None
    remedy: str | None = None
    """The setting under which a second rehearsal passed."""


class NnunetTraining(Fact, kw_only=True):
    """A call of nnUNetv2_train. What is None was not looked at."""

    dataset: str
    configuration_name: str
    fold: int | None
    """None for "all"."""
    trainer: str = "nnUNetTrainer"
    plans: str = "nnUNetPlans.json"
    device: str = "cuda"
    gpus: int = 1
    configuration: Configuration | None = None
    """None where the plans do not have it."""
    unprepared_stages: tuple[str, ...] = ()
    """The next stages of a cascade that have not been preprocessed."""
    run: Run | None = None
    previous_stage: PreviousStage | None = None
    loading: Loading | None = None
    rehearsal: Rehearsal | None = None
    no_rehearsal: str = ""
    """The flag that ruled it out; empty where other checks failed first."""
