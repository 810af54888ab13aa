"""The table of symptoms, which lies in symptoms/*.toml."""

import functools
import re
from pathlib import Path

import msgspec

from preflight.model.log import Role

# A line has the first symptom that fits, so the narrow ones come before the broad ones.
_FILES = (
    *("harmless", "windows", "hdf5", "gpu", "versions", "install", "checkpoints", "workers", "nnunet", "nnunet_runs"),
    *("transforms", "data", "losses", "networks", "scripts", "consequences", "general"),
)
_REACH = 1000


class Symptom(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    role: Role = "cause"
    text: tuple[str, ...]
    """A line must hold one of these, letter for letter."""
    pattern: str = ""
    """A regular expression that the line must match too."""
    frames: str = ""
    """One that its traceback must match: a line `path in function: source` for each frame, the innermost last."""
    message: str = ""
    """One that the exception's message must match, with its further lines."""
    raised: bool = False
    """Whether it counts only in an exception, since a healthy run may print the same words."""
    general: bool = False
    """Whether it only says what such an exception usually means. The error then still counts as unknown."""
    meaning: str = ""
    causes: tuple[str, ...] = ()
    """Where there are several: each with its remedy, the likeliest first."""
    fix: str = ""
    confirm: str = ""
    settled: bool = True
    in_warnings: bool = False
    """Whether it is a failure even where Python prints it as a warning, or as an exception that it ignored."""
    repeats: int = 1
    """It is only a hint until it has occurred this often, and from then on no finished run outweighs it."""

    @property
    def advice(self) -> str:
        causes = [f"{number}. {cause}" for number, cause in enumerate(self.causes, 1)]
        return "\n".join(filter(None, [self.fix, "Possible causes, the likeliest first:" * bool(causes), *causes]))

    def fits(self, line: str, frames: str, message: str) -> bool:
        for phrase in self.text:
            at = line.find(phrase)
            if at >= 0 and re.search(self.pattern, line[max(0, at - _REACH) : at + _REACH]):
                return bool(re.search(self.frames, frames) and re.search(self.message, message))
        return False


@functools.cache
def symptoms() -> tuple[Symptom, ...]:
    files = (Path(__file__).with_name("symptoms") / f"{name}.toml" for name in _FILES)
    tables = (msgspec.toml.decode(file.read_bytes()) for file in files)
    entries = [table.get("defaults", {}) | entry for table in tables for entry in table["symptom"]]
    return msgspec.convert(entries, tuple[Symptom, ...])


def recognise(line: str, frames: str = "", message: str = "", *, raised: bool = True) -> Symptom | None:
    candidates = (symptom for symptom in symptoms() if raised or not symptom.raised)
    message = message or line[: 4 * _REACH]
    return next((symptom for symptom in candidates if symptom.fits(line, frames, message)), None)


def known_fix(error: str) -> str | None:
    symptom = recognise(error)
    return symptom.advice if symptom and symptom.role == "cause" and not symptom.general else None
