"""The options of `backtest`, `explain` and `tune`."""

import datetime
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from shelfcast.config import parsers
from shelfcast.config.declaration import COMMON_GROUP, declare_option

SCORE_NAMES = ("wql", "wape", "mae", "rmse", "rmsle", "smape", "mase")
NUMBER_BY_BOOLEAN_WORD = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
# Between two equals signs stand one change's value, a conjunction, and the next change's column.
CONJUNCTION_PATTERN = re.compile(r"(.*)(?:&|;|\+|\sand\s)(.+)")


class CovariateChange(NamedTuple):
    """A covariate and its what-if `value` as written: a number, a text, or a signed percentage."""

    column: str
    value: str

    @property
    def is_relative(self) -> bool:
        """True if `value` is a signed percentage, such as `-10%`."""
        return self.value.endswith("%") and self.value.startswith(("+", "-"))

    @property
    def number(self) -> float | None:
        """The value or the percentage as a finite number, or None for a text."""
        text = self.value[:-1] if self.is_relative else self.value.lower()
        try:
            number = float(NUMBER_BY_BOOLEAN_WORD.get(text, text))
        except ValueError:
            return None
        return number if math.isfinite(number) else None

    def __str__(self) -> str:
        return f"{self.column}={self.value}"


def parse_what_if(value: Any) -> tuple[tuple[CovariateChange, ...], ...]:
    """Return each distinct scenario in `value`, as the changes that it makes at once.

    >>> scenarios = parse_what_if("promo=Fish and chips and price=-10%,rain=1")
    >>> [list(map(str, changes)) for changes in scenarios]
    [['promo=Fish and chips', 'price=-10%'], ['rain=1']]
    """
    if isinstance(value, dict):
        value = [f"{column}={amount}" for column, amount in value.items()]
    return tuple(dict.fromkeys(map(_parse_scenario, parsers.parse_names(value))))


def parse_date_or_fraction(value: Any) -> datetime.date | float:
    """Return the date in `value`, or its percentage as a fraction.

    >>> parse_date_or_fraction("25%"), parse_date_or_fraction("2024-09-12")
    (0.25, datetime.date(2024, 9, 12))
    """
    text = parsers.parse_text(value)
    try:
        if text.endswith("%"):
            return parsers.parse_fraction(float(text[:-1]) / 100)
        return parsers.parse_date(value)
    except ValueError:
        raise ValueError("must be a date such as 2024-09-12, or a share such as 25%") from None


def _parse_scenario(text: str) -> tuple[CovariateChange, ...]:
    segments = text.replace("−", "-").split("=")
    matches = [CONJUNCTION_PATTERN.fullmatch(segment) for segment in segments[1:-1]]
    inner_tokens = [token for match in matches if match for token in match.groups()]
    tokens = [token.strip() for token in (segments[0], *inner_tokens, segments[-1])]
    columns, values = tokens[::2], tokens[1::2]
    if len(segments) < 2 or not all(matches) or not all(columns):
        raise ValueError(
            "must set a column or change it, as in promotion=1, price=-10% "
            'or "promotion=1 and price=-10%"'
        )
    return tuple(map(CovariateChange, columns, values, strict=True))


@dataclass(frozen=True, eq=False)
class AnalysisSettings:
    """The test windows, the forecasts to explain, and the limits of a search."""

    windows: int | None = declare_option(
        group=COMMON_GROUP,
        metavar="K",
        parse=parsers.IntegerParser(1, 5000),
        help="how many forecasts to test (default: up to 3)",
        commands=("backtest",),
    )
    step: int | None = declare_option(
        group=COMMON_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 5000),
        help="periods between windows (default: the horizon)",
        commands=("backtest",),
    )
    test_from: datetime.date | float | None = declare_option(
        group=COMMON_GROUP,
        metavar="DATE",
        parse=parse_date_or_fraction,
        help="test from this day on, or on a last share such as 25%",
        commands=("backtest",),
        keyword_type="DateLike",
    )
    refit: bool = declare_option(
        group=COMMON_GROUP,
        parse=parsers.parse_boolean,
        help="fit again for each window (default: once, before the first)",
        default=False,
        commands=("backtest",),
    )

    as_of: datetime.date | None = declare_option(
        group=COMMON_GROUP,
        metavar="DATE",
        parse=parsers.parse_date,
        help="explain the forecast from the sales up to this day, such as a backtest's cutoff",
        commands=("explain",),
    )
    what_if: tuple[tuple[CovariateChange, ...], ...] = declare_option(
        group=COMMON_GROUP,
        metavar="COL=VALUE",
        parse=parse_what_if,
        help='change known columns, as in price=-10% or "promotion=1 and price=-20%"; may be '
        "repeated",
        default=(),
        commands=("explain",),
        is_repeatable=True,
        keyword_type="str | Sequence[str] | Mapping[str, Any]",
    )
    only_stores: tuple[str, ...] = declare_option(
        group=COMMON_GROUP,
        metavar="STORE,...",
        parse=parsers.parse_names,
        help="explain only these stores' forecasts",
        default=(),
        commands=("explain",),
    )
    only_items: tuple[str, ...] = declare_option(
        group=COMMON_GROUP,
        metavar="ITEM,...",
        parse=parsers.parse_names,
        help="explain only these items' forecasts",
        default=(),
        commands=("explain",),
    )
    most_rows: int = declare_option(
        group=COMMON_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 100_000_000),
        help="forecasts to explain; beyond that, series are sampled (default: 20,000)",
        default=20_000,
        commands=("explain",),
    )

    budget: int = declare_option(
        group=COMMON_GROUP,
        metavar="SECONDS",
        parse=parsers.IntegerParser(1, 604_800),
        help="the time limit of the whole search (default: 60)",
        default=60,
        commands=("tune",),
    )
    score: str = declare_option(
        group=COMMON_GROUP,
        metavar="NAME",
        parse=parsers.ChoiceParser(SCORE_NAMES),
        help=f"what to lower: {', '.join(SCORE_NAMES)} (default: wql)",
        default="wql",
        commands=("tune",),
    )
    trials: int | None = declare_option(
        group=COMMON_GROUP,
        metavar="N",
        parse=parsers.IntegerParser(1, 100_000),
        help="stop after this many trials, for a search that repeats exactly",
        commands=("tune",),
    )
