"""Moved to model/environment.py."""

from preflight.model.environment import Limits as Limits, nnunet_compiles as nnunet_compiles
