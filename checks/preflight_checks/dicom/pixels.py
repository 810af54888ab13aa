"""The stored values of DICOM images mean the same to every reader."""

from collections.abc import Iterator

from preflight import (
    DataFile,
    Dataset,
    Environment,
    Finding,
    Severity,
    Skip,
    dataset_check,
    environment_check,
    file_check,
)
from preflight_checks.analysis.phrases import counted, listed, span
from preflight_checks.dicom.faults import findings, images, used_images

_HIGHEST_HU = 32_767
_NEAR_THE_END = 30_000
"""Of a signed 16-bit type."""
_JPEG = "1.2.840.10008.1.2.4."
_GDCM = ("python-gdcm", "gdcm")
_GPL = "pylibjpeg-libjpeg"
"""Never the advice, because of its licence."""
_DECODERS = {
    "JPEG Baseline": (("50",), ("pillow", *_GDCM, _GPL)),
    "JPEG Extended": (("51",), (_GPL,)),
    "JPEG Lossless": (("57", "70"), (*_GDCM, _GPL)),
    "JPEG-LS": (("80", "81"), ("pyjpegls", *_GDCM, _GPL)),
    "JPEG 2000": (("90", "91"), ("pylibjpeg-openjpeg", "pillow", *_GDCM)),
    "HTJ2K": (("201", "202", "203"), ("pylibjpeg-openjpeg",)),
}
"""The ends of each encoding's UIDs, and the packages with which pydicom decodes it."""


@file_check("dicom-rescale", among=images)
def rescale_fits(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Where the rescale varies within a DICOM series, the values fit the type of its first slice.

    SimpleITK takes that type for the whole series, so 0.3 becomes 0 and 45200 becomes -20336. A slope for each slice is
    normal in PET, and does no harm where the first is a fraction too.

    Fix: Ask SimpleITK for floats with SetOutputPixelType(sitk.sitkFloat32), or use `preflight fix --to nnunet`.
    """
    return findings(file, dataset, "rescale")


@file_check("dicom-pixel-range", among=used_images)
def sign_and_depth(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """The sign and bit depth that a DICOM image declares fit its values.

    Padding of -2000 that is declared unsigned reads as 62512 HU in every library. Bits above BitsStored are cut off.

    Fix: Export the series again, or correct PixelRepresentation and BitsStored in every file.
    """
    yield from findings(file, dataset, "bit-depth")
    if not (volume := file.volume()) or not file.dicom:
        return
    stats, seen = volume.stats, f"values from {span(volume.stats.minimum, volume.stats.maximum)}"
    if file.dicom.modality == "CT" and volume.dtype == "uint16" and stats.maximum > _HIGHEST_HU + _NEAR_THE_END / 2:
        samples = stats.grid.values()
        # Industrial and micro CT use the whole range, while wrapped values leave its middle empty.
        if not ((samples > _NEAR_THE_END / 2) & (samples < _HIGHEST_HU + _NEAR_THE_END / 2)).any():
            yield Finding(f"{seen} HU: negative values seem to be declared unsigned (PixelRepresentation 0)")
    wraps = stats.minimum < -_NEAR_THE_END and stats.maximum > _NEAR_THE_END and stats.percentile(25) >= 0
    if file.dicom.modality != "CT" and volume.dtype == "int16" and wraps:
        message = f"{seen}: large values seem to be declared signed (PixelRepresentation 1)"
        yield Finding(message, severity=Severity.WARNING)


@dataset_check("dicom-monochrome1", severity=Severity.WARNING)
def bright_is_high(dataset: Dataset) -> Iterator[Finding]:
    """No DICOM image is MONOCHROME1, in which high values are dark.

    SimpleITK inverts such an image, while pydicom and MONAI do not; nor does preflight. Where MONOCHROME2 occurs too,
    the network sees some images as negatives, which is an error.

    Fix: Invert the MONOCHROME1 images in the loader, exactly once, or convert them beforehand.
    """
    kinds = [(file, file.dicom.photometric) for file in used_images(dataset) if file.dicom]
    if inverted := [file for file, found in kinds if "MONOCHROME1" in found]:
        plain = sum("MONOCHROME2" in found for _, found in kinds)
        beside = f", mixed with MONOCHROME2 in {plain:,}" if plain else ""
        message = f"MONOCHROME1 (high values are dark) in {counted(len(inverted), 'image')}{beside}"
        yield Finding(message, *inverted, severity=Severity.ERROR if plain else None)


@environment_check("dicom-decoder", severity=Severity.WARNING)
def decoder_installed(environment: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """The training environment has a package with which pydicom decodes each compression in the data.

    With Pillow alone, JPEG Lossless and JPEG-LS raise an error at the first such file. SimpleITK and itk bring their
    own decoders. It is an error for MONAI without itk, which then reads with pydicom.

    Fix: Install the decoder in the training environment, or read the files with SimpleITK.
    """
    if dataset is None:
        raise Skip("no dataset was scanned")
    files, packages = used_images(dataset), environment.packages
    for name, (ends, decoders) in _DECODERS.items():
        uids = {_JPEG + end for end in ends}
        needing = [file for file in files if file.dicom and not uids.isdisjoint(file.dicom.compression)]
        if needing and "pydicom" in packages and not any(decoder in packages for decoder in decoders):
            yield Finding(
                f"pydicom cannot decode {name} ({counted(len(needing), 'image')}): it needs one of {listed(decoders)}",
                *needing,
                fix=None
                if decoders[0] == _GPL
                else f"If the loader reads with pydicom, run: pip install {decoders[0]}",
                severity=Severity.ERROR if dataset.trainer == "monai" and "itk" not in packages else None,
            )
