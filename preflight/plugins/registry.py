"""Find checks, formats and layouts: in entry points, in plugin files, and the built-in formats and layouts."""

import dataclasses
import importlib
import os
import pkgutil
import sys
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from preflight.formats import BUILT_IN_FORMATS
from preflight.model.check import Check
from preflight.model.errors import UsageError, describe, did_you_mean
from preflight.model.plugin import Format, Layout

GROUPS = ("preflight.checks", "preflight.formats", "preflight.layouts")
BUILT_IN_CHECKS = "preflight_checks"
_CORE_PARTS = ("preflight.layouts", "preflight.nnunet.preprocessed", "preflight.policy.policy_checks")

Part = Check | Format | Layout
_P = TypeVar("_P", Check, Format, Layout)


def _is_only_thread() -> bool:
    return all(thread.daemon for thread in threading.enumerate() if thread is not threading.current_thread())


@dataclass
class Registry:
    checks: dict[str, Check] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=lambda: {f.name: f for f in BUILT_IN_FORMATS})
    layouts: dict[str, Layout] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a plugin did not load, or its layout broke, by its name."""
    worker_sources: list[str] = field(default_factory=list)
    """The plugins that hold formats or voxel checks, which workers must load too."""
    origins: dict[str, str] = field(default_factory=dict)
    """The plugin that brought each check that is not built in."""
    has_plugins: bool = False
    """Some check, format or layout is not built in."""
    _may_divert: bool = field(default_factory=_is_only_thread, repr=False)
    _seen: list[Part] = field(default_factory=list, repr=False)

    def check(self, id: str) -> Check:
        if id not in self.checks:
            raise UsageError(f"there is no check {id!r}.{hint_for(id, self.checks)}")
        return self.checks[id]

    @contextmanager
    def prints_to_stderr(self) -> Iterator[None]:
        """Keep what a plugin and its child processes print out of the report.

        All threads share stdout, so it is left alone where the caller has other threads.
        """
        with ExitStack() as undo:
            if self._may_divert:
                _flush()
                with suppress(OSError):  # pythonw and some services have no standard streams
                    saved = os.dup(1)
                    undo.callback(os.close, saved)
                    os.dup2(2, 1)
                    undo.callback(os.dup2, saved, 1)
                    undo.callback(_flush)
                undo.enter_context(redirect_stdout(sys.stderr))
            yield

    def load(self, source: str) -> None:
        """Take in a Python file, a module, every module of a package, or one `module:object`."""
        failures, found = len(self.failures), False
        with nullcontext() if _is_built_in(source) else self.prints_to_stderr():
            for name in self._modules_of(source):
                try:
                    parts = _parts_in(name)
                except (Exception, SystemExit) as error:
                    self._fail(name, error)
                    continue
                found = found or bool(parts)
                for part in parts:
                    self.add(part, name)
        if not found and len(self.failures) == failures and not _is_built_in(source):
            self.failures[source] = "it holds no check, format or layout; is a decorator such as @case_check missing?"

    def add(self, part: Part, source: str) -> None:
        if any(part is seen for seen in self._seen):  # one module may import what another defines
            return
        self._seen.append(part)
        foreign = not _is_built_in(source)
        self.has_plugins |= foreign
        if isinstance(part, Layout):
            layout = dataclasses.replace(part, arrange=self.prints_to_stderr()(part.arrange)) if foreign else part
            self._claim(self.layouts, part.name, layout, source)
        elif isinstance(part, Format):
            if self._claim(self.formats, part.name, part, source):
                self._needed_in_workers(source)
        elif self._claim(self.checks, part.id, part, source):
            if foreign:
                self.origins[part.id] = source
            if part.voxels:
                self._needed_in_workers(source)

    def _claim(self, table: dict[str, _P], name: str, part: _P, source: str) -> bool:
        if table.setdefault(name, part) is not part:
            self.failures[source] = f"the {type(part).__name__.lower()} name {name!r} is taken"
        return table[name] is part

    def _needed_in_workers(self, source: str) -> None:
        if source not in self.worker_sources:
            self.worker_sources.append(source)

    def _modules_of(self, source: str) -> list[str]:
        if source.endswith(".py") or ":" in source:
            return [source]
        try:
            folders = getattr(importlib.import_module(source), "__path__", [])
            inner = [module.name for module in pkgutil.walk_packages(folders, f"{source}.", onerror=lambda _: None)]
        except (Exception, SystemExit) as error:
            self._fail(source, error)
            return []
        return [source, *(name for name in inner if not name.endswith(".__main__"))]

    def _fail(self, source: str, error: BaseException) -> None:
        if os.environ.get("PREFLIGHT_DEBUG") and not _is_built_in(source):
            raise error
        self.failures[source] = describe(error)


def discover(plugin_files: Sequence[Path] = ()) -> Registry:
    for path in plugin_files:
        if not os.path.isfile(path) or path.suffix != ".py":
            raise UsageError(f"the plugin {path} is not a Python file that exists")
    registry = Registry()
    installed = _entry_points()
    if BUILT_IN_CHECKS not in installed:
        registry.failures[BUILT_IN_CHECKS] = "the built-in checks are not registered; install medpreflight with pip"
    # What is built in comes first, so that a plugin cannot take one of its names.
    ordered = sorted(installed, key=lambda source: (source != BUILT_IN_CHECKS, source))
    files = (str(path.resolve()) for path in plugin_files)
    for source in dict.fromkeys([*_CORE_PARTS, *ordered, *files]):
        registry.load(source)
    return registry


def hint_for(unknown: str, known: Iterable[str]) -> str:
    """What to say after "there is no check": it is misspelt, or its plugin is not loaded."""
    nearest = did_you_mean(unknown, known) or " `preflight checks` lists them."
    return f"{nearest} If it comes from a plugin, pass --plugin FILE or install the plugin."


def _entry_points() -> set[str]:
    from importlib.metadata import entry_points

    points = entry_points()
    values = (point.value for group in GROUPS for point in points.select(group=group))
    return {value.partition("[")[0].replace(" ", "") for value in values}  # "module : object [extra]" is allowed


def _is_built_in(source: str) -> bool:
    return not source.endswith(".py") and source.partition(".")[0] in ("preflight", BUILT_IN_CHECKS)


def _flush() -> None:
    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()


def _parts_in(source: str) -> list[Part]:
    if source.endswith(".py"):
        objects = list(vars(_import_file(source)).values())
    elif ":" in source:
        named = pkgutil.resolve_name(source)
        objects = list(named) if isinstance(named, list | tuple) else [named]
    else:
        objects = list(vars(importlib.import_module(source)).values())
    return [found for found in objects if isinstance(found, Part)]


def _import_file(path: str) -> ModuleType:
    name = f"_preflight_plugin_{zlib.crc32(path.encode(errors='replace')):08x}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    # As for a script: the modules beside it can be imported, and no bytecode is left that could outlive an edit.
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)
    exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module
