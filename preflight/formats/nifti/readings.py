"""What nibabel and SimpleITK make of a NIfTI or Analyze header.

Loading them costs more than reading most files, and each opens the file several times. So they are asked only where
they could disagree or refuse; property tests compare the short cut with both.
"""

import logging
import warnings
from pathlib import Path

import msgspec

from preflight.formats.itk.readings import is_portable, itk_reading
from preflight.formats.nifti.header import ParsedHeader
from preflight.model.geometry import Geometry
from preflight.model.volume import Reading, Volume

_SAME_VOXELS = 5e-3
_RIGHT_ANGLE = 1e-5
_SAME_SPACING = 1e-5
_FARTHEST_ORIGIN = 1e6


def located(path: Path, header: ParsedHeader, *, is_plain: bool, whole_extensions: bool = True) -> Volume:
    """The header's volume with its geometry. `is_plain`: the name is lower case and true to the compression."""
    if is_plain and whole_extensions and is_portable(path) and (geometry := _undisputed(header)):
        return msgspec.structs.replace(header.volume, geometry=geometry)
    reading = nibabel_reading(path, is_nifti=bool(header.facts.version))
    if reading.refusal and not whole_extensions and "extension" not in reading.refusal:  # as before nibabel 5.5
        reading = Reading("nibabel", refusal=f"a header extension is damaged ({reading.refusal})")
    readings = (reading, itk_reading(path))
    candidates = (*(reading.geometry for reading in readings), header.facts.sform, header.facts.qform)
    return msgspec.structs.replace(header.volume, geometry=next(filter(None, candidates), None), readings=readings)


def nibabel_reading(path: Path, *, is_nifti: bool = False) -> Reading:
    """The spacing is that of `get_zooms`, which is what nnU-Net's nibabel readers use."""
    import nibabel

    logging.getLogger("nibabel.global").disabled = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            image = nibabel.load(path)
            placed = Geometry.from_affine(image.affine)
            if is_nifti and not isinstance(image, nibabel.Nifti1Pair):  # as after a read that failed
                return Reading("nibabel", refusal="it takes the NIfTI header for Analyze")
            di, dj, dk = (*map(float, image.header.get_zooms()[:3]), *placed.spacing[len(image.shape) :])[:3]
    except Exception as error:
        return Reading("nibabel", refusal=" ".join(str(error).replace(str(path), path.name).split())[:300])
    return Reading("nibabel", Geometry((di, dj, dk), placed.origin, placed.axes))


def _undisputed(header: ParsedHeader) -> Geometry | None:
    facts = header.facts
    placed = facts.sform or facts.qform
    if not header.ordinary or placed is None or not placed.shear < _RIGHT_ANGLE:
        return None
    if not all(abs(coordinate) < _FARTHEST_ORIGIN for coordinate in placed.origin):
        return None
    di, dj, dk = facts.pixdim
    if not all(abs(a - b) < _SAME_SPACING * b for a, b in zip(placed.spacing, facts.pixdim, strict=True)):
        return None
    if facts.qform and not placed.corner_shift(facts.qform, facts.dims) < _SAME_VOXELS:
        return None
    return Geometry((di, dj, dk), placed.origin, placed.axes)
