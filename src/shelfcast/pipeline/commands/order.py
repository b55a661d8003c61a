"""The `order` command: only the order lines of a plan."""

import polars as pl

from shelfcast.export.output_files import validate_output_file, write_table
from shelfcast.pipeline.context import RunContext
from shelfcast.pipeline.ordering import build_orders_table, plan_orders
from shelfcast.pipeline.panel import prepare_ordering_data


def run_order(context: RunContext) -> pl.DataFrame:
    """Write the orders if `out` is set, and return them."""
    validate_output_file(context.settings.out)
    prepared, _ = prepare_ordering_data(context)
    plan = plan_orders(context, prepared)
    orders = build_orders_table(plan.daily_plan.order_lines, prepared.panel_index)
    write_table(orders, "orders", context.settings, context.manifest)
    return orders
