from typing import NamedTuple

_CODES = {
    "error": "1;31",
    "fail": "1;31",
    "warning": "1;33",
    "incomplete": "1;33",
    "pass": "1;32",
    "info": "36",
    "fix": "32",
    "strong": "1",
    "faint": "2",
}


class Style(NamedTuple):
    verbose: bool = False
    colour: bool = False

    def paint(self, text: str, role: str) -> str:
        return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if self.colour and text else text
