"""What the user says about an arrangement that preflight cannot recognise."""

import re
from typing import Literal

import msgspec

from preflight.model.errors import UsageError, did_you_mean

_DTYPES = ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_MOST_CLASSES = 65_536


class DatasetSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    layout: str | None = None
    """The layout to take, instead of the one that fits best."""
    images: str | tuple[str, ...] = ()
    """A pattern for each channel, such as "scans/{case}_t1.nii.gz"."""
    labels: str | tuple[str, ...] = ()
    """A pattern for the label map, or one for each structure's mask."""
    image_key: str | tuple[str, ...] = ()
    """The key of each channel in HDF5 and .npz files, or its column in a table of paths."""
    label_key: str | None = None
    classes: int | tuple[int, ...] | dict[str, int] | None = None
    """The number of classes with the background, their values, or a value for each name."""
    label_kind: Literal["classes", "instances", "soft", "classification", "none"] | None = None
    splits: str | tuple[str, ...] = ()
    """Files that list the cases of a split, instead of those that are found."""
    patient: str | None = None
    """A regular expression that finds the patient in a case's id: its first group, or else the whole match."""
    patient_column: str | None = None
    """A table's column, by its header or its number from 1, instead of the one that is found."""
    split_column: str | None = None
    class_column: str | None = None
    series: str | tuple[str, ...] = ()
    """For each channel, the modality of the DICOM series to take, or words of its description or folder."""
    structures: str | tuple[str, ...] | dict[str, str | tuple[str, ...]] = ()
    """The DICOM structures that make each class: "tumour=GTV*,Lesion", or a table of the same."""
    base_dir: str | None = None
    """The folder from which a datalist's paths start, instead of its own."""
    shape: tuple[int | Literal["*"], ...] | None = None
    rank: int | None = None
    dtype: str | None = None
    patch_size: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.labels and not self.images:
            raise UsageError("a pattern for labels needs one for images too")
        if self.images and self.layout not in (None, "patterns"):
            raise UsageError(f"patterns for images are a layout of their own; leave out the layout {self.layout!r}")
        if self.patient is not None:
            try:
                re.compile(self.patient)
            except (re.error, OverflowError, RecursionError) as error:
                raise UsageError(f"the patient pattern {self.patient!r} is no regular expression: {error}") from None
        if self.dtype is not None and self.dtype not in _DTYPES:
            raise UsageError(f"there is no dtype {self.dtype!r}.{did_you_mean(self.dtype, _DTYPES)}")
        if isinstance(self.classes, int) and not 2 <= self.classes <= _MOST_CLASSES:
            raise UsageError(f"the number of classes counts the background and must be 2 to {_MOST_CLASSES:,}")
        for name, sizes in (("shape", self.shape), ("patch size", self.patch_size), ("rank", (self.rank,))):
            if any(isinstance(size, int) and size < 1 for size in sizes or ()):
                raise UsageError(f"the {name} must be positive")

    @property
    def class_names(self) -> dict[int, str] | None:
        """The name of each value. The background need not be given."""
        if not self.classes:
            return None
        if isinstance(self.classes, dict):
            named = {value: name for name, value in self.classes.items()}
        else:
            values = range(self.classes) if isinstance(self.classes, int) else self.classes
            named = {value: f"class {value}" for value in values if value}
        return dict(sorted({0: "background", **named}.items()))

    @property
    def image_classes(self) -> dict[int, str]:
        """The classes of whole images have no background, so 0 is one only where it is given."""
        given = self.classes.values() if isinstance(self.classes, dict) else self.classes or ()
        return {
            value: name for value, name in (self.class_names or {}).items() if isinstance(given, int) or value in given
        }


def several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """A setting that takes one text or a list, as a list."""
    return (value,) if isinstance(value, str) else value
