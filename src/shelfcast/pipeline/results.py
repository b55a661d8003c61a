"""The results of the commands. Their field names are public.

The pipeline fills them with Polars frames, which the Python API converts to pandas frames if the
sales were one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic

import polars as pl

from shelfcast.config.argument_types import Frame
lazy from shelfcast.pipeline.diagnostics import PlanDiagnostics
lazy from shelfcast.reports.notebook import render_result_html

# A dataclass evaluates its annotations, but not an alias, so this keeps the import lazy.
type _LazyDiagnostics = PlanDiagnostics


@dataclass(frozen=True)
class CommandResult:
    """The base of the results, which shows each of their fields in a notebook."""

    def convert_frames(self, convert_frame: Callable[[pl.DataFrame], Any]) -> Any:
        """Return a copy with `convert_frame` applied to each table, also within a dictionary."""

        def convert_value(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: convert_value(element) for key, element in value.items()}
            return convert_frame(value) if isinstance(value, pl.DataFrame) else value

        return replace(self, **convert_value(vars(self)))

    def _repr_html_(self) -> str:
        names = [result_field.name for result_field in fields(self) if result_field.repr]
        return render_result_html(type(self).__name__, {name: vars(self)[name] for name in names})


@dataclass(frozen=True)
class Plan(CommandResult, Generic[Frame]):
    """A day's lists, named as their files, with the forecast behind them."""

    orders: Frame
    cook_list: Frame
    pack_list: Frame
    forecast: Frame
    warnings: list[str]
    count_list: Frame
    attention: Frame
    ingredients: Frame
    markdowns: Frame
    diagnostics: _LazyDiagnostics = field(repr=False)


@dataclass(frozen=True)
class BacktestTables(CommandResult, Generic[Frame]):
    """The tables of a backtest, named as their files."""

    scores: Frame
    forecasts: Frame
    comparisons: Frame
    learning: Frame


@dataclass(frozen=True)
class CheckResult(CommandResult, Generic[Frame]):
    """How the input tables were understood.

    `first_rows` are of the sales. `dropped` has the lines, units and first row numbers for each
    file and reason. `stores`, `days` and `items` have the lines, the units and, where the sales
    have prices, the takings. `products` lists the items on sale, to fill in.
    """

    facts: list[str]
    warnings: list[str]
    first_rows: Frame
    dropped: Frame
    stores: Frame
    days: Frame
    items: Frame
    products: Frame


@dataclass(frozen=True)
class ExplainResult(CommandResult, Generic[Frame]):
    """The findings of an explanation in sentences, and its tables, named as their files."""

    findings: list[str]
    contributions: Frame
    importance: Frame
    what_if: Frame


@dataclass(frozen=True)
class ExploreResult(CommandResult, Generic[Frame]):
    """The findings of an exploration in sentences, and its tables, keyed by their file's stem."""

    findings: list[str]
    tables: dict[str, Frame]


@dataclass(frozen=True)
class ReplayResult(CommandResult, Generic[Frame]):
    """The tables and the summary of a replay, named as their files."""

    ledger: Frame
    savings: Frame
    summary: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class ReviewResult(CommandResult, Generic[Frame]):
    """The tables and the summary of a review, named as their files."""

    ledger: Frame
    overrides: Frame
    summary: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class TuneResult(CommandResult, Generic[Frame]):
    """The outcome of a search for model settings.

    `settings` holds those that differ from the defaults, to pass to any function. `before` and
    `after` are the scores of the initial and the best settings on the validation days.
    """

    settings: dict[str, Any]
    won: bool
    verdict: str
    before: float | None
    after: float | None
    trials: Frame
