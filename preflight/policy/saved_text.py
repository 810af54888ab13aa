"""Read a config or a baseline, however an editor saved it."""

import codecs
from pathlib import Path

from preflight.model.errors import UsageError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_saved_text(path: Path, what: str, *, most_mib: int) -> str:
    """The text with plain line ends and no byte-order mark. `what` names the file in an error."""
    try:
        with path.open("rb") as file:
            raw = file.read((most_mib << 20) + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(raw) > most_mib << 20:
        raise UsageError(f"the {what} {path} is larger than the limit of {most_mib} MiB")
    try:
        text = _decode(raw)
    except UnicodeDecodeError:
        raise UsageError(f"the {what} {path} is not text; save it as UTF-8") from None
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x00\x1a")


def _decode(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding)
    if b"\x00" in raw[:2]:  # UTF-16 without a mark: both formats start with an ASCII character
        return raw.decode("utf-16-le" if raw[0] else "utf-16-be")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252")  # Notepad's "ANSI"
