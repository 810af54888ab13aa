"""The training interpreter has a library that reads the dataset's formats."""

from collections.abc import Iterator
from typing import NamedTuple

from preflight import Dataset, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.analysis.phrases import counted
from preflight_checks.analysis.robust import grouped


class _Readers(NamedTuple):
    """Packages by the names that pip knows, the one to suggest first."""

    title: str
    of_monai: tuple[str, ...]
    """Those that LoadImage chooses by itself."""
    others: tuple[str, ...]


_ITK, _PILLOW = ("itk", "itk-io"), ("pillow", "pillow-simd")
_OPENCV = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")
_READERS = {
    "nifti": _Readers("NIfTI", ("nibabel", *_ITK), ("simpleitk",)),
    "analyze": _Readers("Analyze", _ITK, ("nibabel", "simpleitk")),
    "nrrd": _Readers("NRRD", ("pynrrd", *_ITK), ("simpleitk",)),
    "metaimage": _Readers("MetaImage", _ITK, ("simpleitk",)),
    "gipl": _Readers("GIPL", _ITK, ("simpleitk",)),
    "dicom": _Readers("DICOM", ("pydicom", *_ITK), ("simpleitk",)),
    "tiff": _Readers("TIFF", _ITK, ("tifffile", "simpleitk", *_PILLOW, *_OPENCV)),
    "picture": _Readers("picture", (*_PILLOW, *_ITK), ("simpleitk", "torchvision", *_OPENCV)),
}
_NAMED_READERS = {"analyze": ("nibabel", "NibabelReader"), "tiff": ("pillow", "PILReader")}
"""They read these formats too, but only where the script names them."""


@environment_check("package-reader")
def reader_installed(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """The training interpreter has a library that reads each format of the dataset.

    MONAI installs no reader of its own and cannot use SimpleITK, so LoadImage stops at the first sample, with "cannot
    find a suitable reader" or an error of pydicom. That is an error for a MONAI datalist where MONAI is installed.
    For other data it is a warning if none of the usual libraries is there.

    Fix: Install a reader for the format in the training environment.
    """
    if dataset is None:
        raise Skip("no dataset was scanned")
    if "torch" not in env.packages:
        raise Skip("torch is not installed")
    by_monai = dataset.trainer == "monai" and "monai" in env.packages
    paths = dict.fromkeys(volume.path for case in dataset.cases for volume in case.images + case.labels)
    for format, files in grouped((p for p in paths if p in dataset.files), lambda p: dataset.files[p].format).items():
        readers = _READERS.get(format)
        if readers is None or any(name in env.packages for name in readers.of_monai):
            continue
        seen, wanted = counted(len(files), f"{readers.title} file"), readers.of_monai[0]
        if by_monai:
            package, reader = _NAMED_READERS.get(format, ("", ""))
            other = f', or pass reader="{reader}" to LoadImage' if package in env.packages else ""
            yield Finding(
                f"{seen}, for which MONAI's LoadImage finds no reader: {env.python} has no {wanted}",
                *files,
                fix=f"Run `pip install {wanted}` there{other}.",
                severity=Severity.WARNING if other else None,
            )
        elif not any(name in env.packages for name in readers.others):
            wanted = readers.others[0] if wanted in _ITK else wanted
            yield Finding(
                f"{seen}, but {env.python} has none of the usual libraries that read them",
                *files,
                fix=f"Run `pip install {wanted}` there, unless training reads them with another library.",
                severity=Severity.WARNING,
            )
