"""Open the gate of one run: the config file, with the caller's choices laid over it."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from preflight.model.errors import UsageError
from preflight.model.settings import Settings
from preflight.plugins.registry import Part, Registry, discover
from preflight.policy.config import find_config, read_config
from preflight.policy.gate import Gate
from preflight.policy.selection import may_be_of_a_plugin, split_names


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What the flags, or the arguments of `scan`, say."""

    config: Path | bool = True
    """A file; True to look for one; False for none."""
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    exclude: Sequence[str] = ()
    plugins: Sequence[Path | Part] = ()
    baseline: Path | None = None
    write_baseline: Path | None = None
    strict: bool | None = None
    reads_data: bool = True
    """False for a command that is given a path and scans nothing there."""


def open_gate(target: Path | None, choices: Choices) -> Gate:
    started = time.monotonic()
    config = find_config(target) if choices.config is True else choices.config or None
    configured = read_config(config) if config else Settings()
    registry = discover([plugin for plugin in choices.plugins if isinstance(plugin, Path)])
    for plugin in choices.plugins:
        if not isinstance(plugin, Path):
            registry.add(plugin, "__main__")
    gaps: tuple[str, ...] = ()
    # A scan would run the config's plugin, so it must not pass without it, unless --select has left it out.
    if config and (choices.select or target is None or not choices.reads_data):
        configured, unloaded = _without_unloaded(configured, registry, keep_select=not choices.select)
        if unloaded and not choices.select:
            gaps = (f"in the config, but not loaded with --plugin: {', '.join(unloaded)} not checked",)
    if config:
        try:  # on its own first, so that its mistakes are named as its own, and found even where a flag replaces them
            Gate(registry, msgspec.structs.replace(configured, baseline=None))
        except UsageError as error:
            raise UsageError(f"{config}: {error}") from None
    settings = _overlaid(configured, choices, target)
    return Gate(registry, settings, started, config, choices.write_baseline, gaps, configured)


def _without_unloaded(settings: Settings, registry: Registry, *, keep_select: bool) -> tuple[Settings, list[str]]:
    """The settings without what they say about checks of plugins that are not loaded, and the names of those."""
    waived = [waiver.check for waiver in settings.waivers]
    names = dict.fromkeys([*settings.select, *settings.options, *settings.severity, *waived, *settings.ignore])
    unloaded = [name for name in names if may_be_of_a_plugin(name, registry)]
    select = tuple(name for name in settings.select if name not in unloaded)
    known = msgspec.structs.replace(
        settings,
        select=select or (settings.select if keep_select else ()),  # an empty list would select everything
        ignore=tuple(name for name in settings.ignore if name not in unloaded),
        options={name: table for name, table in settings.options.items() if name not in unloaded},
        severity={name: level for name, level in settings.severity.items() if name not in unloaded},
        waivers=tuple(waiver for waiver in settings.waivers if waiver.check not in unloaded),
    )
    return known, unloaded


def _overlaid(configured: Settings, choices: Choices, target: Path | None) -> Settings:
    """To select is to say afresh what runs; ignored checks and excluded paths add to the config's."""
    select = split_names(choices.select)
    return msgspec.structs.replace(
        configured,
        strict=configured.strict if choices.strict is None else choices.strict,
        select=select or configured.select,
        ignore=(*(() if select else configured.ignore), *split_names(choices.ignore)),
        exclude=(*configured.exclude, *(_within(target, pattern) for pattern in choices.exclude)),
        baseline=str(choices.baseline) if choices.baseline else configured.baseline,
    )


def _within(target: Path | None, pattern: str) -> str:
    """A path as the shell completes it starts at the working directory, and a pattern at the dataset."""
    if target is None:
        return pattern
    root = Path(os.path.abspath(target if os.path.isdir(target) else target.parent))
    given = Path(os.path.abspath(pattern))
    leads_into_dataset = root in given.parents and (os.path.isabs(pattern) or not Path.cwd().is_relative_to(root))
    return f"/{given.relative_to(root).as_posix()}" if leads_into_dataset else pattern
