"""Each command as a Python function of the same name.

A table is a path, several paths, or a pandas or Polars frame. The options are those of
`shelfcast COMMAND --help`, as keywords with underscores, and `start` for `--from`. Results hold
pandas frames if `sales` was one, and otherwise Polars frames. Files are written only with `out`.
"""

from pathlib import Path
from typing import Unpack

import polars as pl

from shelfcast.config import keywords
from shelfcast.config.argument_types import FileSources, Frame, TableSource, TableSources
from shelfcast.config.signatures import expand_option_signature
from shelfcast.pipeline.context import open_context
from shelfcast.pipeline.results import (
    BacktestTables,
    CheckResult,
    ExplainResult,
    ExploreResult,
    Plan,
    ReplayResult,
    ReviewResult,
    TuneResult,
)
lazy from shelfcast.journal.user_entries import RecordResult
lazy from shelfcast.pipeline.commands.backtest import run_backtest
lazy from shelfcast.pipeline.commands.check import run_check
lazy from shelfcast.pipeline.commands.demo import run_demo
lazy from shelfcast.pipeline.commands.explain import run_explain
lazy from shelfcast.pipeline.commands.explore import run_explore
lazy from shelfcast.pipeline.commands.fit import run_fit
lazy from shelfcast.pipeline.commands.forecast import run_forecast
lazy from shelfcast.pipeline.commands.order import run_order
lazy from shelfcast.pipeline.commands.plan import run_plan
lazy from shelfcast.pipeline.commands.record import run_record
lazy from shelfcast.pipeline.commands.replay import run_replay
lazy from shelfcast.pipeline.commands.review import run_review
lazy from shelfcast.pipeline.commands.schedule import run_schedule
lazy from shelfcast.pipeline.commands.tune import run_tune


@expand_option_signature
def plan(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.PlanOptions],
) -> Plan[Frame]:
    """Return today's orders for `sales` and `products`, with the lists and the forecast.

    With `out`, the files and the report are written, and the plan is added to the journal.
    """
    with open_context("plan", {"sales": sales, "products": products, **options}) as context:
        return run_plan(context).collect_result().convert_frames(context.frame_converter)


@expand_option_signature
def order(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.OrderOptions],
) -> Frame:
    """Return today's orders for `sales` and `products`: a row for each store, item and delivery."""
    with open_context("order", {"sales": sales, "products": products, **options}) as context:
        return context.frame_converter(run_order(context))


@expand_option_signature
def forecast(
    sales: Frame | FileSources | None = None, **options: Unpack[keywords.ForecastOptions]
) -> Frame:
    """Return the demand after `sales`: its mean and quantiles for each store, item and date."""
    with open_context("forecast", {"sales": sales, **options}) as context:
        return context.frame_converter(run_forecast(context).collect_rows())


@expand_option_signature
def fit(sales: TableSources | None = None, **options: Unpack[keywords.FitOptions]) -> Path:
    """Fit a model on `sales`, save it as `out`, and return that path for use as `model_file`."""
    with open_context("fit", {"sales": sales, **options}) as context:
        return run_fit(context)


@expand_option_signature
def record(
    kind: str | None = None,
    table: TableSource | int | None = None,
    **options: Unpack[keywords.RecordOptions],
) -> RecordResult:
    """Add all rows of `table` to the `journal`, or none, and return the new entry and its counts.

    `kind` is order, delivery, count, waste, transfer, stop or markdown. An approval needs no
    `table`, and an undo takes the number of an entry in its place. A retry adds nothing.
    """
    with open_context("record", {"kind": kind, "table": table, **options}) as context:
        return run_record(context)


@expand_option_signature
def review(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.ReviewOptions],
) -> ReviewResult[Frame]:
    """Return what was sold, wasted and lost according to `sales`, `products` and the `journal`.

    The summary also scores the stored forecasts and the planner's overrides.
    """
    with open_context("review", {"sales": sales, "products": products, **options}) as context:
        return run_review(context).convert_frames(context.frame_converter)


@expand_option_signature
def replay(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.ReplayOptions],
) -> ReplayResult[Frame]:
    """Return what `plan` would have sold and wasted of `products` on past days of `sales`.

    It is compared with an order-up-to baseline and with what was sent. `model` may be a `Model`.
    """
    with open_context("replay", {"sales": sales, "products": products, **options}) as context:
        return run_replay(context).convert_frames(context.frame_converter)


@expand_option_signature
def schedule(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.ScheduleOptions],
) -> Frame:
    """Return each store's weekly delivery calendars for `sales` and `products`, ranked by cost.

    The cost is the lost margin, the waste and the cost of the deliveries.
    """
    with open_context("schedule", {"sales": sales, "products": products, **options}) as context:
        return context.frame_converter(run_schedule(context))


@expand_option_signature
def backtest(
    sales: Frame | FileSources | None = None, **options: Unpack[keywords.BacktestOptions]
) -> BacktestTables[Frame]:
    """Return each model's forecasts and scores on past windows of `sales`, and seasonal naive's.

    `model` may be a list, and may hold objects of the `Model` protocol.
    """
    with open_context("backtest", {"sales": sales, **options}) as context:
        return run_backtest(context).convert_frames(context.frame_converter)


@expand_option_signature
def explore(
    sales: Frame | FileSources | None = None, **options: Unpack[keywords.ExploreOptions]
) -> ExploreResult[Frame]:
    """Return the data problems and the patterns in `sales`, as findings and tables."""
    with open_context("explore", {"sales": sales, **options}) as context:
        return run_explore(context).convert_frames(context.frame_converter)


@expand_option_signature
def explain(
    sales: Frame | FileSources | None = None, **options: Unpack[keywords.ExplainOptions]
) -> ExplainResult[Frame]:
    """Return each forecast from `sales` as a base and each cause's contribution, in units."""
    with open_context("explain", {"sales": sales, **options}) as context:
        return run_explain(context).convert_frames(context.frame_converter)


@expand_option_signature
def tune(
    sales: Frame | FileSources | None = None, **options: Unpack[keywords.TuneOptions]
) -> TuneResult[Frame]:
    """Return settings of the default model that forecast later days of `sales` better, if any.

    With `out`, they are written as a settings file.
    """
    with open_context("tune", {"sales": sales, **options}) as context:
        return run_tune(context).convert_frames(context.frame_converter)


@expand_option_signature
def check(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[keywords.CheckOptions],
) -> CheckResult[Frame]:
    """Return how `sales`, `products` and the other tables are understood. Nothing is fitted.

    Input that would stop another command raises `InputError` here too. Only `write_products`
    writes a file.
    """
    with open_context("check", {"sales": sales, "products": products, **options}) as context:
        return run_check(context).convert_frames(context.frame_converter)


@expand_option_signature
def demo(**options: Unpack[keywords.DemoOptions]) -> Plan[pl.DataFrame]:
    """Generate a chain's files and journal in `out` (default: demo), and return its plan."""
    with open_context("demo", options) as context:
        return run_demo(context).collect_result()
