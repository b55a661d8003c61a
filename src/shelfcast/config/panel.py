"""The options that shape the panel: its periods, its series and its partitions."""

import datetime
from dataclasses import dataclass

from shelfcast.config import parsers
from shelfcast.config.declaration import (
    AGGREGATION_COMMANDS,
    COMMON_GROUP,
    FORECASTING_GROUP,
    declare_option,
)
from shelfcast.config.execution import PartitionSettings
from shelfcast.config.inputs import ColumnSettings

# The longest forecast, in periods.
MAX_HORIZON = 400


@dataclass(frozen=True, eq=False)
class PanelSettings(ColumnSettings, PartitionSettings):
    """The planning date, the horizon, the period length and the aggregation."""

    today: datetime.date | None = declare_option(
        group=COMMON_GROUP,
        metavar="DATE",
        parse=parsers.parse_date,
        help="the planning date (default: the day after the last sale)",
    )
    horizon: int | None = declare_option(
        group=COMMON_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, MAX_HORIZON),
        help="periods to forecast (default: what --future covers, else 14)",
    )
    holidays: str | None = declare_option(
        group=FORECASTING_GROUP,
        metavar="PLACE",
        parse=parsers.parse_text,
        help="public holidays of a country or subdivision, such as US-TX",
    )
    frequency: str | None = declare_option(
        group=FORECASTING_GROUP,
        metavar="PERIOD",
        parse=parsers.ChoiceParser(("day", "week", "month")),
        help="day, week or month; finer rows are summed (default: the data's own)",
    )
    by: str | None = declare_option(
        group=FORECASTING_GROUP,
        metavar="KEY",
        parse=parsers.ChoiceParser(("store", "item", "market", "total")),
        help="forecast sums by store, item, market or total",
        commands=AGGREGATION_COMMANDS,
    )
    target: str = declare_option(
        group=FORECASTING_GROUP,
        metavar="WHAT",
        parse=parsers.ChoiceParser(("units", "revenue")),
        help="units (default) or revenue",
        default="units",
        commands=AGGREGATION_COMMANDS,
    )
