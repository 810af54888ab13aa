"""Where this interpreter's nnU-Net lies, and how many workers it would start. Imports no torch."""

from __future__ import annotations

import importlib.util
import sysconfig
from contextlib import suppress
from typing import Any

from .channel import emit


def run(request: dict[str, Any]) -> None:
    emit(
        package=_folder_of("nnunetv2"),
        scripts=sysconfig.get_path("scripts"),
        has_preflight=_folder_of("preflight_checks") is not None,
    )
    with suppress(ImportError, ValueError):
        from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA

        emit(workers=get_allowed_n_proc_DA())


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    # A leftover folder imports as a namespace package, which has no origin.
    return next(iter(spec.submodule_search_locations or ()), None) if spec and spec.origin else None
