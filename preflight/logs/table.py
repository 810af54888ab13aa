"""The table of symptoms, which lies in symptoms/*.toml."""

import functools
import re
from pathlib import Path

import msgspec

from preflight.model.log import Role

# A line has the first symptom that fits, so the narrow ones come before the broad ones.
_FILES = ("harmless", "hdf5", "gpu", "install", "workers", "nnunet", "data", "consequences")
_REACH = 1000


class Symptom(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    role: Role = "cause"
    text: tuple[str, ...]
    """A line must hold one of these, letter for letter."""
    pattern: str = ""
    """A regular expression that the line must match too."""
    meaning: str = ""
    fix: str = ""
    confirm: str = ""
    settled: bool = True
    in_warnings: bool = False
    """Whether it is a failure even where Python prints it as a warning, or as an exception that it ignored."""
    repeats: int = 1
    """It is only a hint until it has occurred this often, and from then on no finished run outweighs it."""

    def fits(self, line: str) -> bool:
        for phrase in self.text:
            at = line.find(phrase)
            if at >= 0 and re.search(self.pattern, line[max(0, at - _REACH) : at + _REACH]):
                return True
        return False


@functools.cache
def symptoms() -> tuple[Symptom, ...]:
    files = (Path(__file__).with_name("symptoms") / f"{name}.toml" for name in _FILES)
    tables = (msgspec.toml.decode(file.read_bytes(), type=dict[str, list[Symptom]]) for file in files)
    return tuple(symptom for table in tables for symptom in table["symptom"])


def recognise(line: str) -> Symptom | None:
    return next((symptom for symptom in symptoms() if symptom.fits(line)), None)


def known_fix(error: str) -> str | None:
    symptom = recognise(error)
    return symptom.fix if symptom and symptom.role == "cause" else None
