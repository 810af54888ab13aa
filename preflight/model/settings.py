"""What preflight.toml holds, after the flags have been laid over it."""

from typing import Any

import msgspec

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.finding import Severity


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    strict: bool = False
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    severity: dict[str, Severity] = {}
    options: dict[str, dict[str, Any]] = {}
    dataset: DatasetSettings = DatasetSettings()
