"""Find checks, formats and layouts: in entry points, in plugin files, and the built-in formats and layouts."""

import importlib
import importlib.util
import pkgutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from preflight.formats import BUILT_IN_FORMATS
from preflight.model.check import Check
from preflight.model.errors import UsageError, describe, did_you_mean
from preflight.model.plugin import Format, Layout

GROUPS = ("preflight.checks", "preflight.formats", "preflight.layouts")


@dataclass
class Registry:
    checks: dict[str, Check] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=lambda: {f.name: f for f in BUILT_IN_FORMATS})
    layouts: dict[str, Layout] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a plugin did not load, by its name."""
    worker_sources: list[str] = field(default_factory=list)
    """The plugins that hold formats or voxel checks, which workers must load too."""

    def check(self, id: str) -> Check:
        if id not in self.checks:
            raise UsageError(f"there is no check {id!r}.{did_you_mean(id, self.checks)}")
        return self.checks[id]

    def load(self, source: str) -> None:
        """Take in a Python file, a module, every module of a package, or one `module:object`."""
        for name in self._modules_of(source):
            try:
                for found in _objects_in(name):
                    self._add(found, name)
            except (Exception, SystemExit) as error:
                self.failures[name] = describe(error)

    def _modules_of(self, source: str) -> list[str]:
        if source.endswith(".py") or ":" in source:
            return [source]
        try:
            folders = getattr(importlib.import_module(source), "__path__", [])
            inner = [module.name for module in pkgutil.walk_packages(folders, f"{source}.", onerror=lambda _: None)]
        except (Exception, SystemExit) as error:
            self.failures[source] = describe(error)
            return []
        return [source, *(name for name in inner if not name.endswith(".__main__"))]

    def _add(self, found: object, source: str) -> None:
        if isinstance(found, Check):
            if self.checks.setdefault(found.id, found) is not found:
                raise ValueError(f"the check id {found.id!r} is taken")
        elif isinstance(found, Format):
            self.formats[found.name] = found
        elif isinstance(found, Layout):
            self.layouts[found.name] = found
        in_worker = isinstance(found, Format) or (isinstance(found, Check) and found.voxels)
        if in_worker and source not in self.worker_sources:
            self.worker_sources.append(source)


def discover(plugin_files: Sequence[Path] = ()) -> Registry:
    from importlib.metadata import entry_points

    registry = Registry()
    registry.load("preflight.layouts")
    points = entry_points()
    sources = {point.value for group in GROUPS for point in points.select(group=group)}
    if "preflight_checks" not in sources:
        registry.failures["preflight_checks"] = "the built-in checks are not registered; install medpreflight with pip"
    # The built-in checks come first, so that a plugin cannot take one of their ids.
    for source in sorted(sources, key=lambda source: (source != "preflight_checks", source)):
        registry.load(source)
    for path in plugin_files:
        if not path.is_file() or path.suffix != ".py":
            raise UsageError(f"the plugin {path} is not a Python file that exists")
        registry.load(str(path.resolve()))
    return registry


def _objects_in(source: str) -> Iterator[object]:
    if source.endswith(".py"):
        yield from list(vars(_import_file(source)).values())
    elif ":" in source:
        yield pkgutil.resolve_name(source)
    else:
        yield from list(vars(importlib.import_module(source)).values())


def _import_file(path: str) -> ModuleType:
    name = f"_preflight_plugin_{zlib.crc32(path.encode(errors='replace')):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot import {path}")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
