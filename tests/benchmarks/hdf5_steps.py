"""Where a worker's time goes on small HDF5 files. Each step does all that the one before it does, and more."""

import statistics
import time

import deflate
import h5py
from h5py import h5d

from preflight.formats.hdf5 import reader as hdf5
from tests.support.running import read_file


def milliseconds_a_file(paths, rounds=7):
    """The median for each step by itself, then for all of them, and for h5py's own read."""
    starts = {path: _chunk_starts(path) for path in paths}

    def opening(path, each_chunk=None):
        file = hdf5.open_file(path)
        for key, corners in starts[path].items():
            dataset = h5d.open(file, key.encode())
            for corner in corners if each_chunk else ():
                each_chunk(dataset.read_direct_chunk(corner)[1])
        file.close()

    steps = {
        "opening": opening,
        "fetching chunks": lambda path: opening(path, len),
        "inflating": lambda path: opening(path, lambda stored: deflate.zlib_decompress(stored, 1 << 16)),
        "headers and assembly": lambda path: [list(stream.slabs) for stream in hdf5.read(path)],
        "measuring": read_file,
    }
    times = [[_timed(step, paths) for step in (*steps.values(), _plain_read)] for _ in range(rounds)]
    *sums, plain = map(statistics.median, zip(*times, strict=True))
    alone = {name: total - before for name, total, before in zip(steps, sums, [0, *sums], strict=False)}
    return {**alone, "in all": sums[-1], "h5py's read": plain}


def _chunk_starts(path):
    with h5py.File(path) as file:
        return {
            key: [tuple(part.start for part in box) for box in dataset.iter_chunks()] for key, dataset in file.items()
        }


def _plain_read(path):
    with h5py.File(path) as file:
        for dataset in file.values():
            dataset[()]


def _timed(step, paths):
    started = time.perf_counter()
    for path in paths:
        step(path)
    return 1000 * (time.perf_counter() - started) / len(paths)
