"""Resolve the ids and prefixes that a policy names."""

import difflib
from collections.abc import Iterable, Mapping

from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.plugins.registry import Registry, hint_for

_MISSPELT = 0.85  # difflib's similarity: a letter or two of a check's id


def split_names(lists: Iterable[str]) -> tuple[str, ...]:
    """A flag may be repeated, and may hold several names with commas or spaces between them."""
    return tuple(name for names in lists for name in names.replace(",", " ").split())


def ids_named(name: str, registry: Registry, where: str) -> list[str]:
    """An id names its own check alone. Anything else is a prefix: of whole words, unless it ends in `*`."""
    name = name.strip().lower()
    # The name may belong to a plugin that did not load, and that failure is the thing to report.
    if (ids := _ids(name, registry)) or registry.failures:
        return ids
    raise UsageError(f"{where}: there is no check or prefix {name!r}.{hint_for(name, _known_names(registry))}")


def may_be_of_a_plugin(name: str, registry: Registry) -> bool:
    """Whether a name is unknown, and is not just a known one misspelt."""
    name = name.strip().lower()
    return not _ids(name, registry) and not difflib.get_close_matches(name, _known_names(registry), cutoff=_MISSPELT)


def selected_ids(select: Iterable[str], ignore: Iterable[str], registry: Registry) -> set[str]:
    wanted = {id for name in select or ["*"] for id in ids_named(name, registry, "select")}
    return wanted.difference(id for name in ignore for id in ids_named(name, registry, "ignore"))


def severities_by_id(table: Mapping[str, Severity], registry: Registry) -> dict[str, Severity]:
    """Where two names cover one check, the longer decides."""
    names = sorted(table, key=lambda name: len(name.rstrip("*")))
    return {id: Severity(table[name]) for name in names for id in ids_named(name, registry, "severity")}


def _ids(name: str, registry: Registry) -> list[str]:
    prefix = name[:-1] if name.endswith("*") else name.removesuffix("-") + "-"
    return [name] if name in registry.checks else [id for id in registry.checks if id.startswith(prefix)]


def _known_names(registry: Registry) -> list[str]:
    return [*registry.checks, *{id.partition("-")[0] for id in registry.checks}]
