"""Check a medical-imaging dataset and the training machine before training starts.

The names that this module exports are the public API. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from preflight.api import *  # noqa: F403
    from preflight.model.check import *  # noqa: F403
    from preflight.model.cluster import *  # noqa: F403
    from preflight.model.dataset import *  # noqa: F403
    from preflight.model.environment import *  # noqa: F403
    from preflight.model.errors import *  # noqa: F403
    from preflight.model.file import *  # noqa: F403
    from preflight.model.finding import *  # noqa: F403
    from preflight.model.geometry import *  # noqa: F403
    from preflight.model.loader import *  # noqa: F403
    from preflight.model.log import *  # noqa: F403
    from preflight.model.manifest import *  # noqa: F403
    from preflight.model.nnunet import *  # noqa: F403
    from preflight.model.plugin import *  # noqa: F403
    from preflight.model.stats import *  # noqa: F403
    from preflight.model.volume import *  # noqa: F403
else:
    _MODELS = (
        "check finding errors cluster volume stats geometry file dataset manifest plugin environment loader log nnunet"
    )

    def __getattr__(name: str) -> object:
        for home in (*(f"preflight.model.{model}" for model in _MODELS.split()), "preflight.api"):
            if name[0] == "_" or name in ("model", "engine", "cli", "reports", "formats", "layouts", "measure", "api"):
                break
            try:
                module = import_module(home)
            except ModuleNotFoundError as error:
                if error.name != home:
                    raise
                continue
            if name in getattr(module, "__all__", ()):
                return getattr(module, name)
        raise AttributeError(f"module 'preflight' has no attribute {name!r}")
