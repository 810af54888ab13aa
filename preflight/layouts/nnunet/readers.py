"""nnU-Net's readers: which one a dataset gets, and which arrays each one cannot take."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from preflight.model.dataset import Reader
from preflight.model.file import DataFile
from preflight.model.volume import Volume

_TIFF = (".tif", ".tiff")
_NIFTI = (".nii", ".nii.gz")
_COLOUR_CHANNELS = (3, 4)
# In the order in which nnU-Net tries them.
_READERS = (
    (Reader("NaturalImage2DIO", "skimage"), (".png", ".bmp", ".tif")),
    (Reader("SimpleITKIO", "SimpleITK"), (".nii.gz", ".nrrd", ".mha", ".gipl")),
    (Reader("Tiff3DIO", "tifffile"), _TIFF),
    (Reader("NibabelIO", "nibabel"), _NIFTI),
    (Reader("NibabelIOWithReorient", "nibabel", reorients=True), ()),
    (Reader("SimpleITKIOWithReorient", "SimpleITK", reorients=True), ()),
)


def choose_reader(entries: dict[str, Any], ending: str, first_image: DataFile | None) -> Reader | None:
    """The reader that dataset.json names, else the first that lists the ending and opens the first image."""
    for reader, _ in _READERS:
        if reader.name == entries.get("overwrite_image_reader_writer"):
            return reader
    listed = [reader for reader, endings in _READERS if ending.lower() in endings]
    volume = first_image.volume() if first_image else None
    return next((reader for reader in listed if volume is None or _opens(reader, volume)), next(iter(listed), None))


def with_misfits(reader: Reader, volumes: Iterable[Volume]) -> Reader:
    """Adds the files that are of a format or form that the reader does not take, and a reader that would."""
    volumes = list(volumes)
    misfits = {volume.path: reason for volume in volumes if (reason := _misfit(reader, volume))}
    if not misfits:
        return reader
    fitting = (other.name for other, _ in _READERS if not any(_misfit(other, volume) for volume in volumes))
    return replace(reader, misfits=misfits, alternative=next(fitting, None))


def _opens(reader: Reader, volume: Volume) -> bool:
    """Without an exception, though perhaps as something else."""
    if reader.library == "skimage":
        return len(volume.shape) == 2 or _passes_for_colour(volume)
    # SimpleITK aborts the process on such a path, so nnU-Net never gets to the next reader.
    refusal = volume.reading(reader.library).refusal
    return refusal is None or "not UTF-8" in refusal


def _passes_for_colour(volume: Volume) -> bool:
    return len(volume.shape) == 3 and volume.as_read_by("skimage").channel_count in _COLOUR_CHANNELS


def _misfit(reader: Reader, volume: Volume) -> str | None:
    """A clause after the reader's name. The axes of NIfTI files, and 4D files with a header, have other checks."""
    name, axes = volume.path.lower(), len(volume.shape)
    has_colour = volume.colour not in (None, "palette")
    if reader.library == "nibabel":
        return None if name.endswith((*_NIFTI, ".hdr", ".img", ".mgz")) else "reads only NIfTI"
    if reader.library == "tifffile" and not name.endswith(_TIFF):
        return "reads only TIFF"
    if reader.library == "skimage" and name.endswith((".gz", ".gipl")):
        return "reads only pictures"
    if volume.colour == "LA":
        return "cannot read grey with an alpha channel"
    if reader.library == "skimage":
        return None if axes == 2 or _passes_for_colour(volume) else f"reads only 2D pictures, not {axes} axes"
    if axes > 3 and name.endswith(_TIFF):
        return f"reads TIFF with at most 3 axes, not {axes}"
    if has_colour:
        return "takes the colours for a further axis of space"
    if reader.library == "SimpleITK" and name.endswith(".bmp"):
        return "reads a grey BMP as three colours"
    if axes == 2 and (reader.library == "tifffile" or reader.reorients):
        return "reads only 3D images, not 2D"
    return None
