"""Keep what a dataset says, such as a file name, key or label name, from acting on whatever shows it."""

import re
from collections.abc import Iterable

# CI runners obey "##[error]", "##vso[" and "##teamcity[" anywhere in a line of a log.
LOG_COMMAND = re.compile(r"#(?=#\w*\[)")


def plain(text: str) -> str:
    """One line that a terminal, a CI runner and an XML parser all take as text. The rest is spelt as in Python."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else _spell(c) for c in text)
    if "##" in text:
        text = LOG_COMMAND.sub(r"\\x23", text)
    # GitHub strips a line's indentation before it looks for the "::" of a workflow command.
    return text.replace(":", r"\x3a", 1) if text.lstrip().startswith("::") else text


def plain_lines(text: str, names: Iterable[str] = ()) -> list[str]:
    """A message or a fix, with its own line breaks but not with those inside the names that it quotes."""
    if "\n" not in text:
        return [plain(text)]
    for name in names:
        if "\n" in name:
            text = text.replace(name, plain(name))
    return [plain(line.expandtabs(4)) for line in text.rstrip("\n").split("\n")]


def clipped(text: str, limit: int = 4000) -> str:
    """For the formats whose size is bounded."""
    return text if len(text) <= limit else f"{text[:limit]}..."


def _spell(character: str) -> str:
    undecodable_byte = "\udc80" <= character <= "\udcff"
    return f"\\x{ord(character) & 0xFF:02x}" if undecodable_byte else ascii(character)[1:-1]
