"""Files arranged into cases and splits."""

from typing import Literal

from preflight.model.fact import Fact
from preflight.model.file import DataFile
from preflight.model.manifest import Declaration, Flaw, Gap, LeftOut, Stray, Unmatched
from preflight.model.nnunet.preprocessed import Preprocessed
from preflight.model.profile import Profile
from preflight.model.volume import Volume

LabelKind = Literal["classes", "instances", "soft", "classification"]


class Reader(Fact):
    """How the trainer will open the files."""

    name: str
    """The trainer's own name for it, such as "SimpleITKIO"."""
    library: str
    """ "SimpleITK", "nibabel", "h5py", "numpy", "skimage" or "tifffile"."""
    reorients: bool = False
    """It brings every file to one orientation, so the order of storage does not matter."""
    misfits: dict[str, str] = {}
    """By file, why it cannot take the format or the axes: "reads only NIfTI"."""
    alternative: str | None = None
    """Where there are misfits, another of the trainer's readers that takes every file."""


class Category(Fact, kw_only=True):
    """The class of a whole image, from a table, a datalist or the name of its folder."""

    names: tuple[str, ...]
    """One, or any number where an image may have several. A whole number is written without decimals."""
    source: str
    line: int | None = None
    missing: str | None = None
    """What stands in place of a class, for a message: "an empty cell", "nan"."""
    disagreeing: tuple[int, ...] = ()
    """The lines of the rows that name the image, where they give it different classes."""
    certain: bool = True
    """False where preflight chose the table or the column."""


class Case(Fact, kw_only=True):
    """One training sample. It holds only the volumes that could be read: an unreadable file has its own finding."""

    id: str
    images: tuple[Volume, ...] = ()
    """In channel order, each with its channel's `name` where the layout knows one."""
    labels: tuple[Volume, ...] = ()
    """The training target: one label map, or one named mask for each structure."""
    helpers: tuple[Volume, ...] = ()
    """Masks that are not the training target. Findings about them alone are warnings at most."""
    helper_files: tuple[str, ...] = ()
    """The files that hold only such masks, readable or not."""
    files: tuple[str, ...] = ()
    """Every file of the case that exists, readable or not."""
    complete: bool = True
    """No image or label is missing or unreadable."""
    test: bool = False
    """Held out for inference, so training never opens it and it needs no label."""
    patient: str | None = None
    scan: str | None = None
    """Shared by the 2D slices of one scan, and by that scan's own volume."""
    class_labels: Volume | None = None
    """For samples that are stacked along the first axis and classified: an array with a row for each."""
    category: Category | None = None
    instances: dict[int, int] | None = None
    """The class of each instance id, where a sidecar declares them."""
    sidecar_spacings: dict[str, tuple[float, ...] | None] = {}
    """For each file whose spacing a sidecar must give, that spacing in array order; None where it gives none."""

    @property
    def label(self) -> Volume | None:
        """The label map, where there is exactly one."""
        return self.labels[0] if len(self.labels) == 1 else None


class Split(Fact, kw_only=True):
    """One list of cases. Two splits of the same `fold` and different `role` must not share a case."""

    name: str
    source: str
    """The file that declares it."""
    role: Literal["train", "val", "test", "other"]
    """ "other" is a union or anything else that may overlap."""
    fold: str = ""
    cases: tuple[str, ...] = ()
    """The ids of the cases that it names and that exist."""
    repeated: tuple[str, ...] = ()
    """The entries that it holds more than once."""


class CaseChange(Fact):
    kind: Literal["added", "removed", "renamed", "files", "voxels", "header"]
    case: str
    path: str = ""
    detail: str = ""


class Reference(Fact, kw_only=True):
    """The trusted dataset that a scan is compared with."""

    name: str
    profile: Profile | None = None
    """None for a report of an earlier release."""
    cases: tuple[Case, ...] = ()
    """Those of the profile, in its order. Their statistics have no grid of samples."""
    patients: dict[str, str] = {}
    """For each case of the scanned dataset, its patient in the form that the trusted cases have."""
    changes: tuple[CaseChange, ...] | None = None
    """None unless it is this dataset at an earlier time."""


class Dataset(Fact, kw_only=True, gc=True, weakref=True):
    """Everything known about the data."""

    root: str
    """The absolute folder to which every other path is relative."""
    name: str
    layout: str
    """Its id, such as "nnunet"."""
    title: str
    """The layout as a person would say it, such as "nnU-Net v2"."""
    trainer: Literal["nnunet", "nnunet-v1", "nndetection", "monai"] | None = None
    reader: Reader | None = None
    cases: tuple[Case, ...] = ()
    files: dict[str, DataFile] = {}
    """Every file that was opened, in a case or not. The engine fills this in."""
    unread: tuple[str, ...] = ()
    """Files in no format that preflight reads. The engine fills this in."""
    documents: tuple[str, ...] = ()
    """The manifests, lists and sidecars that the layout read."""
    channels: tuple[str, ...] = ()
    """The declared channel names, in order."""
    label_kind: LabelKind = "classes"
    classes: dict[int, str] | None = None
    """Every declared label value with its name, background and the ignore label included; regions are expanded."""
    classes_source: str | None = None
    """Where they are declared, such as "dataset.json"."""
    ignore_label: int | None = None
    splits: tuple[Split, ...] = ()
    certain: bool = True
    """False where roles were guessed. Findings of case checks are then warnings at most."""
    inferred: tuple[str, ...] = ()
    """What the layout took for granted, for the report: "label key: mask"."""
    declaration: Declaration | None = None
    preprocessed: Preprocessed | None = None
    """What nnU-Net's preprocessed folder holds beside its cases."""
    reference: Reference | None = None
    """What --against names."""
    gaps: tuple[Gap, ...] = ()
    strays: tuple[Stray, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    """All that is in no case. The engine adds the files and keys for which the layout gives no reason."""
    unmatched: tuple[Unmatched, ...] = ()
    foreign: dict[str, tuple[str, ...]] = {}
    """Files that hold data in a format that preflight does not read, by the format's name."""
    annotations: dict[str, tuple[str, ...]] = {}
    """Files of boxes or outlines, which preflight recognises and does not check, by the format's name."""
    patients_known: bool = False
    """The patients come from the user's pattern or a standard, not from a guess at the names."""
    series_chosen: bool = False
    """The user said which DICOM series to take."""
    excludes_files: bool = False
    """The user left out files that a count in the manifest takes in."""
    unlabelled: bool = False
    """The dataset is meant to have no label maps."""
    expected_shape: tuple[int | None, ...] | None = None
    """What the user expects of every image's spatial shape; None for an axis of any length."""
    expected_rank: int | None = None
    """The number of spatial axes that the user expects."""
    expected_dtype: str | None = None
    """NumPy's name for the type that the user expects of images."""
    patch_size: tuple[int, ...] | None = None
    """The crop that the user's loader takes, in the order of `Volume.spatial_shape`."""
