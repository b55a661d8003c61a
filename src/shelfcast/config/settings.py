"""All settings of a run, and the table of their options."""

import datetime
from dataclasses import dataclass, fields
from pathlib import Path

from shelfcast.config import parsers
from shelfcast.config.analysis import AnalysisSettings
from shelfcast.config.declaration import (
    COMMON_GROUP,
    FORECASTING_GROUP,
    MODEL_COMMANDS,
    OptionSpec,
    declare_option,
)
from shelfcast.config.inputs import InputSettings
from shelfcast.config.journal import JournalSettings
from shelfcast.config.models import ModelSettings
from shelfcast.config.ordering import OrderSettings
from shelfcast.config.output import OutputSettings
from shelfcast.config.panel import PanelSettings
from shelfcast.config.server import ServerSettings


@dataclass(frozen=True, eq=False)
class CommandSettings:
    """The options that a command reads itself, and passes to no step."""

    start: datetime.date | None = declare_option(
        group=COMMON_GROUP,
        metavar="DATE",
        parse=parsers.parse_date,
        help="the first day to cover (default: eight weeks ago)",
        commands=("replay", "review"),
        spelling="from",
    )
    quantiles: tuple[float, ...] = declare_option(
        group=FORECASTING_GROUP,
        metavar="LEVELS",
        parse=parsers.parse_quantile_levels,
        help="the quantile levels to write (default: 0.05, 0.1, 0.2 ... 0.9, 0.95)",
        default=(0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
        commands=("plan", "forecast", "backtest"),
    )
    total: bool = declare_option(
        group=FORECASTING_GROUP,
        parse=parsers.parse_boolean,
        help="one row a series, for the sum over the horizon",
        default=False,
        commands=("forecast",),
    )
    submission: bool = declare_option(
        group=FORECASTING_GROUP,
        parse=parsers.parse_boolean,
        help="write only id,sales for the rows of --future",
        default=False,
        commands=("forecast",),
    )
    model_file: Path | None = declare_option(
        group=FORECASTING_GROUP,
        metavar="MODEL",
        parse=parsers.parse_path,
        help="use a model that fit saved, instead of fitting one",
        commands=tuple(command for command in MODEL_COMMANDS if command not in ("fit", "tune")),
    )
    write_products: Path | None = declare_option(
        group=COMMON_GROUP,
        metavar="FILE",
        parse=parsers.parse_path,
        help="write a list of the items on sale, to fill in",
        commands=("check",),
    )


@dataclass(frozen=True, eq=False)
class Settings(
    ServerSettings,
    JournalSettings,
    OutputSettings,
    AnalysisSettings,
    CommandSettings,
    ModelSettings,
    OrderSettings,
    PanelSettings,
    InputSettings,
):
    """Every option of every command. Build them with `load_settings`.

    A table is a path, a database address or a frame. A step takes only the base class that holds
    its own options.
    """


OPTIONS: dict[str, OptionSpec] = {
    option_field.name: option_field.metadata["option"] for option_field in fields(Settings)
}
# The flag and TOML key of each option whose own name is not used for them.
OPTION_SPELLINGS = {name: option.spelling for name, option in OPTIONS.items() if option.spelling}


def format_flag(name: str) -> str:
    """Return the flag of the option `name`, or the placeholder of a positional option.

    >>> format_flag("fill_rate"), format_flag("start"), format_flag("sales")
    ('--fill-rate', '--from', 'SALES')
    """
    if name in OPTIONS and OPTIONS[name].positional_count:
        return OPTIONS[name].metavar
    return "--" + OPTION_SPELLINGS.get(name, name).replace("_", "-")
