from preflight.nnunet.forecast import Forecast, forecast_preprocessing  # noqa: F401
