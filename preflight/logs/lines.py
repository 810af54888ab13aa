"""Undo what terminals, launchers and browsers do to the lines of a log."""

import re

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\ufeff")
_PREFIX = re.compile(
    r"(?:> ?)*(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,:+Z-]*\]?:? )?"
    r"(?P<rank>(?:\[[A-Za-z]*\d+\]: ?|\[\d+,\d+\]<std\w+>:| *\d+: |\([^()]*pid=\d+[^()]*\) |[\w.-]+ +\| )*)"
)
# torch logs the traceback of what it has got over as warnings, a line at a time.
_LOGGED_WARNING = re.compile(r"(?:W\d{4} \d\d:|.{0,80}\[WARNING\]).{0,1000}$")
EXCEPTION_NAME = r"[A-Z][A-Za-z0-9]*(?:Error|Exception|Interrupt)|Exception"
_JOINTS = re.compile(
    r'(?=Traceback \(most recent call last\)|File "[^"]{1,500}", line \d'
    r"|During handling of the above|The above exception|Exception in (?:thread|background worker))"
)
_RAISED = re.compile(
    r"(?:(?:Runtime|Value|Key|Index|Type|OS|Assertion|Attribute|Import|Buffer|EOF|Name|BlockingIO|FileNotFound|"
    rf"ModuleNotFound)Error|(?<![A-Za-z])(?:{EXCEPTION_NAME})): "
    r"|(?<!raise )(?<!except )(?:AssertionError|KeyboardInterrupt)\s*$"
)


def unwrap(raw: bytes) -> tuple[str, list[str]]:
    """The rank that wrote a line, and the line without colours or prefixes, as several if they were run together."""
    line = _ESCAPE.sub("", raw.decode(errors="replace")).replace("\xa0", " ").rstrip()
    prefix = _PREFIX.match(line)
    assert prefix
    indented = line[prefix.end() :]
    text = indented.lstrip()
    if not text or _LOGGED_WARNING.match(text):
        return prefix["rank"], [indented] if text else []
    first, *rest = (part for piece in _JOINTS.split(text) if piece.strip() for part in _split_at_exceptions(piece))
    return prefix["rank"], [indented.removesuffix(text) + first, *rest]


def _split_at_exceptions(piece: str) -> list[str]:
    spans = dict(match.span() for match in _RAISED.finditer(piece))
    ends = set(spans.values())
    starts = [start for start in spans if start not in ends]  # "InductorError: RuntimeError: ..." is one exception
    if not piece.startswith(('File "', "Traceback (")) or not starts:
        return [piece]
    return [piece[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]
