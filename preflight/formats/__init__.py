"""One folder for each family of formats: a path in, headers and streams of voxels out.

Only workers import the readers. The main process needs no more than this table.
"""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module

from preflight.formats import dicom
from preflight.model.plugin import Format


def _built_in(name: str, module: str, *extensions: str, function: str = "read") -> Format:
    return Format(name, extensions, lambda path: getattr(import_module(f"{__name__}.{module}"), function)(path))


BUILT_IN_FORMATS = (
    _built_in("nifti", "nifti.reader", ".nii", ".nii.gz"),
    _built_in("analyze", "nifti.reader", ".hdr", ".hdr.gz", function="read_pair"),
    _built_in("hdf5", "hdf5.reader", ".h5", ".hdf5", ".hdf", ".hd5", ".he5"),
    _built_in("nrrd", "itk.nrrd", ".nrrd", ".nhdr"),
    _built_in("metaimage", "itk.metaimage", ".mha", ".mhd"),
    _built_in("gipl", "itk.gipl", ".gipl"),
    _built_in("picture", "pictures.reader", ".png", ".bmp", ".jpg", ".jpeg", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"),
    _built_in("tiff", "pictures.tiff", ".tif", ".tiff"),
    _built_in("npy", "arrays.npy", ".npy"),
    _built_in("npz", "arrays.npz", ".npz"),
    _built_in("matlab", "matlab.reader", ".mat"),
    _built_in("b2nd", "arrays.b2nd", ".b2nd"),
    _built_in("pkl", "pkl", ".pkl"),
    replace(
        _built_in("dicom", "dicom.reader", ".dcm", ".dicom", ".ima"),
        read_together=lambda paths: import_module(f"{__name__}.dicom.reader").read_together(paths),
        apart="dicom-slice",
        recognises=dicom.recognises,
    ),
    _built_in("dicom-slice", "dicom.reader", function="read_slice"),
)


def by_extension(formats: Iterable[Format]) -> dict[str, Format]:
    """Later formats win, so that a plugin can replace a built-in one."""
    return {extension: format for format in formats for extension in format.extensions}


def format_of(path: str, extensions: dict[str, Format]) -> Format | None:
    name = path.rpartition("/")[2].lower()
    dot = name.find(".")
    while dot >= 0:
        if found := extensions.get(name[dot:]):
            return found
        dot = name.find(".", dot + 1)
    return None
