"""What a training log holds."""

from typing import Literal

from preflight.model.fact import Fact

Role = Literal["cause", "consequence", "hint", "harmless", "start", "finish"]
"""A cause can end a run by itself. A consequence reports that something else did. A hint may explain either."""


class LogEvent(Fact, kw_only=True):
    """The first occurrence of a symptom, or of an exception that the table of symptoms does not know."""

    symptom: str | None
    role: Role
    line: int
    text: str
    count: int = 1
    meaning: str = ""
    fix: str = ""
    confirm: str = ""
    """The preflight command that would confirm it."""
    settled: bool = True
    """False where the symptom has several possible causes."""
    where: str | None = None
    """The innermost frame of its traceback."""
    files: tuple[str, ...] = ()
    survived: bool = False
    """Whether the run went on to finish after its last occurrence."""


class TrainingLog(Fact, kw_only=True):
    lines: int
    events: tuple[LogEvent, ...] = ()
    """In the order of the log."""
    conv_shape: str | None = None
    """The convolution in PyTorch's snippet for reproducing a cuDNN failure, as --conv-shape takes it."""
