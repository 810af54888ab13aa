"""Pass over the bulk of a log quickly.

Without their digits and bars, the millions of progress lines of a long run have a handful of shapes. Only a shape
that has not been seen before is searched for the phrases of the table.
"""

import re
from collections import Counter
from collections.abc import Iterable

_DROPPED = b"0123456789 \t#=>.-" + bytes(range(128, 256))
_BREAKS = bytes.maketrans(b"\r", b"\n")
_COLOUR = re.compile(rb"\x1b\[[;?]*[A-Za-z]")
_MOST_REMEMBERED_BYTES = 8 << 20
_MOST_EXAMINED = 500


class Sieve:
    def __init__(self, phrases: Iterable[str], always: Iterable[str]) -> None:
        """Lines that hold one of `always` never count as seen often enough."""
        self._phrases = {phrase.encode().translate(None, _DROPPED) for phrase in phrases}
        self._always = [phrase.encode().translate(None, _DROPPED) for phrase in always]
        self._dull: set[bytes] = set()
        self._examined: Counter[bytes] = Counter()
        self._remembered = 0

    def sift(self, block: bytes) -> set[int]:
        """The positions of the lines worth reading, where both CR and LF end a line."""
        if self._remembered > _MOST_REMEMBERED_BYTES:
            self._dull, self._examined, self._remembered = set(), Counter(), 0
        shapes = block.translate(_BREAKS, _DROPPED).split(b"\n")
        if self._dull.issuperset(shapes):
            return set()
        new = list(set(shapes) - self._dull)
        telling = self._telling(new)
        self._dull.update(shape for shape in new if shape not in telling)
        self._remembered += sum(len(shape) + 64 for shape in new)
        return {position for position, shape in enumerate(shapes) if shape in telling and self._still_wanted(shape)}

    def _telling(self, shapes: list[bytes]) -> set[bytes]:
        text = _COLOUR.sub(b"", b"\n".join(shapes))
        present = [phrase for phrase in self._phrases if phrase in text]
        if not present:
            return set()
        pairs = zip(shapes, text.split(b"\n"), strict=True)
        return {shape for shape, plain in pairs if any(phrase in plain for phrase in present)}

    def _still_wanted(self, shape: bytes) -> bool:
        self._examined[shape] += 1
        if self._examined[shape] < _MOST_EXAMINED:
            return True
        if any(phrase in shape for phrase in self._always):
            self._examined[shape] = 0
            return True
        self._dull.add(shape)
        return False
