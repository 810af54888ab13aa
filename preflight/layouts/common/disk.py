"""All that a layout may ask of the file system and of the variables.

The answers are noted, so that a later scan can tell whether the layouts would find the same again.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import xxhash

Answer = tuple[str, str, tuple[int, ...], bytes]
"""The function that was asked, its path and other arguments, and a hash of what it gave or raised."""
_P = ParamSpec("_P")
_R = TypeVar("_R")

_QUESTIONS: dict[str, Callable[..., object]] = {}
_answers: ContextVar[set[Answer] | None] = ContextVar("answers", default=None)


@contextmanager
def noting(answers: set[Answer]) -> Iterator[None]:
    token = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(token)


def still_holds(answer: Answer) -> bool:
    name, path, more, then = answer
    try:
        return _hashed(_QUESTIONS[name](path, *more)) == then
    except (OSError, ValueError) as error:
        return _hashed(error) == then


def _hashed(outcome: object) -> bytes:
    return xxhash.xxh3_128_digest(b"b" + outcome if isinstance(outcome, bytes) else ascii(outcome).encode())


def _noted(ask: Callable[Concatenate[str, _P], _R]) -> Callable[Concatenate[str | Path, _P], _R]:
    _QUESTIONS[ask.__name__] = ask

    def noted(path: str | Path, /, *more: Any) -> _R:
        path, answers = os.fspath(path), _answers.get()
        outcome: Any = None
        try:
            outcome = _QUESTIONS[ask.__name__](path, *more)
        except (OSError, ValueError) as error:
            outcome = error
            raise
        finally:
            if answers is not None:
                answers.add((ask.__name__, path, more, _hashed(outcome)))
        return outcome  # type: ignore[no-any-return]

    return noted  # type: ignore[return-value]


@_noted
def exists(path: str) -> bool:
    return os.path.exists(path)


@_noted
def has_entry(path: str) -> bool:
    """A broken link counts too."""
    return os.path.lexists(path)


@_noted
def is_folder(path: str) -> bool:
    return os.path.isdir(path)


@_noted
def absolute(path: str) -> str:
    """With forward slashes."""
    return os.path.abspath(path).replace(os.sep, "/")


@_noted
def with_variables(path: str) -> str:
    return os.path.expandvars(path)


@_noted
def names_in(folder: str) -> list[str]:
    return sorted(os.listdir(folder))


@_noted
def files_in(folder: str) -> list[str]:
    return sorted(next(os.walk(folder), ("", [], []))[2])


@_noted
def folders_in(folder: str) -> list[str]:
    """Without links."""
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))


@_noted
def first_bytes(path: str, count: int, /) -> bytes:
    """The start of a regular file. Anything else raises OSError, since opening a pipe would block."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise OSError("not a regular file")
    with open(path, "rb") as file:
        return file.read(min(count, os.fstat(file.fileno()).st_size))
