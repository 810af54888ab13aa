"""Keep a list of the DataLoaders that the script makes, and step in when it reads one."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from contextlib import suppress
from types import FrameType
from typing import Any, Callable

from ..imports import when_imported, wrap
from . import events

_ASSIGNMENT = re.compile(r"""\s*(?:self\.)?["']?([\w.]+(?:\[[^\]]+\])?)["']?\s*[=:]""")
_LIGHTNING_LOADERS = ("train_dataloader", "val_dataloader")


class Made:
    """One loader of the script, also where that is built anew for each epoch."""

    def __init__(self, loader: Any, site: list[tuple[str, int, str]]) -> None:
        self.number, self.loader, self.site = len(LOADERS), loader, site
        self.was_read = False

    @property
    def title(self) -> str:
        """As in "val_loader (train.py:31)"."""
        if not self.site:
            return f"number {self.number + 1}"
        file, line, name = self.site[0]
        for each in self.site:
            assigned = _ASSIGNMENT.match(linecache.getline(*each[:2]))
            shared = any(each in other.site for other in LOADERS if other is not self)
            if assigned and not shared:
                file, line, name = *each[:2], assigned[1]
                break
        twins = [other for other in LOADERS if other.site == self.site]
        name = f"number {self.number + 1}" if name.startswith("<") or twins[0] is not self else name
        return f"{name} ({os.path.basename(file)}:{line})"


LOADERS: list[Made] = []


class Hooks:
    on_read: Callable[[Made, Callable[[], Any]], Any] | None = None
    """Gets the loader, and the function that would begin the pass. Returns the iterator."""
    on_made: Callable[[Made], None] | None = None
    pid = 0


def watch() -> None:
    if not Hooks.pid:
        when_imported("torch.utils.data.dataloader", _change)
    Hooks.pid = os.getpid()


def entry_of(loader: Any) -> Made | None:
    """None for a library's own loader, and in any other process."""
    number = vars(loader).get("_preflight_number")
    return LOADERS[number] if number is not None and Hooks.pid == os.getpid() else None


def _change(module: Any) -> None:
    def build(original: Any, loader: Any, *arguments: Any, **options: Any) -> None:
        original(loader, *arguments, **options)
        if Hooks.pid == os.getpid():
            _add(loader, frames())

    def read(original: Any, loader: Any) -> Any:
        made = entry_of(loader)
        if not (made and Hooks.on_read):
            return original(loader)
        made.loader, made.was_read = loader, True
        return Hooks.on_read(made, lambda: original(loader))

    wrap(module.DataLoader, "__init__", build)
    wrap(module.DataLoader, "__iter__", read)


def frames() -> list[FrameType]:
    """The innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe())]


def _add(loader: Any, stack: list[FrameType]) -> None:
    if any(frame.f_globals.get("__name__") == "torchio.data.queue" for frame in stack):
        return  # a Queue reads its subjects through a loader of its own
    own = [frame for frame in stack if events.is_users(frame.f_code.co_filename)]
    site = [(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) for frame in own]
    made = _earlier(loader, site, stack[: stack.index(own[0])] if own else stack)
    if made is None:
        made = Made(loader, site)
        LOADERS.append(made)
    made.loader, loader._preflight_number = loader, made.number
    if Hooks.on_made:
        Hooks.on_made(made)


def _earlier(loader: Any, site: list[tuple[str, int, str]], libraries: list[FrameType]) -> Made | None:
    for frame in libraries:  # Lightning and Accelerate copy the user's loader, with another sampler
        for made in LOADERS:
            if frame.f_locals.get("dataloader") is made.loader:
                return made
    for made in LOADERS:
        if made.was_read and made.site[:2] == site[:2] and _size(made.loader) == _size(loader):
            return made
    return None


def _size(loader: Any) -> tuple[type, int | None]:
    return type(loader.dataset), length(loader.dataset)


def length(sized: Any) -> int | None:
    try:
        return len(sized)
    except (TypeError, NotImplementedError, OverflowError):
        return None


def ask_lightning() -> None:
    """Lightning reads one loader before it has asked for the other."""
    selves = (frame.f_locals.get("self") for frame in frames())
    trainer = next((each for each in selves if hasattr(type(each), "lightning_module")), None)
    for name in _LIGHTNING_LOADERS if trainer else ():
        if not any(function == name for made in LOADERS for _, _, function in made.site):
            with suppress(Exception):  # the script need not have one
                getattr(getattr(trainer, "datamodule", None) or trainer.lightning_module, name)()  # type: ignore[union-attr]
