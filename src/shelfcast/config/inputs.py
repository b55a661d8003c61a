"""The options that name the input tables, and say how to read them."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shelfcast.config import parsers
from shelfcast.config.declaration import (
    ALL_COMMANDS,
    APP_COMMANDS,
    COMMON_GROUP,
    DAILY_COMMANDS,
    FILE_FORMAT_GROUP,
    FORECASTING_GROUP,
    INVENTORY_COMMANDS,
    ORDER_COMMANDS,
    TABLES_GROUP,
    declare_option,
)
from shelfcast.config.execution import PartitionSettings


@dataclass(frozen=True, eq=False)
class ColumnSettings:
    """The headers of the sales that the user names explicitly."""

    store: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL",
        parse=parsers.parse_text,
        help="the sales' store column",
    )
    item: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL",
        parse=parsers.parse_text,
        help="the sales' item column",
    )
    date: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL",
        parse=parsers.parse_text,
        help="the sales' date column",
    )
    units: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL,...",
        parse=parsers.parse_headers,
        help="the sales' quantity column, 1 for POS lines, or a column for each item",
    )
    price: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL",
        parse=parsers.parse_text,
        help="the sales' price column",
    )
    known: tuple[str, ...] = declare_option(
        group=FORECASTING_GROUP,
        metavar="COL,...",
        parse=parsers.parse_names,
        help="covariates: columns of the sales that are known in advance",
        default=(),
    )


@dataclass(frozen=True, eq=False)
class InputSettings(ColumnSettings, PartitionSettings):
    """The sources of all tables, their formats, and the output path."""

    sales: tuple[Any, ...] = declare_option(
        group=COMMON_GROUP,
        metavar="SALES",
        parse=parsers.parse_table_sources,
        help="the sales: files or a directory",
        default=(),
        positional_count="*",
    )
    products: Any = declare_option(
        group=COMMON_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="shelf life, price and cost of each item",
    )
    out: Path | None = declare_option(
        group=COMMON_GROUP,
        metavar="PATH",
        parse=parsers.parse_path,
        help="where to write",
        commands=tuple(
            command for command in ALL_COMMANDS if command not in ("check", "record", *APP_COMMANDS)
        ),
    )

    locations: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="each store's kitchen, market and deliveries",
    )
    stock: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="today's stock count, and stock in transit",
        commands=DAILY_COMMANDS,
    )
    sent: tuple[Any, ...] = declare_option(
        group=TABLES_GROUP,
        metavar="PATH",
        parse=parsers.parse_table_sources,
        help="earlier orders: files or a directory",
        default=(),
        is_repeatable=True,
    )
    menu: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="when each item is on sale",
    )
    calendar: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="closures, and deliveries that are cancelled or added",
    )
    join: tuple[Any, ...] = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_sources,
        help="promotions, prices, events or attributes; may be repeated",
        default=(),
        is_repeatable=True,
    )
    future: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="future rows, with the columns known in advance",
    )
    kitchens: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="each kitchen's capacity, batch size and cook days",
        commands=INVENTORY_COMMANDS,
    )
    overrides: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="orders or forecast scales that the planner sets",
        commands=ORDER_COMMANDS,
    )
    forecast: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="order from this forecast: quantiles, samples or a mean",
        commands=("plan", "order"),
        keyword_type="TableSource | ForecastValue",
    )
    recipes: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="the ingredients of one unit of each recipe",
        commands=("plan", "check"),
    )
    ingredients: Any = declare_option(
        group=TABLES_GROUP,
        metavar="FILE",
        parse=parsers.parse_table_source,
        help="each ingredient's pack, stock, lead time and supplier",
        commands=("plan", "check"),
    )
    costs: Mapping[str, float] = declare_option(
        group=TABLES_GROUP,
        metavar="ITEM=COST,...",
        parse=parsers.parse_costs,
        help="costs for items whose product row has none",
        default={},
    )

    void: tuple[str, ...] = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL=VALUE,...",
        parse=parsers.parse_names,
        help="lines that are voided, and so are no sales",
        default=(),
    )
    returns: tuple[str, ...] = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL=VALUE,...",
        parse=parsers.parse_names,
        help="lines that are returns",
        default=(),
    )
    sold: tuple[str, ...] = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="COL=VALUE,...",
        parse=parsers.parse_names,
        help="lines that count as written, whatever they say",
        default=(),
    )
    overlap: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="RULE",
        parse=parsers.ChoiceParser(("latest", "add")),
        help="latest or add, where the sales hold a store, item and day again",
    )
    date_format: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="FMT",
        parse=parsers.parse_text,
        help="the format of dates, as in strftime, such as %d/%m/%Y",
    )
    decimal: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="MARK",
        parse=parsers.ChoiceParser(("point", "comma")),
        help="point or comma, where 1,234 reads both ways",
    )
    encoding: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="NAME",
        parse=parsers.parse_encoding,
        help="the encoding of text files that are not UTF-8 (default: cp1252)",
    )
    sheet: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="NAME",
        parse=parsers.parse_text,
        help="the sheet that holds the sales",
    )
    query: str | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="SQL",
        parse=parsers.parse_text,
        help="the SELECT that gives the sales, when SALES is a database",
    )
    since: datetime.date | None = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="DATE",
        parse=parsers.parse_date,
        help="leave out sales before this day",
    )
    exclude: tuple[str, ...] = declare_option(
        group=FILE_FORMAT_GROUP,
        metavar="ITEM,...",
        parse=parsers.parse_names,
        help="leave out these items",
        default=(),
    )
