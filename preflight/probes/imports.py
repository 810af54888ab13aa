"""Change a library once the user's code has imported it, so that the order of its imports stays its own."""

from __future__ import annotations

import functools
import importlib.util
import sys
from typing import Any, Callable

Change = Callable[[Any], None]


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Change]] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        loader: Any = spec and spec.loader
        if loader and not isinstance(loader, type):
            execute = loader.exec_module

            def execute_and_change(module: Any) -> None:
                execute(module)
                for change in self.waiting.pop(module.__name__, ()):
                    change(module)

            loader.exec_module = execute_and_change
        return spec


_FINDER = _Finder()


def when_imported(name: str, change: Change) -> None:
    if name in sys.modules:
        change(sys.modules[name])
        return
    _FINDER.waiting.setdefault(name, []).append(change)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Have `owner.name(...)` call `around(original, ...)`, where the library's version has that name."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def call(*arguments: Any, **options: Any) -> Any:
        return around(original, *arguments, **options)

    vars(call)["__prepare_scriptable__"] = lambda: original  # what torch.jit.script is to compile
    setattr(owner, name, call)


def wrap_when_imported(module: str, function: str, around: Callable[..., Any]) -> None:
    """`function` may be dotted, as in "File.__init__"."""
    *owners, name = function.split(".")

    def change(owner: Any) -> None:
        for each in owners:
            owner = getattr(owner, each, None)
        if owner is not None:
            wrap(owner, name, around)

    when_imported(module, change)
