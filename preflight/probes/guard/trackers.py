"""Switch off the services that record experiments. Their servers are beyond the reach of any file protection."""

from __future__ import annotations

import os
from typing import Any

from ..imports import when_imported, wrap, wrap_when_imported

_VARIABLES = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
# An argument in the script wins over a variable: module, function, and the arguments that are put in.
_FORCED: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("wandb", "init", {"mode": "disabled"}),
    ("swanlab", "init", {"mode": "disabled"}),
    ("neptune", "init_run", {"mode": "debug"}),
    ("comet_ml", "start", {"online": False}),
    ("comet_ml", "Experiment.__init__", {"disabled": True}),
)
_LOGINS = ("wandb", "swanlab", "comet_ml")


def switch_off(scratch: str) -> None:
    store = "file:" + os.path.join(scratch, "mlruns")
    os.environ.update(_VARIABLES, MLFLOW_TRACKING_URI=store, MLFLOW_REGISTRY_URI=store)
    for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID"):
        os.environ.pop(name, None)
    for module, function, forced in _FORCED:
        _force(module, function, forced)
    for module in _LOGINS:
        wrap_when_imported(module, "login", lambda *_, **__: True)

    def keep_local(mlflow: Any) -> None:
        for name in ("set_tracking_uri", "set_registry_uri"):
            wrap(mlflow, name, lambda original, *_, **__: original(store))
        wrap(
            mlflow.tracking.MlflowClient, "__init__", lambda original, client, *_, **__: original(client, store, store)
        )

    when_imported("mlflow", keep_local)


def _force(module: str, function: str, forced: dict[str, Any]) -> None:
    def call(original: Any, *arguments: Any, **options: Any) -> Any:
        return original(*arguments, **{**options, **forced})

    wrap_when_imported(module, function, call)
