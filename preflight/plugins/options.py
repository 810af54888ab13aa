"""Compare the configured options with the keyword parameters of their checks."""

import inspect
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

import msgspec

from preflight.model.check import Check
from preflight.model.errors import UsageError, did_you_mean
from preflight.plugins.registry import Registry, hint_for


def options_by_id(tables: Mapping[str, Mapping[str, Any]], registry: Registry) -> dict[str, dict[str, Any]]:
    found = {}
    for id, table in tables.items():
        if id in registry.checks:
            found[id] = options_for(registry.checks[id], table)
        elif not registry.failures:
            raise UsageError(f"options: there is no check {id!r}.{hint_for(id, registry.checks)}")
    return found


def options_for(check: Check, table: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments, each of its parameter's type. A key may be written with hyphens or underscores."""
    known = [config_key(name) for name in check.options]
    arguments = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in check.options:
            hint = did_you_mean(config_key(name), known) or f" It takes {', '.join(known) or 'none'}."
            raise UsageError(f"options.{check.id}: there is no option {key!r}.{hint}")
        try:
            arguments[name] = _convert(value, _type_of(check, name))
        except msgspec.ValidationError as error:
            raise UsageError(f"options.{check.id}.{key}: {value!r} is not valid. {error}.") from None
    return arguments


def config_key(parameter: str) -> str:
    return parameter.replace("_", "-")


def _convert(value: Any, wanted: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):  # every comparison with it is false, so its check would pass
        raise msgspec.ValidationError("Expected a number")
    try:
        return msgspec.convert(value, wanted, str_keys=True, dec_hook=_path_from_text)
    except TypeError:  # an annotation that msgspec cannot follow
        return value


def _path_from_text(wanted: type, value: Any) -> Any:
    return Path(value) if wanted is Path and isinstance(value, str) else value


def _type_of(check: Check, name: str) -> Any:
    """The parameter's annotation; failing that, the type of its default."""
    parameter = inspect.signature(check.function).parameters[name]
    annotation = parameter.annotation
    if isinstance(annotation, str):
        annotation = _resolved(annotation, check)
    if annotation is not parameter.empty:
        return annotation
    return type(parameter.default) if isinstance(parameter.default, bool | int | float | str | tuple | list) else Any


def _resolved(annotation: str, check: Check) -> Any:
    """One annotation at a time, since the others may name what is imported only for a type checker."""
    try:
        holder = SimpleNamespace(__annotations__={"option": annotation})
        return get_type_hints(holder, vars(sys.modules[check.function.__module__]), include_extras=True)["option"]
    except Exception:
        return inspect.Parameter.empty
