"""The slices of a series make one even grid, and a case has one series."""

from collections import Counter
from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, Skip, dataset_check, file_check, shell
from preflight_checks.analysis.files import BAD_FILE, case_ids
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.robust import grouped
from preflight_checks.dicom.faults import findings, having, images, used_images

_MANY_STUDIES = 4


@file_check("dicom-slice-missing", among=images)
def no_slice_missing(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """No slice is missing within a DICOM series.

    SimpleITK and MONAI spread the remaining slices evenly, so the spacing is wrong and every slice is out of place.
    Slices that are lost at either end show only where a label refers to them.

    Fix: Export the series again. If the slice is lost for good, leave the case out or interpolate it yourself.
    """
    return findings(file, dataset, "missing-slice", explained_by=(*BAD_FILE, "dicom-slice-odd"))


@file_check("dicom-slice-gaps", among=images)
def even_gaps(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """The slices of a DICOM series are evenly spaced.

    Readers take one spacing for the whole volume: 2.5 mm and then 5 mm reads as 3.6 mm throughout. A slice may be off
    by 1% of a gap, or by 0.1 mm of rounding. SliceThickness does not count.

    Fix: Export a reconstruction with one spacing, or resample image and label by the true positions of the slices.
    """
    return findings(file, dataset, "uneven-gaps", explained_by=(*BAD_FILE, "dicom-slice-odd"))


@file_check("dicom-slice-repeated", among=images)
def one_slice_a_position(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """A DICOM series has one slice at each position.

    With one slice twice, SimpleITK stops sorting by position and returns a scrambled volume. Phases or echoes in one
    series are stacked as one volume at half the spacing. Diffusion, cine and perfusion repeat on purpose: a note.

    Fix: Remove the surplus files, which are named first.
    """
    yield from findings(file, dataset, "duplicate-slice")
    split = "Split the series by that tag, and keep one volume a case or a channel."
    yield from findings(file, dataset, "phases", fix=split, explained_by=BAD_FILE)
    note = "Nothing, if your loader reads it as 4D. SimpleITK and MONAI stack it as one volume."
    yield from findings(file, dataset, "time-series", fix=note, severity=Severity.INFO)


@file_check("dicom-slice-odd", among=images)
def slices_alike(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """All slices of a DICOM series have one orientation, size and PixelSpacing.

    A localiser of the same size becomes a slice and spoils the spacing; one of another size stops the reader. Where
    PixelSpacing varies, the first slice wins silently. The other checks see the series without these slices.

    Fix: Move these files out of the series. If they belong to the scan, export it again as one reconstruction.
    """
    return findings(file, dataset, "odd-slice")


@file_check("dicom-geometry-missing", among=images)
def has_geometry(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every CT, MR and PET series has positions, an orientation and a PixelSpacing.

    Without them SimpleITK takes 1 mm silently, and the order of the slices is a guess. Anonymisers and screen
    captures drop these tags.

    Fix: Export the original series again, with ImagePositionPatient, ImageOrientationPatient and PixelSpacing.
    """
    return findings(file, dataset, "no-geometry")


@file_check("dicom-tilt", severity=Severity.WARNING, among=images)
def no_tilt(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """The slices of a DICOM series lie straight above each other.

    A tilted gantry shears the volume. SimpleITK drops the shear silently, which puts the last slices of a head scan
    centimetres out of place. The tilt is measured from the positions, since its tag may be absent.

    Fix: Resample image and label to a straight grid; dcm2niix writes such a copy of the image.
    """
    return findings(file, dataset, "tilt")


@file_check("dicom-negative-spacing", severity=Severity.WARNING, among=images)
def positive_spacing_tag(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """SpacingBetweenSlices is not negative.

    ITK 5.4, and so SimpleITK 2.4 and MONAI's ITKReader, then flip the volume from head to foot silently.

    Fix: Read it with SimpleITK 2.6 or later, or convert it with `preflight fix --to nnunet`.
    """
    return findings(file, dataset, "negative-spacing")


@dataset_check("dicom-slice-order", severity=Severity.INFO)
def names_in_order(dataset: Dataset) -> Iterator[Finding]:
    """Sorting the files of a DICOM series by name or by InstanceNumber sorts them by position.

    Often it does not, which is no fault of the data. But a loader that stacks sorted(glob(...)) then gets a scrambled
    volume, and so does MONAI's PydicomReader where InstanceNumber is out of order.

    Fix: Make sure that the loader sorts the slices by ImagePositionPatient along their normal.
    """
    for kind, order in (("name-order", "file name"), ("number-order", "InstanceNumber")):
        if files := having(used_images(dataset), kind):
            by_monai = kind == "number-order" and dataset.trainer == "monai"
            message = f"in {len(files):,} series, the order by {order} is not the order by position"
            yield Finding(message, *files, severity=Severity.WARNING if by_monai else None)


@file_check("dicom-multi-frame", among=images)
def frames_read_alike(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """The usual readers get an enhanced multi-frame file right.

    SimpleITK keeps the frames in their stored order and ignores the rescale of each. MONAI's PydicomReader takes 1 mm
    and puts the frames on the middle axis.

    Fix: Read it with highdicom, or convert it with `preflight fix --to nnunet`.
    """
    yield from findings(file, dataset, "frame-order")
    yield from findings(file, dataset, "frame-rescale", severity=Severity.WARNING)
    if file.dicom and file.dicom.frames and dataset.trainer == "monai":
        yield Finding(f"it holds {file.dicom.frames:,} frames, which MONAI reads with a wrong spacing and axis order")


@dataset_check("dicom-series-mixed")
def one_series_a_folder(dataset: Dataset) -> Iterator[Finding]:
    """A folder that stands for one case holds one DICOM series.

    Given the folder, SimpleITK takes any one of its series silently, and MONAI interleaves them. A folder with
    several patients, or whose series all have labels, does not stand for a case. Localisers do not count.

    Fix: Give each series a folder of its own, or pick one with --series.
    """
    stacks = [(f, f.dicom) for f in images(dataset) if f.dicom and f.dicom.kind == "series"]
    stacks = [(file, facts) for file, facts in stacks if not facts.accessory] or stacks
    if dataset.series_chosen:
        raise Skip("--series picks the series")
    labelled = {path for case in dataset.cases if case.labels for path in case.files}
    for group in grouped(stacks, lambda pair: pair[0].path.rpartition("/")[0]).values():
        files = [file for file, _ in group]
        one_person = len({facts.patient or facts.study for _, facts in group}) == 1
        # Many studies under an id that may be a placeholder are likelier many patients.
        one_person &= dataset.patients_known or len({facts.study for _, facts in group}) < _MANY_STUDIES
        if len(group) < 2 or not one_person or labelled.issuperset(file.path for file in files):
            continue
        if all(facts.frames for _, facts in group):
            continue  # each is one file, which a loader is given by name
        case = next(filter(None, (case_ids(dataset).get(file.path) for file in files)), None)
        if all(len(facts.instances) == 1 for _, facts in group) and len({facts.frame for _, facts in group}) == 1:
            message = (
                f"each of the {len(group):,} slices in its folder has its own SeriesInstanceUID; expected one series"
            )
            yield Finding(message, *files, case=case, fix="Export or anonymise them again, keeping one UID a series.")
        else:
            kinds = [f"{_called(file)} ({counted(len(facts.instances), 'file')})" for file, facts in group]
            yield Finding(
                f"its folder holds {len(group):,} series: {listed(kinds, 4)}; expected one", *files, case=case
            )


@dataset_check("dicom-series-choice", severity=Severity.WARNING)
def one_modality(dataset: Dataset) -> Iterator[Finding]:
    """The cases of a DICOM study are of one modality.

    Every labelled series is a case. Where patients have a CT, an MR and a PET, these would all land in one channel.

    Fix: Pick the series with --series, once for each channel.
    """
    images(dataset)
    firsts = [case.images[0] for case in dataset.cases if case.images and dataset.layout == "dicom"]
    counts = Counter(image.name for image in firsts if image.name)
    if len(counts) > 1:
        usual = counts.most_common(1)[0][0]
        yield Finding(
            f"the cases are of {len(counts)} modalities: {listed([f'{n} {c:,}' for n, c in counts.most_common()])}",
            *(image for image in firsts if image.name != usual),
            fix=f"Pick one, as with --series {shell.quote(usual)}. Give the flag again for each further channel.",
        )


def _called(file: DataFile) -> str:
    facts = file.dicom
    return " ".join(filter(None, (facts.modality, facts.description and repr(facts.description)))) if facts else ""
