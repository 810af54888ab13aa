"""The cases against the crop that the loader takes."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, case_check
from preflight_checks.analysis.phrases import by
from preflight_checks.analysis.roles import or_skip


def _cropped(dataset: Dataset) -> list[Case]:
    if not (patch := dataset.patch_size):
        raise Skip("no patch size is stated")
    cases = [c for c in dataset.cases if c.images and not c.test and len(c.images[0].spatial_shape) == len(patch)]
    return or_skip(cases, "no image has as many axes as the patch")


@case_check("shape-below-patch", severity=Severity.WARNING, among=_cropped)
def patch_fits(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every case is at least as large as the patch that --patch-size gives.

    A random crop that is larger than the image, as in MONAI's RandCropByPosNegLabel, raises an error when that case is
    drawn. The sizes are compared with the stored voxels, so this does not apply if the loader resamples or pads first.

    Fix: Pad to the patch's size in the loader, for instance with MONAI's SpatialPad, or take a smaller patch.
    """
    image, patch = case.images[0], dataset.patch_size or ()
    if any(length < size for length, size in zip(image.spatial_shape, patch, strict=True)):
        yield Finding(f"shape {by(image.spatial_shape)} is smaller than the patch of {by(patch)}", image)
