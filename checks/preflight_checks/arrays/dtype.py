"""The types in which voxels are stored."""

from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, case_check, dataset_check, repairs
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.roles import is_bare, or_skip, with_images
from preflight_checks.analysis.trainers import trainer_of

_WIDER = {"uint16": "int32", "uint32": "int64", "uint64": "int64", "float128": "float32", "longdouble": "float32"}


def _training_volumes(dataset: Dataset) -> list[Volume]:
    return or_skip([volume for case in dataset.cases for volume in case.images + case.labels], "no case has an array")


@dataset_check("dtype-byte-order", severity=Severity.WARNING)
def native_byte_order(dataset: Dataset) -> Iterator[Finding]:
    """No array is stored big-endian.

    h5py and NumPy hand such an array over as it is, and `torch.from_numpy` refuses it. The readers of NIfTI, NRRD and
    MetaImage convert, so those files are not judged.

    Fix: Save each as array.astype(array.dtype.newbyteorder('<')), or cast it in the loader.
    """
    if swapped := [volume for volume in _training_volumes(dataset) if volume.big_endian and is_bare(volume)]:
        keys = listed(sorted({f"'{volume.key}'" for volume in swapped if volume.key}), 3)
        yield Finding(
            f"{counted(len(swapped), 'array')}{keys and f' ({keys})'} in big-endian byte order; "
            "torch.from_numpy expects little-endian",
            *swapped,
            fix=native_byte_order.fix,
            repair=[repairs.Cast(volume.dtype, level="safe").of(volume) for volume in swapped],
        )


@dataset_check("dtype-awkward", severity=Severity.WARNING)
def convertible_dtype(dataset: Dataset) -> Iterator[Finding]:
    """Every array has a type that PyTorch can compute with.

    Before 2.3, PyTorch cannot convert uint16, uint32 or uint64, and later versions support few operations on them.
    That matters where a loader gets the bare array, from HDF5 or NumPy. It is a warning if most arrays have another
    type, since the loader may never have met it; otherwise a note. Complex values lose their imaginary part in a cast,
    which is always a warning.

    Fix: Cast the array to a signed or floating type, in the file or in the loader.
    """
    volumes = _training_volumes(dataset)
    dtypes = {volume.dtype for volume in volumes}
    for dtype in sorted(dtype for dtype in dtypes if dtype in _WIDER or dtype.startswith("complex")):
        group = [volume for volume in volumes if volume.dtype == dtype]
        seen = f"{counted(len(group), 'array')} of type {dtype}"
        if dtype not in _WIDER:
            fix = "Save the magnitude, or the real and imaginary parts as two channels."
            yield Finding(f"{seen}; trainers expect real values", *group, fix=fix)
        elif any(map(is_bare, group)) and not trainer_of(dataset).self_configuring:
            unforeseen = 2 * len(group) < len(dataset.cases)
            yield Finding(
                f"{seen}, which PyTorch supports poorly or not at all; {_WIDER[dtype]} is safe",
                *group,
                fix=f"Cast to {_WIDER[dtype]} in the file, or in the loader before torch.from_numpy.",
                repair=[repairs.Cast(_WIDER[dtype]).of(volume) for volume in group if is_bare(volume)],
                severity=None if unforeseen else Severity.INFO,
            )


@dataset_check("dtype-mixed", severity=Severity.INFO)
def one_dtype(dataset: Dataset) -> Iterator[Finding]:
    """The images of one channel are all stored in one type.

    Without a cast, a batch of mixed types cannot be stacked. Known trainers cast, and so do the usual loaders of
    formats with a geometry. So only pictures and bare arrays without a known trainer are judged.

    Fix: Cast every image to float32 in the loader, or save them all in one type.
    """
    if dataset.trainer:
        raise Skip("the trainer casts every image")
    images = [case.images[0] for case in with_images(dataset) if not case.images[0].geometry]
    counts = Counter(image.dtype for image in images).most_common()
    if len(counts) > 1:
        yield Finding(
            f"images are stored in {len(counts)} types: {listed([f'{n:,} as {dtype}' for dtype, n in counts])}",
            *(image for image in images if image.dtype != counts[0][0]),
        )


def _with_expected_dtype(dataset: Dataset) -> list[Case]:
    if not dataset.expected_dtype:
        raise Skip("no dtype is stated")
    return with_images(dataset)


@case_check("dtype-expected", among=_with_expected_dtype, per_scan=True)
def expected_dtype(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every image is stored in the type that `--dtype` states.

    This is for a loader that does not cast: a float64 sample among float32 ones stops the first convolution.

    Fix: Cast the array and save it again, or change the setting.
    """
    wanted = dataset.expected_dtype
    for image in case.images:
        if image.dtype != wanted:
            fix = f"Save it as array.astype('{wanted}'), if its values fit."
            yield Finding(
                f"stored as {image.dtype}; expected {wanted}", image, fix=fix, repair=repairs.Cast(str(wanted))
            )
