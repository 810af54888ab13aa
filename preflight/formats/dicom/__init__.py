"""DICOM. This module stays free of pydicom, since every scan imports it."""

import re

# Without a preamble a file opens with an early tag of group 2 or 8, and then a type or a short length.
_FIRST_ELEMENT = re.compile(
    rb"[\x02\x08]\0[\0-\x20]\0(?:UL|UI|CS|OB|DA|\x04\0\0\0....[\x02\x08]\0|[\0-\x7f]\0\0\0.*(?:ISO|ORIG|DERI|1\.2\.840))",
    re.DOTALL,
)


def recognises(head: bytes) -> bool:
    return head[128:132] == b"DICM" or _FIRST_ELEMENT.match(head) is not None
