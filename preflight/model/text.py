"""Text from files and file names."""

import math
import unicodedata

UNMARKED = ("utf_16_le", "utf_16_be")


def encoding_of(data: bytes) -> str | None:
    """The codec of a config, manifest, list or log; None for what is text in none of the documented encodings."""
    wide = b"\0" in data.rstrip(b"\0")  # zeros at the end alone are padding, as a crash or a copy tool leaves it
    if data.isascii() and not wide:  # nearly every file, and the library takes 20 ms to import
        return "utf_8"
    from charset_normalizer import from_bytes

    encodings = ["utf_16", "utf_32", *(UNMARKED if wide else ("utf_8", "cp1252"))]
    readings = from_bytes(data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)
    # Not .best(), which looks for prose and so reads a class named "≥5" as Windows-1252.
    return min(readings, key=lambda reading: len(str(reading))).encoding if readings else None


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
