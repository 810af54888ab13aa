"""NRRD, MetaImage and GIPL, through SimpleITK."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from preflight.model.volume import Volume
from preflight.rewriting.voxels import Refused, Voxels, in_common_type

_HEADER_BYTES = 1 << 16
_COMPRESSED = re.compile(rb"^(?:encoding: *(?:gz|bz)|CompressedData *= *True)", re.MULTILINE | re.IGNORECASE)
_RAS_TO_LPS = np.array([-1, -1, 1])
_OF_THE_GRID = re.compile(r"ITK_|NRRD_(?:kinds|thicknesses|centerings|labels|space)")
_OF_THE_INDICES = re.compile(r"Segment\d+_Extent|Segmentation_ReferenceImageExtentOffset")


def write(voxels: Voxels, path: Path, original: Path | None, before: Volume | None) -> None:
    """The header's other fields and the compression are those of `original`, where there is one."""
    itk: Any = SimpleITK
    header, array = voxels.header, voxels.values()
    if header.channel_axis is not None:
        array = np.moveaxis(array, header.channel_axis, 0)
    array = in_common_type(array)
    image = itk.GetImageFromArray(array.T, isVector=header.channel_axis is not None)
    if grid := header.geometry:
        rank = image.GetDimension()
        image.SetSpacing(grid.spacing[:rank])
        image.SetOrigin((_RAS_TO_LPS * grid.origin)[:rank].tolist())
        image.SetDirection((_RAS_TO_LPS * grid.axes).T[:rank, :rank].ravel().tolist())
    compress = True
    if original and before:
        reader = itk.ImageFileReader()
        reader.SetFileName(str(original))
        reader.ReadImageInformation()
        if reader.GetDimension() > image.GetDimension() and header.channel_axis is not None:
            raise Refused("its fourth axis could not be written as it is")
        moved = (before.shape, before.geometry) != (header.shape, header.geometry) or not array.flags.f_contiguous
        for key in reader.GetMetaDataKeys():
            if not _OF_THE_GRID.match(key) and not (moved and _OF_THE_INDICES.match(key)):
                image.SetMetaData(key, header.metadata.get(key) or reader.GetMetaData(key))
        with original.open("rb") as file:
            compress = bool(_COMPRESSED.search(file.read(_HEADER_BYTES)))
    itk.WriteImage(image, str(path), compress)
