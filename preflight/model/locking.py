"""Moved to model/environment.py."""

from preflight.model.environment import Mount as Mount
