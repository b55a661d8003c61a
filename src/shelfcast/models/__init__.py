"""Forecasting models. `fit` trains the one that the settings name, and returns a `FittedModel`."""

from shelfcast.models.fitted_model import FittedModel
from shelfcast.models.registry import MODEL_MODULES, fit, import_model_module, needs_all_series

__all__ = ["MODEL_MODULES", "FittedModel", "fit", "import_model_module", "needs_all_series"]
