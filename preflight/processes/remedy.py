"""Run something that failed again, with one thing changed each time."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """A change to how a probe runs. `Supervisor.run` applies it."""

    name: str
    env: Mapping[str, str | None] = field(default_factory=dict)
    """None unsets a variable."""
    request: Mapping[str, Any] = field(default_factory=dict)
    when: str = ""
    """A pattern for the failures that it may help with."""
    advice: str = ""
    """How users apply it, where the name does not say enough."""
    given: Mapping[str, object] = field(default_factory=dict)
    """Facts that the failed run must have reported."""

    def applies(self, failure: str, facts: Mapping[str, object]) -> bool:
        """One that is in force already is not tried."""
        changes = bool(self.request) or any(os.environ.get(name) != value for name, value in self.env.items())
        fits = all(facts.get(name) == value for name, value in self.given.items())
        return changes and fits and re.search(self.when, failure) is not None


def set_variable(name: str, value: str | None, *, when: str = "", advice: str = "") -> Remedy:
    return Remedy(f"{name} unset" if value is None else f"{name}={value}", {name: value}, when=when, advice=advice)


class RemedySearch:
    """Tries, in order, the remedies that apply to a failure."""

    def __init__(
        self, remedies: Iterable[Remedy] = (), failure: str = "", facts: Mapping[str, object] | None = None
    ) -> None:
        self._untried = (remedy for remedy in remedies if remedy.applies(failure, facts or {}))
        self.tried: list[tuple[Remedy, bool]] = []
        """Each with whether it worked."""

    @property
    def working(self) -> Remedy | None:
        return next((remedy for remedy, worked in self.tried if worked), None)

    def run(self, passes: Callable[[Remedy], bool], *, try_all: bool = False) -> "RemedySearch":
        """Go on until one works. A second call means that the failure came back, so that one only passed by luck."""
        self.tried = [(remedy, False) for remedy, _ in self.tried]
        for remedy in self._untried:
            self.tried.append((remedy, passes(remedy)))
            if self.working and not try_all:
                break
        return self
