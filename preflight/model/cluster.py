"""Moved to model/environment.py."""

from preflight.model.environment import Cluster as Cluster, Node as Node
