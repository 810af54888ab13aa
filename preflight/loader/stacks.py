"""Python stacks, from a probe's records or from faulthandler's text."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from preflight.processes.supervisor import LAUNCHER

_FATAL = {
    "Segmentation fault": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Aborted": "SIGABRT",
    "Floating": "SIGFPE",
    "Illegal instruction": "SIGILL",
}
_MOST_SHOWN = 8
_WRAPPERS = re.compile(r"imports|guard|rehearsal|loader.(made|one_rank|events)")
"""The probe's modules whose frames lie among the user's."""


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def in_library(self) -> bool:
        return bool(re.search(r"-packages[/\\]|[/\\][lL]ib[/\\](python\d|\w+\.py)|^<|\.pyx$", self.file))

    def __str__(self) -> str:
        if self.in_library:
            file = re.sub(r".*(-packages|python\d[\d.]*)[/\\]", "", self.file)
        else:
            file = self.file.removeprefix(os.getcwd() + os.sep)
        return f"{file}:{self.line} in {self.function}"


def users_part(frames: Iterable[Sequence[Any]]) -> tuple[Frame, ...]:
    """The frames, innermost last, without the probe's own and those that lead to them."""
    stack = [Frame(*frame) for frame in frames]
    probes = str(LAUNCHER.resolve().parent)
    ours = [frame.file.startswith(probes) for frame in stack]
    entries = [n for n, frame in enumerate(stack) if ours[n] and not _WRAPPERS.match(frame.file[len(probes) + 1 :])]
    start = entries[-1] if entries else 0
    return tuple(f for f, own in zip(stack[start:], ours[start:], strict=True) if not own and "<frozen" not in f.file)


def own_frames(stack: Iterable[Frame]) -> list[Frame]:
    """Those in the user's files, and not in a library."""
    return [frame for frame in stack if not frame.in_library]


def from_dump(text: str) -> tuple[Frame, ...]:
    """The stack of the thread that crashed, or else of the main one, which faulthandler lists last."""
    threads = re.split(r"(?m)^(?=Current thread|Thread 0x|Stack \(most)", text)
    current = [thread for thread in threads if thread.startswith("Current thread 0x") and "File" in thread]
    thread = current[0] if current and fatal_signal(text) else next((t for t in threads[::-1] if "File" in t), "")
    found = re.findall(r'File "(.*)", line (\d+) in (.*)', thread)
    return users_part((_unescaped(file), int(line), _unescaped(name)) for file, line, name in reversed(found))


def fatal_signal(text: str) -> str | None:
    return next((name for words, name in _FATAL.items() if f"Fatal Python error: {words}" in text), None)


def shortened(stack: Sequence[Frame]) -> tuple[str, ...]:
    """The user's own frames and the innermost ones, which is where a cause is to be found."""
    kept = [frame for position, frame in enumerate(stack) if not frame.in_library or position >= len(stack) - 3]
    return tuple(map(str, kept[-_MOST_SHOWN:]))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(?:x([89a-f][0-9a-f])|u([0-9a-f]{4}))", lambda match: chr(int(match[1] or match[2], 16)), text)
