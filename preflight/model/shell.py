"""Commands for advice, written for the shell that started preflight: POSIX, cmd or PowerShell."""

import os
import re
import shlex
import sys
from collections.abc import Iterable

_WINDOWS = sys.platform == "win32"
_BARE = re.compile(r"[\w./\\:+-]+", re.ASCII)
_ACTS_IN_DOUBLE_QUOTES = re.compile(r'[$`"\u201c-\u201e]|\\$|%.+%')
_SINGLE_QUOTES = re.compile(r"['\u2018-\u201b]")  # PowerShell takes the typographic ones too


def quote(text: str) -> str:
    """As one argument, in which nothing is expanded."""
    if _shell() == "posix":
        return shlex.quote(text)
    if _BARE.fullmatch(text):
        return text
    if not _ACTS_IN_DOUBLE_QUOTES.search(text):
        return f'"{text}"'  # both shells of Windows read this alike
    if _shell() == "powershell":
        return _literal(text)
    pieces = text.split("%") if text.count("%") > 1 else [text]  # cmd expands %NAME% inside quotes too
    parts = (re.sub(r'(\\+)(?="|$)', r"\1\1", part).replace('"', '""') for part in pieces)
    return "^%".join(f'"{part}"' if part else "" for part in parts)


def path(name: str) -> str:
    """As one argument, even if it starts like an option."""
    name = f"./{name}" if name.startswith("-") else name
    return quote(name if _shell() == "posix" else name.replace("/", "\\"))


def join(words: Iterable[str]) -> str:
    line = " ".join(map(quote, words))
    return f"& {line}" if _shell() == "powershell" and line.startswith(("'", '"')) else line


def in_turn(first: str, *others: str) -> str:
    """Each command runs only if the one before it succeeded."""
    if others and _shell() == "powershell":  # the version that comes with Windows has no &&
        return f"{first}; if ($?) {{ {in_turn(*others)} }}"
    return " && ".join([first, *others])


def set_variable(name: str, value: str) -> str:
    return _choose(f"export {name}={quote(value)}", f'set "{name}={value}"', f"$env:{name} = {_literal(value)}")


def move(old: str, new: str) -> str:
    return f"{_choose('mv', 'move', 'Move-Item -LiteralPath')} {path(old)} {path(new)}"


def remove(name: str) -> str:
    return f"{_choose('rm', 'del', 'Remove-Item -LiteralPath')} {path(name)}"


def remove_all(pattern: str) -> str:
    """The files of that name, hidden or not, in this folder and below it."""
    return _choose(
        f"find . -name {quote(pattern)} -delete",
        f"del /s /a {quote(pattern)}",
        f"Get-ChildItem -Recurse -Force -File -Filter {quote(pattern)} | Remove-Item -Force",
    )


def gzip(name: str, *, decompress: bool = False) -> list[str]:
    """The steps that replace a file by its compressed or decompressed form."""
    if _shell() == "posix":
        return [f"{'gunzip' if decompress else 'gzip'} {path(name)}"]
    return [f"python -m gzip {'-d ' * decompress}{path(name)}", remove(name)]


def grant_reading() -> str:
    """To all users. Windows knows their group by this number in every language."""
    return "icacls . /t /grant *S-1-5-32-545:RX" if _WINDOWS else "chmod -R a+rX"


def _shell() -> str:
    if not _WINDOWS or "MSYSTEM" in os.environ:  # Git Bash
        return "posix"
    return "cmd" if "PROMPT" in os.environ else "powershell"  # cmd alone hands its prompt on


def _choose(posix: str, cmd: str, powershell: str) -> str:
    return {"posix": posix, "cmd": cmd, "powershell": powershell}[_shell()]


def _literal(text: str) -> str:
    return "'" + _SINGLE_QUOTES.sub(r"\g<0>\g<0>", text) + "'"
