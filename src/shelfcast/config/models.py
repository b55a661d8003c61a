"""The options that choose a model and set its hyperparameters."""

from dataclasses import dataclass
from typing import Any

from shelfcast.config import parsers
from shelfcast.config.declaration import (
    DEFAULT_MODEL_GROUP,
    FORECASTING_GROUP,
    MODEL_COMMANDS,
    OTHER_MODELS_GROUP,
    declare_option,
)
from shelfcast.config.execution import RuntimeSettings

MODEL_NAMES = (
    "lightgbm",
    "tcn",
    "tcn-channels",
    "lstm",
    "mlp",
    "linear",
    "seasonal-naive",
    "chronos",
)
FEATURE_FAMILIES = (
    "calendar",
    "holidays",
    "lags",
    "levels",
    "weekday",
    "seasons",
    "peers",
    "attributes",
    "known",
    "months",
    "similar",
)
SCALING_METHODS = ("level", "log", "standard", "minmax")


def parse_model_names(value: Any) -> str:
    """Return the models in `value`, separated by commas, with a blend's members joined by +.

    >>> parse_model_names(["LightGBM + tcn", "mlp,lstm", "mlp"])
    'lightgbm+tcn,mlp,lstm'
    """
    names = parsers.parse_names(",".join(parsers.parse_names(value)).lower()) or ("",)
    blends = [dict.fromkeys(map(parsers.parse_text, name.split("+"))) for name in names]
    if any(member not in MODEL_NAMES for blend in blends for member in blend):
        raise ValueError(
            f"must be one of {', '.join(MODEL_NAMES)}, or a blend such as lightgbm+tcn"
        )
    return ",".join(dict.fromkeys(map("+".join, blends)))


def parse_feature_families(value: Any) -> tuple[str, ...]:
    """Return the names in `value`, each of which must be in `FEATURE_FAMILIES`."""
    return tuple(map(parsers.ChoiceParser(FEATURE_FAMILIES), parsers.parse_names(value)))


def parse_layer_widths(value: Any) -> tuple[int, ...]:
    """Return the width of each layer in `value`."""
    try:
        widths = tuple(map(parsers.IntegerParser(1, 1024), parsers.parse_names(value)))
    except ValueError:
        widths = ()
    if not 1 <= len(widths) <= 12:
        raise ValueError("must give 1 to 12 layers a width from 1 to 1,024 each, such as 16,4")
    return widths


def parse_dropout_rate(value: Any) -> float:
    """Return `value` as a rate in [0, 1)."""
    if (rate := parsers.parse_non_negative(value)) >= 1:
        raise ValueError("must be from 0 to below 1. For 20%, write 0.2")
    return rate


@dataclass(frozen=True, eq=False)
class ModelSettings(RuntimeSettings):
    """Everything that a model reads when it is fitted."""

    model: str = declare_option(
        group=FORECASTING_GROUP,
        metavar="NAME",
        parse=parse_model_names,
        help=f"{', '.join(MODEL_NAMES)}, or a blend such as lightgbm+tcn (default: lightgbm). "
        "backtest compares several",
        default="lightgbm",
        commands=MODEL_COMMANDS,
        is_repeatable=True,
        keyword_type="str",
        keyword_type_by_command={
            "replay": "str | Model",
            "backtest": "str | Model | Sequence[str | Model]",
        },
    )

    features: tuple[str, ...] = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="FAMILY,...",
        parse=parse_feature_families,
        help=f"feature families, of {', '.join(FEATURE_FAMILIES)} (default: all but the last two)",
        default=FEATURE_FAMILIES[:-2],
        commands=MODEL_COMMANDS,
        keyword_type="Names",
    )
    drop_features: tuple[str, ...] = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="NAME,...",
        parse=parsers.parse_names,
        help="single features to leave out",
        default=(),
        commands=MODEL_COMMANDS,
    )
    sample: int = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="ROWS",
        parse=parsers.IntegerParser(1000, 5_000_000),
        help="training rows to draw (default: 100,000)",
        default=100_000,
        commands=MODEL_COMMANDS,
    )
    half_life: int = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="DAYS",
        parse=parsers.IntegerParser(7, 36_500),
        help="the age at which a day is sampled half as often (default: 365)",
        default=365,
        commands=MODEL_COMMANDS,
    )
    trees: int = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(0, 5000),
        help="the maximum number of trees that early stopping may keep (default: 100)",
        default=100,
        commands=MODEL_COMMANDS,
    )
    leaves: int = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(2, 1024),
        help="leaves in each tree (default: 15)",
        default=15,
        commands=MODEL_COMMANDS,
    )
    leaf_size: int = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="ROWS",
        parse=parsers.IntegerParser(1, 100_000),
        help="the minimum rows in a leaf (default: 100)",
        default=100,
        commands=MODEL_COMMANDS,
    )
    shrinkage: float = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="SHARE",
        parse=parsers.parse_fraction,
        help="the trees' learning rate (default: 0.1)",
        default=0.1,
        commands=MODEL_COMMANDS,
    )
    penalty: float = declare_option(
        group=DEFAULT_MODEL_GROUP,
        metavar="NUMBER",
        parse=parsers.parse_non_negative,
        help="the ridge penalty towards the prior (default: 15)",
        default=15.0,
        commands=MODEL_COMMANDS,
    )

    look_back: int | None = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 8192),
        help="periods that a model reads (days: tcn 120, lstm and mlp 56, linear 28, chronos all)",
        commands=MODEL_COMMANDS,
    )
    layers: tuple[int, ...] = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="WIDTH,...",
        parse=parse_layer_widths,
        help="the width of each layer, such as 16,4",
        default=(),
        commands=MODEL_COMMANDS,
        keyword_type="Names",
    )
    kernel: int = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(2, 16),
        help="the width of a convolution (default: 3)",
        default=3,
        commands=MODEL_COMMANDS,
    )
    dropout: float = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="SHARE",
        parse=parse_dropout_rate,
        help="the dropout rate between layers in training (default: 0.25)",
        default=0.25,
        commands=MODEL_COMMANDS,
    )
    scaling: str = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="KIND",
        parse=parsers.ChoiceParser(SCALING_METHODS),
        help="the scaling of each window: level (default), log, standard or minmax",
        default="level",
        commands=MODEL_COMMANDS,
    )
    difference: bool = declare_option(
        group=OTHER_MODELS_GROUP,
        parse=parsers.parse_boolean,
        help="read and forecast changes rather than values",
        default=False,
        commands=MODEL_COMMANDS,
    )
    epochs: int = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 10_000),
        help="the maximum number of epochs that early stopping may run (default: 20)",
        default=20,
        commands=MODEL_COMMANDS,
    )
    learning_rate: float = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="RATE",
        parse=parsers.parse_fraction,
        help="the networks' learning rate (default: 0.003)",
        default=0.003,
        commands=MODEL_COMMANDS,
    )
    pretrained: str = declare_option(
        group=OTHER_MODELS_GROUP,
        metavar="NAME",
        parse=parsers.parse_text,
        help="chronos's model name or directory (default: amazon/chronos-2)",
        default="amazon/chronos-2",
        commands=MODEL_COMMANDS,
    )
