"""Read a config or a baseline, however an editor saved it."""

from pathlib import Path

from preflight.model.errors import UsageError
from preflight.model.text import encoding_of


def read_saved_text(path: Path, what: str, *, most_mib: int) -> str:
    """The text with plain line ends and no byte-order mark. `what` names the file in an error."""
    try:
        with path.open("rb") as file:
            raw = file.read((most_mib << 20) + 1)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(raw) > most_mib << 20:
        raise UsageError(f"the {what} {path} is larger than the limit of {most_mib} MiB")
    if not (encoding := encoding_of(raw)):
        raise UsageError(f"the {what} {path} is not text; save it as UTF-8")
    return raw.decode(encoding).replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x00\x1a")
