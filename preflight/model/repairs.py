"""Fixes that `preflight fix` can make. A check describes one, and never makes it.

A repair applies to the first file of its finding, unless `of` names another. `str(repair)` says what it does.
"""

import json
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from preflight.model import shell
from preflight.model.fact import Fact
from preflight.model.file import DataFile
from preflight.model.lists import shown
from preflight.model.volume import Volume

Level = Literal["safe", "judged"]
_Self = TypeVar("_Self", bound="Repair")

_MOST_CHARACTERS = 2000


def _tag(name: str) -> str:
    return "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in name)[1:]


class Repair(Fact, kw_only=True, tag_field="action", tag=_tag):
    """What all repairs have."""

    path: str = ""
    key: str | None = None
    level: Level = "judged"
    """Safe where there is one right answer and nothing is lost. A judged repair is made only with --accept."""

    def of(self: _Self, subject: Volume | DataFile | str) -> _Self:
        """The same repair, for this array or file."""
        path = subject if isinstance(subject, str) else subject.path
        return replace(self, path=path, key=subject.key if isinstance(subject, Volume) else None)


class ArrayRepair(Repair):
    """It rewrites an array. Axes are numbered as in `Volume.shape`."""


class DocumentRepair(Repair):
    """It rewrites a manifest, a list or a sidecar."""


class Rename(Repair):
    """Move a file, and correct the lists that name it."""

    to: str

    def __str__(self) -> str:
        return f"Rename it: {shell.move(self.path, self.to)}"


class RenameKey(Repair):
    """Move the array `key` within its container."""

    to: str

    def __str__(self) -> str:
        return f"Rename {self.key!r} to {self.to!r}."


class Remove(Repair):
    """Leave out a file, or with a key one array of it."""

    def __str__(self) -> str:
        return "Delete it."


class Recompress(Repair):
    """Gzip a file once if its name ends in .gz, and otherwise not at all."""

    def __str__(self) -> str:
        return "Store it gzipped exactly once." if self.path.lower().endswith(".gz") else "Decompress it."


class DropCase(Repair):
    """Leave out the files of a case, and its entries in every list."""

    case: str

    def __str__(self) -> str:
        return f"Leave out the case {self.case}."


class Exchange(Repair):
    """Give two files with one ending, or two arrays of one container, each other's place."""

    other: str
    other_key: str | None = None

    def __str__(self) -> str:
        return f"Exchange it with {self.other if self.other_key is None else repr(self.other_key)}."


class Convert(ArrayRepair):
    """Save it in the format that the new name asks for."""

    to: str

    def __str__(self) -> str:
        return f"Convert it to {self.to}; renaming alone does not change the format."


class Resave(ArrayRepair):
    """Save the values as preflight reads them, in the format that the name says and with nothing after them."""

    def __str__(self) -> str:
        return "Save it again, with the values that preflight reads."


class SplitChannels(ArrayRepair):
    """Save each channel as a file of its own."""

    to: tuple[str, ...]

    def __str__(self) -> str:
        return f"Split it into one 3D file for each channel: {shown(path.rpartition('/')[2] for path in self.to)}."


class Reorient(ArrayRepair):
    """Store the axes in another order and direction. Every voxel keeps its place in the world."""

    orientation: str

    def __str__(self) -> str:
        return f"Reorient it to {self.orientation}, as sitk.DICOMOrient(image, '{self.orientation}') does."


class Turn(ArrayRepair):
    """Transpose the array to `order`, then reverse the axes `flip`. The header stays."""

    order: tuple[int, ...] = ()
    flip: tuple[int, ...] = ()

    def __str__(self) -> str:
        code = f"array.transpose{self.order}" if self.order else "array"
        if self.flip:
            code = f"np.flip({code}, {self.flip if self.flip[1:] else self.flip[0]})"
        return f"Save {code} under the same header."


class CopyHeader(ArrayRepair):
    """Take the spacing, origin and direction of another file. The voxels stay."""

    source: str

    def __str__(self) -> str:
        return "Copy its partner's header to it (CopyInformation in SimpleITK); the voxels stay as they are."


class Resample(ArrayRepair):
    """Bring it onto the grid of another file, going by both headers."""

    source: str
    interpolation: Literal["nearest", "linear"] = "nearest"

    def __str__(self) -> str:
        how = "nearest-neighbour" if self.interpolation == "nearest" else "linear"
        return f"Resample it to its image's grid with {how} interpolation."


class ScaleSpacing(ArrayRepair):
    """Multiply the spacing, and with `origin` the origin too. The unit becomes millimetres."""

    factor: float
    origin: bool = True

    def __str__(self) -> str:
        if self.factor == 1:
            return "State its spacing in mm; the numbers stay."
        verb, factor = ("Multiply", self.factor) if self.factor > 1 else ("Divide", 1 / self.factor)
        return f"{verb} the spacing by {factor:g}, and state it in mm."


class UnifyHeader(ArrayRepair):
    """Write one placement to both the qform and the sform of a NIfTI header, at right angles."""

    keep: Literal["sform", "qform", "pixdim"]
    """With "pixdim": the sform's origin and direction, and pixdim's spacing."""

    def __str__(self) -> str:
        kept = "the sform, scaled to the spacing in pixdim," if self.keep == "pixdim" else f"the {self.keep}"
        return f"Write {kept} to both forms, as nibabel's set_qform(m, 1) and set_sform(m, 1) do."


class MapValues(ArrayRepair):
    """Replace values, all at once, so that two can change places."""

    mapping: tuple[tuple[int, int], ...]
    """Pairs of the old value and the new."""

    def __str__(self) -> str:
        return f"Map {shown((f'{old} to {new}' for old, new in self.mapping), 40)}."


class Round(ArrayRepair):
    """Round to whole numbers, and store them without a header's scaling."""

    within: float = 0.5
    """It is refused where a value lies farther from a whole number."""

    def __str__(self) -> str:
        return "Save np.rint(array), with a slope of 1 in the header."


class Rescale(ArrayRepair):
    """Multiply the values and add to them, then clip them to `limits`."""

    factor: float = 1.0
    offset: float = 0.0
    limits: tuple[float, float] | None = None

    def __str__(self) -> str:
        steps = []
        if self.factor != 1:
            steps.append(f"multiply by {self.factor:g}" if abs(self.factor) > 1 else f"divide by {1 / self.factor:g}")
        if self.offset:
            steps.append(f"{'add' if self.offset > 0 else 'subtract'} {abs(self.offset):g}")
        if self.limits:
            steps.append(f"clip it to {self.limits[0]:g}..{self.limits[1]:g}")
        return f"{', then '.join(steps).capitalize()}."


class Threshold(ArrayRepair):
    """Make the values from `at` upwards 1, and the others 0."""

    at: float

    def __str__(self) -> str:
        return f"Threshold at {self.at:g}: save array >= {self.at:g} as 0 and 1."


class FillNonFinite(ArrayRepair):
    """Replace NaN and Inf."""

    value: float = 0.0

    def __str__(self) -> str:
        return f"Replace NaN and Inf with {self.value:g}, as np.nan_to_num does with nan, posinf and neginf set to it."


class Cast(ArrayRepair):
    """Store it in another type, little-endian. It is refused where the values do not fit."""

    dtype: str

    def __str__(self) -> str:
        return f"Save it as array.astype('{self.dtype}'), in little-endian byte order."


class PickChannels(ArrayRepair):
    """Keep these channels, in this order. One alone gives a plain array, and of a palette picture its indices."""

    channels: tuple[int, ...]

    def __str__(self) -> str:
        if len(self.channels) == 1:
            return f"Save channel {self.channels[0]} alone, as a grey image."
        return f"Save it with the channels {', '.join(map(str, self.channels))}, in that order."


class MergeLayers(ArrayRepair):
    """Make one label map of binary layers. It is refused where two of them overlap."""

    values: tuple[int, ...]
    """The class of each layer."""

    def __str__(self) -> str:
        return f"Merge the layers into one label map, as the classes {shown(map(str, self.values))}."


class Reencode(DocumentRepair):
    """Save it as UTF-8 without a byte order mark. With `tidy`, also without blank lines and stray spaces."""

    tidy: bool = False

    def __str__(self) -> str:
        if self.tidy:
            return "Keep one name a line, with no blank line and no space around it."
        return "Save it as UTF-8 without a BOM."


class SetEntries(DocumentRepair):
    """Set keys at the top of a JSON or YAML file. None removes a key."""

    entries: dict[str, Any]

    def __str__(self) -> str:
        kept = {key: value for key, value in self.entries.items() if value is not None}
        text = json.dumps(kept, ensure_ascii=False, default=str)[1:-1]
        written = f"Write {text[:_MOST_CHARACTERS]}{' ...' * (len(text) > _MOST_CHARACTERS)}." if kept else ""
        removed = [f'Remove "{key}".' for key in self.entries if key not in kept]
        return " ".join([written, *removed]).strip()


class RenumberClasses(DocumentRepair):
    """Give the declared classes and regions new values. Their names stay with them."""

    mapping: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return f"Declare {shown((f'{new} instead of {old}' for old, new in self.mapping), 40)}."


class ReplaceEntry(DocumentRepair):
    """Correct an entry of a list or manifest. Without `new`, remove its line or item."""

    old: str
    new: str | None = None

    def __str__(self) -> str:
        return f"Remove the entry {self.old}." if self.new is None else f"Write {self.new} instead of {self.old}."


class Unlist(DocumentRepair):
    """Take cases out of one split. With `repeats`, the first entry of each stays."""

    cases: tuple[str, ...]
    split: str
    """The `name` of the Split."""
    repeats: bool = False

    def __str__(self) -> str:
        return f"Remove {'the repeats of ' * self.repeats}{shown(self.cases, 3)} from {self.split}."


class MoveCases(DocumentRepair):
    """List cases in every split that holds the case `beside`, and in no other."""

    cases: tuple[str, ...]
    beside: str

    def __str__(self) -> str:
        return f"Move {shown(self.cases, 3)} to the side of {self.beside}, in every split."


AnyRepair = (
    Rename | Remove | Recompress | DropCase | Exchange | Convert | SplitChannels | Reorient | Turn | CopyHeader
    | Resample | ScaleSpacing | UnifyHeader | MapValues | Round | Rescale | Threshold | FillNonFinite | Cast
    | PickChannels | MergeLayers | Reencode | SetEntries | RenumberClasses | ReplaceEntry | Unlist | MoveCases
    | RenameKey | Resave
)  # fmt: skip
