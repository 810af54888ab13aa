"""Read a plans file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from preflight.layouts.common.documents import Document
from preflight.model import shell
from preflight.model.nnunet.preprocessed import DEFAULT_PLANS, Configuration, Planned

_SHAPING = ("architecture", "patch_size", "spacing", "normalization_schemes", "use_mask_for_norm")
_CT_FIGURES = {"mean": "mean", "std": "deviation", "percentile_00_5": "lower bound", "percentile_99_5": "upper bound"}
_FIXED_SCHEMES = ("CTNormalization", "NoNormalization", "RGBTo01Normalization")
_SAME_FIGURE = 0.02
"""In standard deviations. Correcting a few labels moves the figures by less."""

Intensities = dict[str, dict[str, float | None]]


class Plans(msgspec.Struct, frozen=True):
    dataset_name: str
    plans_name: str
    transpose_forward: tuple[int, int, int]
    configurations: dict[str, dict[str, Any]]
    image_reader_writer: str = ""
    experiment_planner_used: str = "ExperimentPlanner"
    foreground_intensity_properties_per_channel: Intensities = {}


class _Settings(msgspec.Struct, frozen=True):
    data_identifier: str
    spacing: tuple[float, ...]
    patch_size: tuple[int, ...]
    batch_size: int
    preprocessor_name: str = ""
    resampling_fn_data: str = ""
    previous_stage: str | None = None
    next_stage: str | tuple[str, ...] | None = None


def load_json(path: Path) -> Any:
    """Raises ValueError with a clause that says what is wrong."""
    document = Document(path.parent, path.name)
    content = document.json()
    if flaw := next((flaw for flaw in document.flaws if flaw.kind != "repeated-key"), None):
        raise ValueError(flaw.detail)
    return content


def convert(document: object, kind: type[msgspec.Struct]) -> Any:
    """Raises ValueError, which msgspec's own error is only in later versions."""
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"is not as nnU-Net writes it: {error}") from None


def read_plans(path: Path) -> Plans:
    plans: Plans = convert(load_json(path), Plans)
    if sorted(plans.transpose_forward) != [0, 1, 2]:
        raise ValueError(f"transpose_forward is {list(plans.transpose_forward)}; expected an order of 0, 1 and 2")
    return plans


def readable_plans(folder: Path) -> dict[Path, Plans]:
    found = {}
    for path in sorted(folder.glob("*.json")):
        with suppress(ValueError):
            if not path.name.startswith((".", "preflight_", "dataset")):
                found[path] = read_plans(path)
    return found


def against_fingerprint(folder: Path, measured: Intensities, made: int) -> dict[str, Planned]:
    """Every plans file by its name. `measured` are the figures of a fingerprint that was `made` at that time."""
    found = readable_plans(folder)
    stale = {path: _other_normalisation(plans, measured) for path, plans in found.items()}
    planned = {}
    for path, plans in found.items():
        sharing = (other.name for other in found if not stale[other] and _folders(found[other]) & _folders(plans))
        shared_with = next(sharing, None) if stale[path] else None
        planned[path.name] = Planned(
            flags=_planning_flags(plans),
            stale=stale[path],
            shared_with=shared_with,
            transferred=bool(stale[path]) and not shared_with and path.stat().st_mtime_ns >= made,
        )
    return planned


def _other_normalisation(plans: Plans, measured: Intensities) -> str | None:
    """Only CT normalisation uses the figures."""
    schemes = (settings.get("normalization_schemes") for settings in plans.configurations.values())
    for channel, scheme in enumerate(next((found for found in schemes if isinstance(found, list)), ())):
        now = measured.get(str(channel), {})
        then = plans.foreground_intensity_properties_per_channel.get(str(channel), {})
        for key, name in _CT_FIGURES.items() if scheme == "CTNormalization" else ():
            old, new = then.get(key), now.get(key)
            if old is not None and new is not None and abs(old - new) > _SAME_FIGURE * (now.get("std") or 0):
                return f"they normalise channel {channel} with the {name} {old:.5g}, and the fingerprint has {new:.5g}"
    return None


def _folders(plans: Plans) -> set[str]:
    return {str(name) for settings in plans.configurations.values() if (name := settings.get("data_identifier"))}


def _planning_flags(plans: Plans) -> str:
    planner, name = plans.experiment_planner_used, plans.plans_name
    flags = [] if planner == "ExperimentPlanner" else ["-pl", planner]
    return shell.join([*flags, *(() if DEFAULT_PLANS.get(planner) == name else ("-overwrite_plans_name", name))])


def configuration(plans: Plans, name: str, source: str) -> Configuration:
    settings: _Settings = convert(_with_inherited(plans, name), _Settings)
    if len(settings.spacing) not in (2, 3) or not all(0 < size < float("inf") for size in settings.spacing):
        raise ValueError(f"spacing is {list(settings.spacing)}; expected two or three sizes above 0")
    following = settings.next_stage or ()
    return Configuration(
        name=name,
        plans=source,
        plans_name=plans.plans_name,
        folder=settings.data_identifier,
        spacing=settings.spacing,
        patch=settings.patch_size,
        batch_size=settings.batch_size,
        transpose=plans.transpose_forward,
        stock=settings.preprocessor_name == "DefaultPreprocessor"
        and settings.resampling_fn_data == "resample_data_or_seg_to_shape",
        previous_stage=settings.previous_stage,
        next_stages=(following,) if isinstance(following, str) else following,
    )


def fixed_windows(plans: Plans, name: str) -> dict[int, tuple[float, float]]:
    """The usual foreground values of each channel whose normalisation does not adapt to the image."""
    windows, schemes = {}, _with_inherited(plans, name).get("normalization_schemes")
    for channel, scheme in enumerate(schemes if isinstance(schemes, list) else ()):
        figures = plans.foreground_intensity_properties_per_channel.get(str(channel), {})
        low, high = figures.get("percentile_00_5"), figures.get("percentile_99_5")
        if scheme in _FIXED_SCHEMES and low is not None and high is not None:
            windows[channel] = low, high
    return windows


def changed_settings(earlier: Path, later: Path, name: str) -> tuple[str, ...]:
    """Those that shape the network or its input, and in which a configuration differs between two plans files."""
    try:
        before, after = (_with_inherited(read_plans(path), name) for path in (earlier, later))
    except ValueError:
        return ()
    return tuple(key for key in _SHAPING if key in before and key in after and before[key] != after[key])


def _with_inherited(plans: Plans, name: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    visited: list[object] = []
    parent: object = name
    while parent is not None:
        if not isinstance(parent, str) or parent not in plans.configurations:
            raise ValueError(f"it inherits from {parent!r}, which the plans do not have")
        if parent in visited:
            raise ValueError(f"it inherits in a circle, through {parent!r}")
        visited.append(parent)
        settings = plans.configurations[parent] | settings
        parent = plans.configurations[parent].get("inherits_from")
    return settings
