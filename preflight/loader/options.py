"""What to load, and how far."""

import ast
import os
import re
from dataclasses import dataclass

from preflight.model.errors import UsageError

_DOTTED = r"\w+(?:\.\w+)*"


@dataclass(frozen=True)
class Target:
    module: str
    """A file or a dotted name."""
    expression: str
    name: str
    """The name with which the expression begins. Without one, the module is run as a script."""

    def __str__(self) -> str:
        return f"{self.module}:{self.expression}" if self.name else self.module

    @classmethod
    def script(cls, text: str, *, is_module: bool = False) -> "Target":
        if is_module and not (re.fullmatch(_DOTTED, text) and not text.endswith(".py")):
            raise UsageError(f"-m takes the name of a module, as in package.train; not {text!r}")
        if not (is_module or text.endswith(".py")):
            raise UsageError(f"{text!r} is not a .py file; for a module, write -m package.module")
        if not (is_module or os.path.isfile(text)):
            raise UsageError(f"there is no file {text}")
        return cls(text, "", "")

    @classmethod
    def parse(cls, text: str) -> "Target":
        match = re.fullmatch(rf"(.+?\.py|{_DOTTED}):(([^\W\d]\w*).*)", text)
        if not match and (text.endswith(".py") or re.fullmatch(_DOTTED, text)):
            return cls.script(text, is_module=not text.endswith(".py"))
        if not match:
            raise UsageError(f"{text!r} is not FILE.py:NAME, package.module:NAME or a script, as in train.py:dataset")
        target = cls(*match.groups())
        if target.module.endswith(".py") and not os.path.isfile(target.module):
            raise UsageError(f"there is no file {target.module}")
        try:
            ast.parse(target.expression, mode="eval")
        except (SyntaxError, ValueError):
            raise UsageError(f"{target.expression!r} is neither a name nor a Python expression") from None
        return target


@dataclass(frozen=True)
class LoaderOptions:
    target: Target
    python: str
    arguments: tuple[str, ...] = ()
    timeout: float = 120.0
    limit: int | None = None
    epochs: int = 1
    workers: int | None = None
    classes: tuple[int, ...] | None = None
    label_keys: tuple[str, ...] = ()
    tune: bool = False

    @property
    def import_timeout(self) -> float:
        """Building a dataset may fill a cache, and so take far longer than a sample."""
        return max(60.0, 10 * self.timeout)


def parse_classes(text: str) -> tuple[int, ...]:
    """A count, or the values themselves with commas between."""
    if re.fullmatch(r"[1-9]\d{0,4}", text):
        return tuple(range(int(text)))
    if re.fullmatch(r"-?\d+( *, *-?\d+)+", text):
        return tuple(sorted(set(map(int, text.split(",")))))
    raise UsageError(f"--classes takes a count, as in 4, or the values, as in 0,1,2,255; not {text!r}")
