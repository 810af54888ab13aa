"""What the probes found in the training interpreter."""

from preflight.model.fact import Fact

__all__ = ["Environment"]


class Environment(Fact, kw_only=True):
    python: str
