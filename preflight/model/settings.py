"""What preflight.toml holds, after the flags have been laid over it.

This is a stored format: keys may be added, and none may change its meaning.
"""

from typing import Any

import msgspec

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.finding import Severity


class Waiver(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    """Findings that someone has looked at and accepted."""

    check: str
    """An id or a prefix."""
    path: tuple[str, ...] = ()
    """Patterns for the files; without any, every finding of the check."""
    reason: str


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    strict: bool = False
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    baseline: str | None = None
    severity: dict[str, Severity] = {}
    options: dict[str, dict[str, Any]] = {}
    waivers: tuple[Waiver, ...] = ()
    dataset: DatasetSettings = DatasetSettings()
