"""The JSON files beside single cases: nnDetection's instances and the spacing of 3D TIFF."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, case_check, repairs
from preflight_checks.analysis.phrases import by, values
from preflight_checks.analysis.roles import or_skip


def _with_instances(dataset: Dataset) -> list[Case]:
    cases = [case for case in dataset.cases if case.instances is not None and case.label]
    return or_skip(cases, "no instances are declared")


@case_check("sidecar-instances", among=_with_instances)
def instances_agree(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """For nnDetection, a case's JSON gives a declared class to each instance in the mask, and they count up from 1.

    An instance that the JSON lacks is lost or raises an IndexError in preprocessing, and so does one that the mask
    lacks.

    Fix: Write the JSON again from the mask, as {"instances": {"1": class, "2": class}}.
    """
    instances, label = case.instances or {}, case.labels[0]
    sidecar = label.path.removesuffix(".nii.gz") + ".json"
    known = {held[0] for held in dataset.declaration.labels.values()} if dataset.declaration else set()
    if known and (unknown := set(instances.values()) - known):
        message = f"gives an instance the class {values(unknown)}; the declared classes are {values(known)}"
        yield Finding(message, sidecar, fix="Use a declared class. In nnDetection the first foreground class is 0.")
    if label.stats.classes is None:
        raise Skip("the mask holds too many values to be instances")
    drawn = {int(found.value) for found in label.stats.classes if found.value and found.value % 1 == 0}
    if drawn != set(instances):
        message = f"declares the instances {values(instances) or 'none'}, but the mask holds {values(drawn) or 'none'}"
        fix = f'Give "instances" a class for each of {values(drawn)}, and no more.' if drawn else 'Empty "instances".'
    elif drawn != set(range(1, len(drawn) + 1)):
        message = f"the instances are {values(drawn)}; expected consecutive ids from 1"
        fix = f"Renumber them 1 to {len(drawn)}, in the mask and the JSON."
    else:
        return
    yield Finding(message, sidecar, label, fix=fix, explained_by=None if label.stats.whole else "label-not-integer")


def _with_spacings(dataset: Dataset) -> list[Case]:
    return or_skip([case for case in dataset.cases if case.sidecar_spacings], "no 3D TIFF is read by nnU-Net")


@case_check("sidecar-spacing", severity=Severity.WARNING, among=_with_spacings, per_scan=True)
def tiff_spacing(case: Case) -> Iterator[Finding]:
    """Every 3D TIFF for nnU-Net has a JSON beside it that gives its spacing in the array's order: z, y, x.

    Without one nnU-Net takes 1, 1, 1. In the order x, y, z it resamples along the wrong axes and says nothing. An image
    and a label whose spacings differ are an error, since its verifier stops on them.

    Fix: Write <case>.json with {"spacing": [z, y, x]} into both imagesTr and labelsTr.
    """
    spacings = {path: spacing for path, spacing in case.sidecar_spacings.items() if spacing}
    differ = len({spacing or (1.0, 1.0, 1.0) for spacing in case.sidecar_spacings.values()}) > 1
    severity = Severity.ERROR if differ else None
    if lacking := [path for path in case.sidecar_spacings if path not in spacings]:
        like = list(next(iter(spacings.values()))) if spacings else "[z, y, x]"
        fix = f'Write {case.id}.json beside it, with {{"spacing": {like}}}.'
        yield Finding("its spacing sidecar is missing, so nnU-Net takes 1x1x1", *lacking, fix=fix, severity=severity)
    elif differ:
        given = " and ".join(map(by, dict.fromkeys(spacings.values())))
        message = f"the sidecars give the spacings {given}; one is expected"
        yield Finding(message, *spacings, fix="Write the same spacing into both sidecars.", severity=severity)
    elif case.images and _is_reversed(case.images[0], spacing := next(iter(spacings.values()))):
        yield Finding(
            f"the spacing {by(spacing)} looks like x, y, z, but the array of {by(case.images[0].shape)} is z, y, x",
            *spacings,
            fix=f'Write {{"spacing": {list(spacing[::-1])}}}, if the slices lie along the first axis.',
            repair=[repairs.SetEntries({"spacing": spacing[::-1]}).of(_sidecar(path, case)) for path in spacings],
        )


def _sidecar(path: str, case: Case) -> str:
    return f"{path.rpartition('/')[0]}/{case.id.rpartition('/')[2]}.json"


def _is_reversed(image: Volume, spacing: tuple[float, ...]) -> bool:
    """Pages are square-pixelled, so the odd spacing belongs to the first axis, unless that axis is the longest."""
    shape = image.spatial_shape
    return len(shape) == 3 and spacing[0] == spacing[1] != spacing[2] and shape[0] <= shape[2]
