"""Recognise the reports and baselines that preflight saves, in this release and in earlier ones."""

import re

RECORD = "preflight_repairs.json"
"""What `preflight fix` writes into its copy."""
HEAD_BYTES = 4096
"""How much of the start of a file is enough to tell."""

_VERDICT = rb"(?:PASS|FAIL|INCOMPLETE)"
_VERDICT_LINE = _VERDICT + rb"(?: \(.*\))?  (?:[\d,]+ checks? [a-z]+|no check ran)"
_FIRST_BLOCK = (
    rb"(?:error|warning|info|waived|skipped|explained|deselected|not applicable|repair|repaired|judged)"
    rb"  [a-z-][a-z0-9-]*[\s,]|no repair  |crashed  the |" + _VERDICT_LINE
)
_SECOND_LINE = rb"  (?:inferred|not read|splits): |  [\d,]+ trainable \d+D cases?\n"
_TEXT = rb".*\n(?:%b)|(?:.*\n\n)?(?:%b)" % (_SECOND_LINE, _FIRST_BLOCK)
_OTHER_FORMATS = (
    rb'\{\s*"schema_version":\s*\d+,\s*"preflight_version":',
    rb"<!doctype html>(?s:.*)<title>%b: " % _VERDICT + rb'(?s:.*) - preflight</title>\s*<link rel="icon"',
    rb'<\?xml [^>]*>\s*<testsuites [^>]*name="preflight"',
    rb"## preflight [a-z -]+: %b\n" % _VERDICT,
    rb"case,verdict,errors,warnings,checks,patient,splits,",
)
_BASELINE = rb'\{\s*"preflight_(?:baseline|repairs)":'


def is_own_file(head: bytes) -> bool:
    """Whether these first bytes are those of a report, in any format, of a baseline or of a record of repairs."""
    return re.match(b"|".join([*_OTHER_FORMATS, _TEXT, _BASELINE]), _plain(head[:HEAD_BYTES])) is not None


def is_only_a_report(head: bytes, last_line: bytes) -> bool:
    """A job's log may start or end with a text report, so that format is known by both of its ends."""
    head = _plain(head[:HEAD_BYTES])
    if re.match(_TEXT, head) and re.match(_VERDICT_LINE, _plain(last_line)):
        return True
    return re.match(b"|".join(_OTHER_FORMATS), head) is not None


def _plain(text: bytes) -> bytes:
    """Git may change the line ends, and PowerShell's `>` saves UTF-16 with a byte-order mark."""
    return text.translate(None, b"\0\r").lstrip(b"\xef\xbb\xbf\xff\xfe")
