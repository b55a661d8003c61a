"""The options of the shoppers' response to stockouts and markdowns."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shelfcast.config import parsers
from shelfcast.config.declaration import ORDERING_GROUP, declare_option

# A larger response factor is taken for a percentage.
MAX_MARKDOWN_RESPONSE = 20


def parse_probability(value: Any) -> float:
    """Return `value` as a number in [0, 1]."""
    with suppress(ValueError):
        if (number := parsers.parse_non_negative(value)) <= 1:
            return number
    raise ValueError("must be a share from 0 to 1. For 50%, write 0.5")


def parse_markdown_response(value: Any) -> float:
    """Return `value` as a factor from 0 to `MAX_MARKDOWN_RESPONSE`."""
    if (number := parsers.parse_non_negative(value)) > MAX_MARKDOWN_RESPONSE:
        raise ValueError(f"must be a factor from 0 to {MAX_MARKDOWN_RESPONSE}, such as 1.5")
    return number


@dataclass(frozen=True, eq=False)
class ShopperSettings:
    """The substitution rate, and the two markdown response factors."""

    substitution: float = declare_option(
        group=ORDERING_GROUP,
        metavar="SHARE",
        parse=parse_probability,
        help="the share of stockout demand that moves to another item of its group (default: 0)",
        default=0.0,
    )
    markdown_switch: float = declare_option(
        group=ORDERING_GROUP,
        metavar="K",
        parse=parse_markdown_response,
        help="K × the markdown is the share of LIFO shoppers who take the marked-down unit "
        "(default: 1)",
        default=1.0,
    )
    markdown_lift: float = declare_option(
        group=ORDERING_GROUP,
        metavar="L",
        parse=parse_markdown_response,
        help="a markdown adds L × the markdown × the day's demand in shoppers (default: 1)",
        default=1.0,
    )
