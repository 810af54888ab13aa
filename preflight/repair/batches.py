"""Work on many files at once."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from preflight.processes.progress import Progress
from preflight.processes.workers import Failure, Tick, Workers

_Result = TypeVar("_Result")
_BLOCK_BYTES = 1 << 20


def run_tasks(
    workers: Workers, task: str, payloads: Sequence[object], sizes: Sequence[int], result: type[_Result], bar: Progress
) -> Iterator[tuple[int, _Result | Failure]]:
    """The index of each payload with its result, as they finish."""
    with bar:
        for index, event in workers.events(task, payloads, sizes):
            bar.advance(0 if isinstance(event, Tick) else sizes[index])
            if isinstance(event, Failure):
                yield index, event
            elif isinstance(event, bytes):
                yield index, msgspec.msgpack.decode(event, type=result)


def digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            sha = hashlib.sha256()
            with path.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    sha.update(block)
            return sha.hexdigest()
    return None


def digests(paths: Iterable[Path]) -> dict[Path, str | None]:
    distinct = set(paths)
    with ThreadPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(digest, distinct), strict=True))
