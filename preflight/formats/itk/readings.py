"""What SimpleITK makes of a header, and a header of one of ITK's own formats as a Volume."""

import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from preflight.formats.refusals import check_decoded_size
from preflight.model.geometry import Geometry
from preflight.model.volume import Reading, Volume

LIBRARY = "SimpleITK"
_RANKS = range(2, 6)
_NOT_OPENED = re.compile(r"Unable to open|fopen\(|does not exist|ImageIO reader")


def is_portable(path: Path) -> bool:
    """Whether SimpleITK surely opens a file under this path."""
    name = str(path)
    return name.isascii() or (sys.platform != "win32" and _is_utf8(name))


def _is_utf8(name: str) -> bool:
    return name.encode(errors="ignore").decode() == name


def itk_reading(path: Path, image_io: str = "") -> Reading:
    """`image_io` names one of ITK's readers, instead of the one that the file's name and start select."""
    import SimpleITK

    if not _is_utf8(str(path)):  # the bindings would abort the process
        return Reading(LIBRARY, refusal="it cannot open a path that is not UTF-8")
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(image_io)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        if not is_portable(path) and _NOT_OPENED.search(str(error)):
            return Reading(LIBRARY, refusal="on Windows it cannot open a path that is not ASCII")
        return Reading(LIBRARY, refusal=itk_refusal(error, path))
    return Reading(LIBRARY, _geometry(reader.GetSpacing(), reader.GetOrigin(), reader.GetDirection()))


def itk_refusal(error: Exception, path: Path) -> str:
    """ITK's reason, without its source lines, addresses and the dataset's place on this machine."""
    reason = re.split(r"(?:ITK |sitk::|itk::)ERROR: ", str(error))[-1]
    reason = re.split(r"\[nrrd\] \w+: ", reason)[-1]
    reason = re.sub(r"\w+ ?\((?:0x)?[0-9a-fA-F]+\): ", "", reason).replace(str(path), path.name)
    return " ".join(reason.split())[:300]


def _geometry(spacing: tuple[float, ...], origin: tuple[float, ...], direction: tuple[float, ...]) -> Geometry:
    rank = len(spacing)

    def cosine(row: int, column: int) -> float:
        return direction[row * rank + column] if max(row, column) < rank else float(row == column)

    # ITK's world is LPS, and reading the voxels turns a negative spacing into a reversed axis.
    di, dj, dk = sizes = (*spacing, 1.0, 1.0)[:3]
    signs = [-1 if size < 0 else 1 for size in sizes]
    i, j, k = ((-s * cosine(0, n), -s * cosine(1, n), s * cosine(2, n)) for n, s in enumerate(signs))
    x, y, z = (*origin, 0.0, 0.0)[:3]
    return Geometry((abs(di), abs(dj), abs(dk)), (-x, -y, z), (i, j, k))


def itk_volume(sizes: tuple[int, ...], dtype: "np.dtype[Any]", components: Sequence[int] = ()) -> Volume:
    """`components` are the axes that the header calls no axes of space; without any, all after the third are."""
    check_decoded_size(sizes, dtype.itemsize)
    channels = components or range(3, len(sizes))
    axis = channels[0] if channels else None
    if axis is not None:
        end = next(end for end in range(axis, len(sizes) + 1) if end not in channels)
        sizes = (*sizes[:axis], math.prod(sizes[axis:end]), *sizes[end:])
    return Volume(
        shape=sizes, dtype=dtype.name, first_axis_fastest=True, big_endian=dtype.str[0] == ">", channel_axis=axis
    )


def located(volume: Volume, path: Path, image_io: str, rank: int, late_refusal: str | None = None) -> Volume:
    """The volume with SimpleITK's geometry, and its refusal if there is one.

    SimpleITK accepts some headers and then fails on the voxels. Reading those would cost their whole size in memory,
    so the causes are known here instead: `late_refusal` is one that lies in the format.
    """
    reading = itk_reading(path)
    geometry, refusal = reading.geometry, reading.refusal
    if refusal and "ImageIO reader" in refusal and not path.suffix.islower():
        refusal = f"it knows the ending {path.suffix.lower()} only in lower case"
        geometry = itk_reading(path, image_io).geometry
    if geometry and not refusal:
        refusal = late_refusal or _impossible_image(geometry, rank)
    readings = (replace(reading, geometry=None, refusal=refusal),) if refusal else ()
    return replace(volume, geometry=geometry, readings=readings)


def _impossible_image(geometry: Geometry, rank: int) -> str | None:
    if rank not in _RANKS:
        return f"it reads images of {_RANKS[0]} to {_RANKS[-1]} dimensions, not of {rank}"
    if 0 in geometry.spacing:
        return "a spacing of 0 is not supported"
    with np.errstate(all="ignore"):
        if rank <= 3 and np.linalg.det(np.array(geometry.axes)) == 0:
            return "the determinant of the direction matrix is 0"
    return None
