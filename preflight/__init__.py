"""Check a medical-imaging dataset and the training machine before training starts.

The names that this module exports are the public API. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so that `--help`, workers and `import preflight` load only what they need.
_HOMES = {
    "api": "ScanFailed ScanResult scan",
    "nnunet.forecast": "forecast_preprocessing",
    "scanning.run_check": "run_check",
    "model.check": "case_check dataset_check environment_check file_check",
    "model.dataset": "Case Dataset Reader Reference Split",
    "model.environment": "Cluster Environment Mount",
    "model.errors": "UsageError",
    "model.file": "DataFile Problem",
    "model.finding": "Finding Location Severity Skip",
    "model.geometry": "Geometry",
    "model.gpu": "Convolution Device Gpu",
    "model.loader": "LoaderFault LoaderRun",
    "model.log": "LogEvent TrainingLog",
    "model.manifest": "Declaration Flaw Gap LeftOut Stray",
    "model.nnunet.commands": "Forecast NnunetPlanning NnunetSetup NnunetTraining",
    "model.nnunet.prediction": "NnunetPrediction",
    "model.nnunet.preprocessed": "Preprocessed",
    "model.plugin": "Companion Folder Stream Unreadable file_format layout",
    "model.rehearsal": "Rehearsal",
    "model.stats": "ClassStats Stats",
    "model.trial": "Trial",
    "model.units": "size_text",
    "model.volume": "Volume",
}
_MODULES = ("repairs", "shell")

if TYPE_CHECKING:
    from preflight.api import ScanFailed as ScanFailed, ScanResult as ScanResult, scan as scan
    from preflight.model import repairs as repairs, shell as shell
    from preflight.model.check import (
        case_check as case_check,
        dataset_check as dataset_check,
        environment_check as environment_check,
        file_check as file_check,
    )
    from preflight.model.dataset import (
        Case as Case,
        Dataset as Dataset,
        Reader as Reader,
        Reference as Reference,
        Split as Split,
    )
    from preflight.model.environment import Cluster as Cluster, Environment as Environment, Mount as Mount
    from preflight.model.errors import UsageError as UsageError
    from preflight.model.file import DataFile as DataFile, Problem as Problem
    from preflight.model.finding import Finding as Finding, Location as Location, Severity as Severity, Skip as Skip
    from preflight.model.geometry import Geometry as Geometry
    from preflight.model.gpu import Convolution as Convolution, Device as Device, Gpu as Gpu
    from preflight.model.loader import LoaderFault as LoaderFault, LoaderRun as LoaderRun
    from preflight.model.log import LogEvent as LogEvent, TrainingLog as TrainingLog
    from preflight.model.manifest import (
        Declaration as Declaration,
        Flaw as Flaw,
        Gap as Gap,
        LeftOut as LeftOut,
        Stray as Stray,
    )
    from preflight.model.nnunet.commands import (
        Forecast as Forecast,
        NnunetPlanning as NnunetPlanning,
        NnunetSetup as NnunetSetup,
        NnunetTraining as NnunetTraining,
    )
    from preflight.model.nnunet.prediction import NnunetPrediction as NnunetPrediction
    from preflight.model.nnunet.preprocessed import Preprocessed as Preprocessed
    from preflight.model.plugin import (
        Companion as Companion,
        Folder as Folder,
        Stream as Stream,
        Unreadable as Unreadable,
        file_format as file_format,
        layout as layout,
    )
    from preflight.model.rehearsal import Rehearsal as Rehearsal
    from preflight.model.stats import ClassStats as ClassStats, Stats as Stats
    from preflight.model.trial import Trial as Trial
    from preflight.model.units import size_text as size_text
    from preflight.model.volume import Volume as Volume
    from preflight.nnunet.forecast import forecast_preprocessing as forecast_preprocessing
    from preflight.scanning.run_check import run_check as run_check
else:
    _HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
    __all__ = sorted([*_HOME_OF, *_MODULES])

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_module("preflight.model.version").__version__
        if name in _MODULES:
            return _import_module(f"preflight.model.{name}")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'preflight' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"preflight.{_HOME_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
