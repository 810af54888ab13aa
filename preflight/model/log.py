"""What a training log holds."""

from typing import Literal

from msgspec.structs import replace

from preflight.model.fact import Fact

Role = Literal["cause", "consequence", "hint", "harmless", "start", "finish"]
"""A cause can end a run by itself. A consequence reports that something else did. A hint may explain either."""

LOGGED_ERROR = "logged-error"
"""A line that only calls itself an error. It counts where the log shows no other."""
_KERNEL_ASSERTIONS = ("label-out-of-range", "bce-input", "bce-target", "kernel-index")
# After one failed kernel, every later CUDA call fails in a way of its own.
_AFTER_FAILED_KERNEL = ("cudnn-execution", "illegal-access", "gpu-launch-failure")
_ENDED = ("killed", "native-crash", "time-limit", "interrupted")
_VAGUE = (None, "path-missing")
_RAISED_AGAIN = ("worker-raised", "device-assert", "device-assert-in-bce", *_AFTER_FAILED_KERNEL)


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
    own_frame: str | None = None
    """The last frame that is not in Python's library or an installed package."""
    own_source: str = ""
    files: tuple[str, ...] = ()
    survived: bool = False
    """Whether the run went on to finish after its last occurrence."""

    @property
    def stands_alone(self) -> bool:
        """Whether it is a fault of its own even after another."""
        return self.role == "cause" and self.symptom not in (None, *_AFTER_FAILED_KERNEL)

    def with_own_frame_of(self, other: "LogEvent") -> "LogEvent":
        return self if self.own_frame else replace(self, own_frame=other.own_frame, own_source=other.own_source)


class TrainingLog(Fact, kw_only=True):
    lines: int
    events: tuple[LogEvent, ...] = ()
    """In the order of the log."""
    conv_shape: str | None = None
    """The convolution in PyTorch's snippet for reproducing a cuDNN failure, as --conv-shape takes it."""

    def failures(self) -> list[LogEvent]:
        """The first cause, then the other errors in the order of the log."""
        failures = [event for event in self.events if event.role in ("cause", "consequence") and not event.survived]
        failures = [event for event in failures if event.symptom != LOGGED_ERROR] or failures
        if not failures:
            return []
        causes = [event for event in failures if event.role == "cause"]
        first = (causes or failures)[0]
        # Once a process has been killed, its partners raise all manner of exceptions.
        if first.symptom in _VAGUE and any(event.symptom in _ENDED for event in failures[: failures.index(first)]):
            first = next((event for event in causes if event.symptom not in _VAGUE), failures[0])
        # A kernel's assertion is buffered, and may show after what it caused.
        if first.symptom in _AFTER_FAILED_KERNEL:
            first = next((event for event in causes if event.symptom in _KERNEL_ASSERTIONS), first)
        others = [event for event in failures if event is not first]
        for event in others:
            if event.symptom in _RAISED_AGAIN:
                first = first.with_own_frame_of(event)
        return [first, *others]
