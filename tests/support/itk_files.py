"""NRRD and MetaImage files written field by field, and SimpleITK as the judge of what they hold."""

import numpy as np
import SimpleITK

from tests.support.oracles import streamed
from tests.support.running import read_file

VALUES = np.arange(24, dtype="<i2") * 3 - 7
RAW = VALUES.tobytes()


def nrrd(path, data=RAW, last="\n", **changes):
    fields = {"type": "short", "dimension": 3, "sizes": "4 3 2", "endian": "little", "encoding": "raw"} | changes
    lines = [f"{name.replace('_', ' ')}: {value}\n" for name, value in fields.items() if value is not None]
    path.write_bytes(f"NRRD0004\n{''.join(lines)}{last}".encode() + data)
    return path


def metaimage(path, data=RAW, file="LOCAL", **changes):
    fields = {"ObjectType": "Image", "NDims": 3, "DimSize": "4 3 2", "ElementType": "MET_SHORT"} | changes
    lines = [f"{name} = {value}\n" for name, value in fields.items() if value is not None]
    path.write_bytes(f"{''.join(lines)}ElementDataFile = {file}\n".encode() + data)
    return path


def assert_read_as_by_simpleitk(path):
    file, image = read_file(path), SimpleITK.ReadImage(str(path))
    assert file.problems == ()
    volume, values = file.volume(), streamed(path)[None]
    if image.GetNumberOfComponentsPerPixel() > 1:
        values = np.moveaxis(values, volume.channel_axis, 0)
    expected = SimpleITK.GetArrayFromImage(image).T
    np.testing.assert_array_equal(values, expected)
    assert volume.dtype == expected.dtype.name
    assert volume.readings == ()
    rank = min(3, image.GetDimension())
    for index in ((0, 0, 0), (5, 3, 2)):
        lps = image.TransformIndexToPhysicalPoint((*index, 0)[: image.GetDimension()])[:rank]
        ras = volume.geometry.position(index[:rank])[:rank]
        np.testing.assert_allclose(ras, np.multiply(lps, (-1, -1, 1)[:rank]), atol=1e-9)
    np.testing.assert_allclose(volume.geometry.spacing[:rank], image.GetSpacing()[:rank])
    return file
