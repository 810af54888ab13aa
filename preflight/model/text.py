"""Text from files and file names."""

import math
import re
import unicodedata

UNMARKED = ("utf_16_le", "utf_16_be")
# Of two readings that are equally good, the first is taken.
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32", *UNMARKED]
_BYTES_COMPARED = 1 << 16
_ASCII_PAIR = re.compile(r"(?=[\t\r\n -~]{2})")


def encoding_of(data: bytes) -> str | None:
    """The codec of a config, manifest, list or log; None for what is text in none of the documented encodings."""
    if data.isascii() and b"\0" not in data:  # nearly every file, and the library takes 20 ms to import
        return "utf_8"
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they look like prose, and so takes some short lists of ids for Chinese in
    # UTF-16. Here it lists every possible reading, and the one that keeps the most ASCII (keys, paths, ids) is taken.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    possible = {name for reading in readings for name in reading.could_be_from_charset}
    start = data[:_BYTES_COMPARED]
    kept = {name: len(_ASCII_PAIR.findall(start.decode(name, "ignore"))) for name in _ENCODINGS if name in possible}
    # Nearly any bytes can be read as UTF-16 without a byte order mark, so that alone says nothing.
    return max((name for name in kept if kept[name] or name not in UNMARKED), key=kept.__getitem__, default=None)


def encodable(text: str) -> str:
    """Spell out the bytes of a file name that is not UTF-8, which no report format could hold."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


def composed(text: str) -> str:
    """With accents as Linux and Windows store them; macOS keeps them apart from their letters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)
