"""Damage a file in every way of one kind, and see what is said about it."""

import tracemalloc
from collections import Counter

from tests.support.running import read_file


def problem(path):
    """The kind and the words of a file's only problem."""
    (found,) = read_file(path).problems
    return found.kind, found.detail


def verdicts(path, versions, read=None):
    """How often each kind of problem came first as `path` took each content; None counts the passes."""
    found = Counter()
    for content in versions:
        path.write_bytes(content)
        file = read_file(read or path)
        found[None if file.readable else file.problems[0].kind] += 1
    return found


def truncations(path, read=None):
    whole = path.read_bytes()
    assert read_file(read or path).problems == ()
    return set(verdicts(path, (whole[:length] for length in range(1, len(whole))), read))


def flips(path, positions):
    whole = path.read_bytes()
    return set(verdicts(path, (whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :] for at in positions)))


def read_with_peak(path):
    """The facts of a file, and the most bytes that Python and NumPy held while reading it."""
    read_file(path)  # imports are no part of it
    tracemalloc.start()
    try:
        return read_file(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
