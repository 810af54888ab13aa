"""Facts about nnU-Net's folders and commands."""

from preflight.model.nnunet.commands import NnunetPlanning, NnunetSetup, NnunetTraining
from preflight.model.nnunet.forecast import Forecast, forecast_preprocessing
from preflight.model.nnunet.preprocessed import Preprocessed

__all__ = [
    "Forecast",
    "NnunetPlanning",
    "NnunetSetup",
    "NnunetTraining",
    "Preprocessed",
    "forecast_preprocessing",
]
