"""Remember the facts of files that have not changed, and their pictures.

A dataset's entries lie in segments that are written whole and renamed into place. So the cache needs no lock, two
scans may share it, and an interrupted scan keeps what it had read. Whatever goes wrong here costs only time.
"""

import functools
import os
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from preflight.model.file import TRANSIENT
from preflight.model.picture import Picture
from preflight.model.version import __version__
from preflight.reading.listing import Stamp, stamp
from preflight.reading.task import ReadResult

T = TypeVar("T")

_LIBRARIES = (
    "numpy",
    "h5py",
    "hdf5plugin",
    "nibabel",
    "SimpleITK",
    "PIL",
    "tifffile",
    "imagecodecs",
    "blosc2",
    "pydicom",
    "scipy",
)
_FLUSH_SECONDS = 3.0
_SEGMENT_ENTRIES = 2000
_SPARE_SEGMENTS = 24
_UNUSED_SECONDS = 30 * 86400


class _Cached(msgspec.Struct, array_like=True, gc=False):
    stamps: tuple[Stamp | None, ...]
    """Of the file, or of each member of the source."""
    result: ReadResult


class Cache:
    def __init__(self, target: Path, plugin_sources: Sequence[str] = ()) -> None:
        self._folder = _folder_of(target, plugin_sources)
        self._stored: dict[str | tuple[str, ...], list[_Cached]] = {}
        self._segments: list[Path] = []
        self._loaded = 0
        self._used: list[_Cached] = []
        self._pending: list[_Cached] = []
        self._flushed = time.monotonic()
        with suppress(OSError):
            self._load()

    def get(self, source: str | tuple[str, ...], now: tuple[Stamp | None, ...]) -> ReadResult | None:
        """By the name of a file, or by those of a source's members."""
        for entry in self._stored.pop(source, ()):
            if entry.stamps == now and all(stamp(path) == then for path, then in entry.result.companions):
                self._used.append(entry)
                return entry.result
        return None

    def put(self, before: tuple[Stamp | None, ...], result: ReadResult) -> None:
        """The stamps are from `before` the reading, so a change meanwhile has outdated them."""
        file = result.file
        is_text = all(map(str.isprintable, file.members or [file.path]))
        if not is_text or any(problem.kind in TRANSIENT for problem in file.problems):
            return
        self._pending.append(_Cached(before, result))
        if len(self._pending) >= _SEGMENT_ENTRIES or time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._flushed = self._pending, [], time.monotonic()
        self._used += pending
        with suppress(OSError):
            self._write(pending)

    def tidy(self) -> None:
        """After a whole scan: drop outdated entries once they outweigh the rest, and the datasets not seen for long."""
        self.flush()
        outdated = self._loaded > 2 * len(self._used)
        with suppress(OSError):
            if outdated or len(self._segments) > _SPARE_SEGMENTS + len(self._used) // _SEGMENT_ENTRIES:
                for start in range(0, len(self._used), _SEGMENT_ENTRIES):
                    self._write(self._used[start : start + _SEGMENT_ENTRIES])
                for segment in self._segments:
                    segment.unlink(missing_ok=True)
            os.utime(self._folder)
            if not self._segments:
                _drop_unused(self._folder.parent)

    def _load(self) -> None:
        decoder = msgspec.msgpack.Decoder(list[_Cached])
        for segment in sorted(self._folder.glob("*.facts")):
            self._segments.append(segment)
            with suppress(OSError, msgspec.DecodeError):
                for entry in decoder.decode(_read_checked(segment)):
                    self._stored.setdefault(entry.result.file.members or entry.result.file.path, []).append(entry)
                    self._loaded += 1

    def _write(self, entries: list[_Cached]) -> None:
        if entries:
            _write_checked(self._folder / f"{os.urandom(8).hex()}.facts", msgspec.msgpack.encode(entries))


class PictureCache:
    """The pictures of a dataset's last HTML report, by the hash of what was asked for."""

    def __init__(self, root: Path, plugin_sources: Sequence[str] = ()) -> None:
        self._file = _folder_of(root, plugin_sources) / "last.pictures"

    def load(self) -> dict[bytes, Picture]:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(_read_checked(self._file), type=dict[bytes, Picture])
        return {}

    def save(self, pictures: dict[bytes, Picture]) -> None:
        with suppress(OSError):
            _write_checked(self._file, msgspec.msgpack.encode(pictures))


def _folder_of(target: Path, plugin_sources: Sequence[str]) -> Path:
    return cache_home() / xxhash.xxh3_128_hexdigest(ascii((target, _code_version(plugin_sources))).encode())


def _read_checked(path: Path) -> memoryview:
    content = memoryview(path.read_bytes() if path.is_file() else b"")
    if xxhash.xxh3_64_digest(content[8:]) != content[:8]:
        path.unlink()
        raise OSError(f"{path} is damaged")
    return content[8:]


def _write_checked(path: Path, body: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)  # it holds pictures of patients
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    try:
        draft.write_bytes(xxhash.xxh3_64_digest(body) + body)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def cache_home() -> Path:
    if chosen := os.environ.get("PREFLIGHT_CACHE_DIR"):
        return Path(chosen) / "facts"
    import platformdirs

    return platformdirs.user_cache_path("medpreflight", appauthor=False) / "facts"


class ScanCache:
    """What the last scan of a dataset made of it, under the hash of all that went into that."""

    def __init__(self, target: Path) -> None:
        self._file = _folder_of(target, ()) / "last.scan"

    def load(self, key: bytes, type: type[T]) -> T | None:
        with suppress(OSError, msgspec.DecodeError):
            if (content := _read_checked(self._file))[: len(key)] == key:
                return msgspec.msgpack.decode(content[len(key) :], type=type)
        return None

    def save(self, key: bytes, body: bytes) -> None:
        with suppress(OSError):
            _write_checked(self._file, key + body)


def _drop_unused(home: Path) -> None:
    for folder in home.glob("[0-9a-f]" * 32):
        if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def _code_version(plugin_sources: Iterable[str]) -> object:
    readers = [f"preflight.{part}" for part in ("formats", "measure", "model", "reading")]
    return code_version(readers, [*_LIBRARIES, *plugin_sources])


def code_version(packages: Iterable[str], others: Iterable[str]) -> object:
    """Of every module in our own `packages`, and of the first file of `others`.

    Stamps stand in for version numbers: they are quicker to get, and also follow an editable install.
    """
    stamps = [found for package in packages for found in _stamps_in(package)]
    stamps += [stamp(path) if (path := _origin(source)) else None for source in others]
    return __version__, [found and found[:3] for found in stamps]  # a container may number its inodes anew each run


@functools.cache  # a process keeps the code that it has loaded
def _stamps_in(package: str) -> list[Stamp | None]:
    paths: list[str] = []
    for folder, inner, names in os.walk(os.path.dirname(_origin(package) or "")):
        inner[:] = [name for name in inner if name != "__pycache__"]
        paths += (os.path.join(folder, name) for name in names if name.endswith(".py"))
    return [stamp(path) for path in sorted(paths)]


def _origin(source: str) -> str | None:
    if source.endswith(".py"):
        return source
    name = source.partition(":")[0]
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    spec = find_spec(name)
    return spec.origin if spec else None
