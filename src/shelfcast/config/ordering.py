"""The options of deliveries, picking order and service level."""

from dataclasses import dataclass

from shelfcast.config import parsers
from shelfcast.config.declaration import (
    COMMON_GROUP,
    INVENTORY_COMMANDS,
    ORDER_COMMANDS,
    ORDERING_GROUP,
    declare_option,
)
from shelfcast.config.shoppers import ShopperSettings


@dataclass(frozen=True, eq=False)
class SupplySettings:
    """The default delivery schedule, the picking order and the target fill rate."""

    deliveries: int = declare_option(
        group=ORDERING_GROUP,
        metavar="DAYS",
        parse=parsers.parse_weekday_mask,
        help="days of arrival, such as mon,wed,fri (default: daily)",
        default=parsers.DAILY_WEEKDAY_MASK,
        commands=INVENTORY_COMMANDS,
    )
    lead_time: int = declare_option(
        group=ORDERING_GROUP,
        metavar="DAYS",
        parse=parsers.IntegerParser(0, 365),
        help="days from order to arrival (default: 1)",
        default=1,
        commands=INVENTORY_COMMANDS,
    )
    pick: float = declare_option(
        group=ORDERING_GROUP,
        metavar="WHICH",
        parse=parsers.parse_lifo_fraction,
        help="which unit shoppers take: oldest (FIFO, default), freshest (LIFO), or the LIFO share",
        default=0.0,
        commands=INVENTORY_COMMANDS,
    )
    fill_rate: float | None = declare_option(
        group=ORDERING_GROUP,
        metavar="SHARE",
        parse=parsers.parse_fraction,
        help="serve this share of demand with least waste (default: order for most profit)",
        commands=ORDER_COMMANDS,
    )
    delivery_cost: float | None = declare_option(
        group=COMMON_GROUP,
        metavar="MONEY",
        parse=parsers.parse_non_negative,
        help="the cost of one delivery stop",
        commands=("schedule",),
    )


@dataclass(frozen=True, eq=False)
class OrderSettings(ShopperSettings, SupplySettings):
    """Everything that shapes an ordering policy."""
