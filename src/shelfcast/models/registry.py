"""The table of model names, and the entry point that fits a model by its name.

To add a model, write a module with `fit(context, horizon, settings, log)` that returns a
`FittedModel`, and list it in MODEL_MODULES and in `config.models.MODEL_NAMES`. List the model's
dataclasses in `stored_format.py`, so that it can be saved.
"""

from importlib import import_module
from types import ModuleType

from shelfcast.config.models import ModelSettings
from shelfcast.errors import CommandName, InputError, OptionName
from shelfcast.features.feature_context import FeatureContext
from shelfcast.models.fitted_model import FittedModel
from shelfcast.models.openmp_isolation import call_with_openmp_isolation
from shelfcast.optional_dependencies import EXTRA_BY_MODEL, require_model_extras
from shelfcast.run_log import RunLog
from shelfcast.runtime.system import wrap_native_import

# Modules are relative to `shelfcast.models`, and are imported on demand, since some need PyTorch.
MODEL_MODULES = {
    "lightgbm": "default.model",
    "seasonal-naive": "seasonal_naive",
    "linear": "linear",
    "tcn": "networks.tcn",
    "tcn-channels": "networks.tcn_channels",
    "lstm": "networks.lstm",
    "mlp": "networks.mlp",
    "chronos": "pretrained",
}
OPENMP_LIBRARY_BY_MODEL = dict.fromkeys(EXTRA_BY_MODEL, "torch") | {"lightgbm": "lightgbm"}


def needs_all_series(model_name: str) -> bool:
    """Return True if the model or blend `model_name` cannot forecast a partition on its own."""
    return "tcn-channels" in model_name


def import_model_module(model_name: str) -> ModuleType:
    """Return the module that implements `model_name`. Raise `InputError` for a missing extra."""
    require_model_extras(model_name)
    module_name = "blend" if "+" in model_name else MODEL_MODULES[model_name]
    with wrap_native_import():
        return import_module(f"shelfcast.models.{module_name}")


def fit(
    context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog | None = None
) -> FittedModel:
    """Return `settings.model`, trained on `context` to forecast up to `horizon` periods.

    Training progress is reported to `log`, if there is one.
    """
    if "," in settings.model:
        blend_option = OptionName("model", settings.model.replace(",", "+"))
        raise InputError(
            "invalid_option",
            t"{OptionName('model')} names several models, {settings.model}, and only "
            t"{CommandName('backtest')} compares them.",
            option="model",
            hint=t"Name one model, or blend them with {blend_option}.",
        )
    library = OPENMP_LIBRARY_BY_MODEL.get(settings.model)
    return call_with_openmp_isolation(
        library, _fit_in_process, context, horizon, settings, log=log or RunLog()
    )


def _fit_in_process(
    context: FeatureContext, horizon: int, settings: ModelSettings, log: RunLog
) -> FittedModel:
    return import_model_module(settings.model).fit(context, horizon, settings, log)
