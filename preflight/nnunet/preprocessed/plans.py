"""Read a plans file."""

from pathlib import Path
from typing import Any

import msgspec

from preflight.layouts.common.documents import Document
from preflight.model.nnunet.preprocessed import Configuration

_SHAPING = ("architecture", "patch_size", "spacing", "normalization_schemes", "use_mask_for_norm")


class Plans(msgspec.Struct, frozen=True):
    dataset_name: str
    plans_name: str
    transpose_forward: tuple[int, int, int]
    configurations: dict[str, dict[str, Any]]
    image_reader_writer: str = ""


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
