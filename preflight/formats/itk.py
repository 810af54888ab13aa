"""What SimpleITK makes of a header."""

import re
from pathlib import Path

from preflight.model.geometry import Geometry
from preflight.model.volume import Reading

LIBRARY = "SimpleITK"


def itk_reading(path: Path, image_io: str = "") -> Reading:
    """`image_io` names one of ITK's readers, instead of the one that the file's name and start select."""
    import SimpleITK

    try:
        str(path).encode()
    except UnicodeEncodeError:  # the bindings would abort the process
        return Reading(LIBRARY, refusal="it cannot open a path that is not UTF-8")
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(image_io)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        return Reading(LIBRARY, refusal=itk_refusal(error, path))
    return Reading(LIBRARY, _geometry(reader.GetSpacing(), reader.GetOrigin(), reader.GetDirection()))


def itk_refusal(error: Exception, path: Path) -> str:
    """ITK's reason, without its source lines, addresses and the dataset's place on this machine."""
    reason = re.split(r"(?:ITK |sitk::|itk::)ERROR: ", str(error))[-1]
    reason = re.split(r"\[nrrd\] \w+: ", reason)[-1]
    reason = re.sub(r"\w+ ?\(0x[0-9a-fA-F]+\): ", "", reason).replace(str(path), path.name)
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
