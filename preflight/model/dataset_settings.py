"""What the user says about an arrangement that preflight cannot recognise."""

import msgspec


class DatasetSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    layout: str | None = None
    """The layout to take, instead of the first that fits."""
