"""Choose the lines of a log that are worth reading, and undo what terminals, launchers and browsers did to them."""

import re
from collections import Counter
from collections.abc import Iterable

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\ufeff")
_PREFIX = re.compile(
    r"(?:> ?)*(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]*\]?:? )?"
    r"(?P<rank>(?:\[[A-Za-z]*\d+\]: ?|\[\d+,\d+\]<std\w+>:| *\d+: |\([^()]*pid=\d+[^()]*\) |[\w.-]+ +\| )*)"
)
# torch logs the traceback of what it recovered from as warnings, a line at a time.
_LOGGED_WARNING = re.compile(r"(?:W\d{4} \d\d:|.{0,80}\[WARNING\]).{0,1000}$")
EXCEPTION_NAME = r"[A-Z][A-Za-z0-9]*(?:Error|Exception|Interrupt)|Exception"
_JOINTS = re.compile(
    r'(?=Traceback \(most recent call last\)|File "[^"]{1,500}", line \d'
    r"|During handling of the above|The above exception|Exception in (?:thread|background worker))"
)
_NOTEBOOK_HEAD = re.compile(r"^-*\s*\w+ +(?=Traceback \(most recent call last\)(?!:))")
_RAISED = re.compile(
    r"(?:(?:Runtime|Value|Key|Index|Type|OS|Assertion|Attribute|Import|Buffer|EOF|Name|BlockingIO|FileNotFound|"
    rf"ModuleNotFound)Error|(?<![A-Za-z])(?:{EXCEPTION_NAME})): "
    r"|(?<!raise )(?<!except )(?:AssertionError|KeyboardInterrupt)\s*$"
)
_DROPPED = b"0123456789 \t#=>.-" + bytes(range(128, 256))
_BREAKS = bytes.maketrans(b"\r", b"\n")
_COLOUR = re.compile(rb"\x1b\[[;?]*[A-Za-z]")
_MOST_REMEMBERED_BYTES = 8 << 20
_MOST_EXAMINED = 500


def unwrap(raw: bytes) -> tuple[str, list[str]]:
    """The rank that wrote a line, and the line without colours or prefixes, as several if they were run together."""
    line = _ESCAPE.sub("", raw.decode(errors="replace")).replace("\xa0", " ").rstrip()
    prefix = _PREFIX.match(line)
    assert prefix
    indented = line[prefix.end() :]
    text = indented.lstrip()
    if not text or _LOGGED_WARNING.match(text):
        return prefix["rank"], [indented] if text else []
    pieces = _JOINTS.split(_NOTEBOOK_HEAD.sub("", text))
    first, *rest = (part for piece in pieces if piece.strip() for part in _split_at_exceptions(piece))
    return prefix["rank"], [indented.removesuffix(text) + first, *rest]


def _split_at_exceptions(piece: str) -> list[str]:
    spans = dict(match.span() for match in _RAISED.finditer(piece))
    ends = set(spans.values())
    starts = [start for start in spans if start not in ends]  # "InductorError: RuntimeError: ..." is one exception
    if not piece.startswith(('File "', "Traceback (")) or not starts:
        return [piece]
    return [piece[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]


class LineFilter:
    """Passes over the bulk of a log quickly.

    Without their digits and bars, the millions of progress lines of a long run have a handful of shapes. Only a shape
    that has not been seen before is searched for the phrases of the table.
    """

    def __init__(self, phrases: Iterable[str], always: Iterable[str]) -> None:
        """Lines that hold one of `always` never count as seen often enough."""
        self._phrases = {phrase.encode().translate(None, _DROPPED) for phrase in phrases}
        self._always = [phrase.encode().translate(None, _DROPPED) for phrase in always]
        self._ignored: set[bytes] = set()
        self._examined: Counter[bytes] = Counter()
        self._remembered = 0

    def select(self, block: bytes) -> set[int]:
        """The positions of the lines worth reading, where both CR and LF end a line."""
        if self._remembered > _MOST_REMEMBERED_BYTES:
            self._ignored, self._examined, self._remembered = set(), Counter(), 0
        shapes = block.translate(_BREAKS, _DROPPED).split(b"\n")
        if self._ignored.issuperset(shapes):
            return set()
        new = list(set(shapes) - self._ignored)
        matching = self._matching(new)
        self._ignored.update(shape for shape in new if shape not in matching)
        self._remembered += sum(len(shape) + 64 for shape in new)
        return {position for position, shape in enumerate(shapes) if shape in matching and self._still_wanted(shape)}

    def _matching(self, shapes: list[bytes]) -> set[bytes]:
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
        self._ignored.add(shape)
        return False
