"""How one step of a probe ended, and what was tried when it failed."""

from typing import Literal

from preflight.model.fact import Fact


class Attempt(Fact):
    """One more run of a failed step, with one thing changed."""

    remedy: str
    """The change, in words that follow "with": "OMP_NUM_THREADS=1", "LD_PRELOAD unset"."""
    cured: bool
    variables: dict[str, str | None] = {}
    """The environment variables that it set. None stands for one that it unset."""


class Trial(Fact, omit_defaults=True):
    """Something that was really done in the training interpreter."""

    outcome: Literal["passed", "failed", "crashed", "hung"]
    detail: str = ""
    """The exception, the signal or the time waited."""
    seconds: float = 0.0
    attempts: tuple[Attempt, ...] = ()
    intermittent: bool = False
    """It passed when run again unchanged, so no remedy could be proved."""
    signal: str | None = None
    """The signal that ended its process, such as "SIGKILL"."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def cures(self) -> tuple[str, ...]:
        """The remedies under which it passed."""
        return tuple(attempt.remedy for attempt in self.attempts if attempt.cured)
