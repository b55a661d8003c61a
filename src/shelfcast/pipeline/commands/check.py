"""The `check` command: report how the input tables are understood, and fit nothing."""

from pathlib import Path

import polars as pl

from shelfcast.errors import InputError, OptionName
from shelfcast.export.new_file import write_new_table
from shelfcast.export.table_encoding import TABLE_FILE_SUFFIXES
from shelfcast.formatting import format_count
from shelfcast.panel.sales_aggregation import aggregate_inputs
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.forecasting import select_active_series
from shelfcast.pipeline.inputs import load_inputs
from shelfcast.pipeline.panel import build_panel, prepare_ordering_data
from shelfcast.pipeline.results import CheckResult
from shelfcast.reports.check import format_check_report
from shelfcast.tables.sales import DroppedLines, SalesSummary
lazy from shelfcast.pipeline.ordering import build_problem

DROPPED_LINES_SCHEMA = {"file": str, "reason": str, "lines": int, "units": float, "rows": str}


def run_check(context: RunContext) -> CheckResult[pl.DataFrame]:
    """Read every table as `plan` would, and write a product template if `write_products` is set."""
    template_path = context.settings.write_products
    if template_path:
        context = _prepare_template_output(context, template_path)
    settings, log = context.settings, context.log
    can_order = settings.products is not None and not settings.by and settings.target == "units"
    if can_order:
        prepared, _ = prepare_ordering_data(context, with_summary=True)
        sales = prepared.inputs.sales
    else:
        inputs = load_inputs(context, with_summary=True).inputs
        sales, prepared = (
            inputs.sales,
            build_panel(context, aggregate_inputs(inputs, settings, log)),
        )
    panel_index = prepared.panel_index
    is_active = select_active_series(prepared.partitioned_panel, prepared.horizon, log)
    if can_order:
        build_problem(prepared, panel_index.today_index, is_active, settings, log)
    for read_summary in prepared.inputs.read_summaries:
        log.info(read_summary)

    summary = sales.summary
    assert summary is not None
    active_items = None
    if settings.by in (None, "item"):
        active_items = panel_index.series.filter(is_active)["item"]
    template = _build_product_template(summary, active_items)
    dropped_lines = _build_dropped_lines_table(sales.dropped_lines)
    log.report_progress(format_check_report(summary, dropped_lines))
    if template_path:
        write_new_table(template_path, template, "products", with_bom=not settings.no_bom)
        log.info(
            f"Wrote {format_count(len(template), 'item')} to {template_path}. Fill in each price, "
            "cost and shelf_life, in selling days. An empty shelf_life means that it never expires."
        )
    if log.warnings:
        log.report_progress(f"{format_count(len(log.warnings), 'thing')} to check, above.")
    else:
        log.report_progress("Nothing looks wrong.")
    return CheckResult(
        facts=log.facts,
        warnings=log.warnings,
        first_rows=summary.first_rows,
        dropped=dropped_lines,
        stores=summary.store_totals,
        days=summary.daily_totals,
        items=summary.item_totals,
        products=template,
    )


def _prepare_template_output(context: RunContext, path: Path) -> RunContext:
    """Validate `path`. If the settings already name it as the products, do not read it."""
    if path.exists() or path.suffix.lower() not in TABLE_FILE_SUFFIXES:
        raise InputError(
            "invalid_output",
            t"{OptionName('write_products')} is {path}, but must be a new .csv or .xlsx file.",
            option="write_products",
        )
    products = context.settings.products
    if isinstance(products, Path) and products.resolve() == path.resolve():
        return context.with_settings(products=None)
    return context


def _build_product_template(summary: SalesSummary, active_items: pl.Series | None) -> pl.DataFrame:
    items = summary.item_totals
    if active_items is not None:
        item_frame = active_items.unique().sort().to_frame()
        items = item_frame.join(items, on="item", how="left", maintain_order="left")
    empty_amount = pl.lit(None, pl.Float64)
    return items.select(
        pl.col("item").replace("", "all"),  # For sales without an item column.
        shelf_life=pl.lit(None, pl.Int64),
        price=pl.col("price") if "price" in items.columns else empty_amount,
        cost=empty_amount,
    )


def _build_dropped_lines_table(dropped_lines: tuple[DroppedLines, ...]) -> pl.DataFrame:
    rows = []
    for lines in dropped_lines:
        row_numbers = ", ".join(map(str, lines.first_row_numbers))
        if 0 < len(lines.first_row_numbers) < lines.line_count:
            row_numbers += " ..."
        rows.append((lines.source_label, lines.reason, lines.line_count, lines.units, row_numbers))
    return pl.DataFrame(rows, DROPPED_LINES_SCHEMA, orient="row")
