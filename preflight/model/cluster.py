"""The machines behind a Dask scheduler."""

from preflight.model.environment import Environment
from preflight.model.fact import Fact


class Node(Fact, kw_only=True):
    name: str
    blind: str | None = None
    """Why it cannot see the dataset."""
    environment: Environment | None = None
    failure: str | None = None
    """Why its probes gave no facts."""


class Cluster(Fact):
    nodes: tuple[Node, ...]
