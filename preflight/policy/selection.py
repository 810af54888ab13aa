"""Resolve the ids and prefixes that a policy names."""

from collections.abc import Iterable, Mapping

from preflight.model.errors import UsageError, did_you_mean
from preflight.model.finding import Severity
from preflight.plugins.registry import Registry


def ids_named(name: str, registry: Registry, where: str) -> list[str]:
    """An id names its own check alone. Anything else is a prefix: of whole words, unless it ends in `*`."""
    name = name.strip().lower()
    if name in registry.checks:
        return [name]
    prefix = name[:-1] if name.endswith("*") else name.removesuffix("-") + "-"
    ids = [id for id in registry.checks if id.startswith(prefix)]
    # The name may belong to a plugin that did not load, and that failure is the thing to report.
    if ids or registry.failures:
        return ids
    topics = {id.partition("-")[0] for id in registry.checks}
    hint = did_you_mean(name, [*registry.checks, *topics]) or " `preflight checks` lists them."
    raise UsageError(f"{where}: there is no check or prefix {name!r}.{hint}")


def selected_ids(select: Iterable[str], ignore: Iterable[str], registry: Registry) -> set[str]:
    wanted = {id for name in select or ["*"] for id in ids_named(name, registry, "select")}
    return wanted.difference(id for name in ignore for id in ids_named(name, registry, "ignore"))


def severities_by_id(table: Mapping[str, Severity], registry: Registry) -> dict[str, Severity]:
    """Where two names cover one check, the longer decides."""
    names = sorted(table, key=lambda name: len(name.rstrip("*")))
    return {id: Severity(table[name]) for name in names for id in ids_named(name, registry, "severity")}
