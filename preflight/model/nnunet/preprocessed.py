"""What an nnU-Net preprocessed folder holds beside its arrays."""

from typing import Literal

from preflight.model.fact import Fact

DEFAULT_PLANS = {
    "ExperimentPlanner": "nnUNetPlans",
    "ResEncUNetPlanner": "nnUNetResEncUNetPlans",
    **{f"nnUNetPlannerResEnc{size}": f"nnUNetResEncUNet{size}Plans" for size in ("M", "L", "XL")},
}
"""nnU-Net's own planners, and the names that they give their plans."""


class Installed(Fact, kw_only=True):
    """What the installed nnU-Net does, where releases and forks differ. The defaults are those of the newest."""

    folders: dict[str, str] | None = None
    """Those of its three that it has, by the name of the variable."""
    workers: int | None = None
    """The data augmentation processes that it would start; None where nnUNet_n_proc_DA is not a number."""
    readers: dict[str, tuple[str, ...]] | None = None
    """Each with the endings for which it is chosen unasked. Only asked before planning."""
    reads_b2nd: bool = True
    """From release 2.6, which tells a folder's format from the endings in it, and needs every next stage."""
    loads_checkpoints: bool = True
    """False for a release before 2.5 under a torch from 2.6, which refuses its checkpoints in prediction."""
    planner_needs_workers: bool = True
    compares_splits: bool = True
    """The planner stops where the raw dataset's splits differ from the preprocessed ones."""


class Planned(Fact, kw_only=True):
    """One plans file."""

    flags: str
    """Those under which nnU-Net would plan it again, such as "-pl nnUNetPlannerResEncM"."""
    stale: str | None = None
    """How its CT normalisation differs from the fingerprint's."""
    shared_with: str | None = None
    """Other plans that fit the fingerprint, and that write to one of its folders."""
    transferred: bool = False
    """It was made after the fingerprint with other statistics, as for pretraining."""


class Configuration(Fact, kw_only=True):
    """One configuration of a plans file, with what it inherits."""

    name: str
    plans: str
    """The file that declares it."""
    plans_name: str
    folder: str
    spacing: tuple[float, ...]
    patch: tuple[int, ...]
    batch_size: int
    transpose: tuple[int, ...]
    stock: bool
    """nnU-Net's own preprocessor and resampler make its data, so the shapes can be predicted."""
    previous_stage: str | None = None
    next_stages: tuple[str, ...] = ()


class StoredCase(Fact, kw_only=True):
    """One case in one configuration's folder."""

    id: str
    data: str
    """The file that training takes its channels from."""
    properties: str
    """Its .pkl file."""
    missing: tuple[str, ...] = ()
    """The files that training opens and that are not there."""
    absent: bool = False
    """None of them is."""
    shape: tuple[int, ...] | None = None
    """Without the channel axis; None unless the data and the segmentation were read and agree on it."""
    unplanned: bool = False
    """The plans and the fingerprint do not explain that shape."""
    outdated: tuple[str, ...] = ()
    """The unpacked .npy files that no longer hold what the .npz does."""


class Store(Fact, kw_only=True):
    """The folder of one configuration."""

    folder: str
    configuration: Configuration | None
    """None where no plans file names the folder."""
    cases: tuple[StoredCase, ...]
    strays: tuple[str, ...] = ()
    """Files whose ending keeps nnU-Net from telling the folder's format."""
    leftovers: tuple[str, ...] = ()
    """Files that nnU-Net never opens."""


class Change(Fact, array_like=True):
    """One way in which the raw dataset differs from what nnU-Net last made of it."""

    kind: Literal["certain", "fingerprint", "newer", "splits", "ground-truth"]
    """ "fingerprint" has been preprocessed since, with the old statistics; "newer" rests on file times alone.
    The last two are copies that nnU-Net does not renew."""
    path: str
    detail: str
    case: str | None = None


class Preprocessed(Fact, kw_only=True):
    """A dataset's folder under nnUNet_preprocessed, or one configuration's folder inside it."""

    name: str
    """The name of the dataset's folder."""
    base: str | None
    """The way to that folder, "" or "../"; None for a configuration's folder that was taken out of it."""
    planned_names: dict[str, str] = {}
    """The dataset that each plans file says it is for."""
    plans: dict[str, Planned] = {}
    """By file, whether or not the scan takes it in."""
    namesakes: tuple[str, ...] = ()
    """The folders of other datasets with the same id."""
    faulty_documents: dict[str, str] = {}
    """What is wrong with the plans and the fingerprint, by file."""
    faulty_configurations: dict[str, str] = {}
    """What is wrong with a configuration, by "file:name"."""
    configurations: tuple[Configuration, ...] = ()
    stores: tuple[Store, ...] = ()
    only_planned: bool = False
    """No configuration has a folder, whether or not the scan takes it in."""
    missing_ground_truth: dict[str, str] = {}
    """The file that each case lacks in gt_segmentations."""
    folds: int | None = None
    """None where there is no splits_final.json."""
    fingerprinted: int | None = None
    """The number of cases in the fingerprint."""
    raw: str | None = None
    """The raw dataset's folder, where it was found."""
    changes: tuple[Change, ...] = ()
    installed: Installed | None = None
    """The nnU-Net that is about to train on it."""
