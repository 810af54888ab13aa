"""The cases against the crop that the loader takes."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, dataset_check
from preflight_checks.analysis.phrases import by


@dataset_check("shape-below-patch", severity=Severity.WARNING)
def patch_fits(dataset: Dataset) -> Iterator[Finding]:
    """Every case is at least as large as the patch that --patch-size gives.

    A random crop that is larger than the image, as in MONAI's RandCropByPosNegLabel, raises an error when that case is
    drawn. The sizes are held against the stored voxels, so this does not apply if the loader resamples or pads first.

    Fix: Pad in the loader, for instance with MONAI's SpatialPad, or take a smaller patch.
    """
    patch = dataset.patch_size
    images = [(case, case.images[0]) for case in dataset.cases if case.images and not case.test]
    images = [(case, image) for case, image in images if patch and len(image.spatial_shape) == len(patch)]
    if not patch or not images:
        raise Skip("no image has as many axes as the patch" if patch else "no patch size is stated")
    for case, image in images:
        if any(length < size for length, size in zip(image.spatial_shape, patch, strict=True)):
            message = f"shape {by(image.spatial_shape)} is smaller than the patch of {by(patch)}"
            yield Finding(
                message, image, fix=f"Pad to {by(patch)} in the loader, or take a smaller patch.", case=case.id
            )
